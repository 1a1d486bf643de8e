CREATE EXTENSION IF NOT EXISTS pg_trgm;
-- Every search reads the whole pending list, so it is kept short.
CREATE INDEX session_search ON session_text USING gin (body gin_trgm_ops) WITH (gin_pending_list_limit = 256);

-- A lease stands while its replica does, by the database's clock.
CREATE TABLE replicas (
    id      TEXT PRIMARY KEY,
    expires TIMESTAMPTZ NOT NULL
);

CREATE TABLE leases (
    name    TEXT PRIMARY KEY,
    replica TEXT NOT NULL,
    token   TEXT NOT NULL
);
