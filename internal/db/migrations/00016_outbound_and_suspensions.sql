-- The step is empty but for a refusal.
CREATE TABLE contacts (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    refusal TEXT NOT NULL,
    host    TEXT NOT NULL,
    port    BIGINT NOT NULL,
    step    TEXT NOT NULL,
    total   BIGINT NOT NULL,
    bytes   BIGINT NOT NULL,
    latest  BIGINT NOT NULL,
    PRIMARY KEY (tenant, session, refusal, host, port, step)
);
CREATE INDEX contacts_by_time ON contacts (latest);

-- One that was lifted keeps only its id, so that an older copy of it stays lifted.
CREATE TABLE suspensions (
    id        TEXT PRIMARY KEY,
    tenant    TEXT NOT NULL,
    user_name TEXT NOT NULL,
    session   TEXT NOT NULL,
    reason    TEXT NOT NULL,
    actor     TEXT NOT NULL,
    since     BIGINT NOT NULL,
    lifted    BOOLEAN NOT NULL
);
CREATE INDEX suspensions_of ON suspensions (tenant, session, LOWER(user_name));

CREATE INDEX sessions_live_of_user ON sessions (tenant, LOWER(user_name)) WHERE state IN ('starting', 'running', 'paused');
