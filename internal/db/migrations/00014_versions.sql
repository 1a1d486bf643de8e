-- An indexed checkpoint has a row here for each path in which it differs from the checkpoint before it.
-- The digest is of the session and the path.
CREATE TABLE changed_paths (
    checkpoint TEXT NOT NULL,
    digest     BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    PRIMARY KEY (checkpoint, digest)
);
CREATE INDEX changed_paths_by_digest ON changed_paths (digest, at);

ALTER TABLE archives ADD COLUMN paths_indexed BOOLEAN NOT NULL DEFAULT FALSE;
-- A query must repeat the condition to use one of these.
CREATE INDEX archives_unindexed ON archives (tenant, session, created, n) WHERE ready AND NOT paths_indexed;
CREATE INDEX steps_set_aside ON steps (tenant, session) WHERE files = 'set_aside';
