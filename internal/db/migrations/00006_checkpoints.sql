-- The table of archives holds every checkpoint.
ALTER TABLE archives ADD COLUMN cause TEXT NOT NULL DEFAULT 'archive';
ALTER TABLE archives ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE archives ADD COLUMN parent TEXT NOT NULL DEFAULT '';
ALTER TABLE archives ADD COLUMN commands TEXT NOT NULL DEFAULT 'null';
ALTER TABLE archives ADD COLUMN dropped BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE archives ADD COLUMN ownerless BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE archives SET ownerless = TRUE;
UPDATE archives SET dropped = TRUE WHERE NOT ready AND contents NOT LIKE '%"sha256":""%';
DROP INDEX archives_unready;
CREATE INDEX archives_unfinished ON archives (n) WHERE NOT ready OR ownerless;

ALTER TABLE sessions ADD COLUMN save_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_save ON sessions (save_at, n) WHERE save_at <> 0;

CREATE INDEX commands_running_in_session ON commands (tenant, session, n) WHERE state = 'running';
