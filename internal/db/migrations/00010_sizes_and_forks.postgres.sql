-- Not read as JSON, which PostgreSQL refuses if any text in it holds \u0000.
UPDATE sessions SET forked_from = COALESCE(substring(progress FROM '[{,]"forked_from":"([^"]*)"'), '') WHERE progress LIKE '%"forked_from"%';
UPDATE archives SET size = COALESCE(CAST(substring(contents FROM '[{,]"size":([0-9]+)') AS BIGINT), 0) WHERE ready;
INSERT INTO usage_rates (tenant, provider, stored_bytes) SELECT tenant, provider, SUM(size) FROM archives GROUP BY 1, 2;
