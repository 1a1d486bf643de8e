ALTER TABLE sessions ADD COLUMN profile TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN env TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN e2b TEXT NOT NULL DEFAULT '{}';
-- These two are empty once the session has ended.
ALTER TABLE sessions ADD COLUMN e2b_id TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN expires BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX sessions_by_e2b_id ON sessions (e2b_id) WHERE e2b_id <> '';
CREATE INDEX sessions_e2b_of_tenant ON sessions (tenant, n) WHERE e2b_id <> '';
CREATE INDEX sessions_by_expiry ON sessions (expires, n) WHERE expires <> 0;

ALTER TABLE commands ADD COLUMN pid BIGINT NOT NULL DEFAULT 0;
ALTER TABLE commands ADD COLUMN program TEXT NOT NULL DEFAULT 'null';

CREATE INDEX archives_snapshots ON archives (tenant, n) WHERE cause = 'snapshot';
