UPDATE sessions SET forked_from = COALESCE(progress ->> 'forked_from', '') WHERE progress LIKE '%"forked_from"%';
UPDATE archives SET size = COALESCE(contents ->> 'size', 0) WHERE ready;
INSERT INTO usage_rates (tenant, provider, stored_bytes) SELECT tenant, provider, SUM(size) FROM archives GROUP BY 1, 2;

CREATE TRIGGER session_text_deleted AFTER DELETE ON session_text BEGIN
    INSERT INTO session_search (session_search, rowid, body) VALUES ('delete', old.n, old.body);
END;
