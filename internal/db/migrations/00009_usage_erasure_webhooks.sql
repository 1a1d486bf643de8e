-- Each sandbox whose time counts. Its session and user have been charged up to since.
CREATE TABLE meters (
    n             BIGINT PRIMARY KEY,
    provider      TEXT NOT NULL,
    sandbox       TEXT NOT NULL,
    tenant        TEXT NOT NULL,
    session       TEXT NOT NULL,
    user_name     TEXT NOT NULL,
    kind          TEXT NOT NULL,
    cost_per_hour DOUBLE PRECISION NOT NULL,
    since         BIGINT NOT NULL
);
CREATE UNIQUE INDEX meters_key ON meters (sandbox, provider);
CREATE INDEX meters_running ON meters (since, n) WHERE kind <> 'idle';
CREATE INDEX meters_of_tenant ON meters (tenant, since) WHERE kind <> 'idle';

-- The sum of the meters, which usage_days includes up to as_of. Rates are billionths an hour.
CREATE TABLE usage_rates (
    tenant       TEXT NOT NULL,
    provider     TEXT NOT NULL,
    as_of        BIGINT NOT NULL DEFAULT 0,
    running      BIGINT NOT NULL DEFAULT 0,
    leaked       BIGINT NOT NULL DEFAULT 0,
    idle         BIGINT NOT NULL DEFAULT 0,
    cost         BIGINT NOT NULL DEFAULT 0,
    leak_cost    BIGINT NOT NULL DEFAULT 0,
    saved        BIGINT NOT NULL DEFAULT 0,
    stored_bytes BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, provider)
);

-- Here and below, time that was used is in milliseconds.
CREATE TABLE usage_days (
    day          BIGINT NOT NULL,
    tenant       TEXT NOT NULL,
    provider     TEXT NOT NULL,
    running      BIGINT NOT NULL,
    leaked       BIGINT NOT NULL,
    idle         BIGINT NOT NULL,
    cost         DOUBLE PRECISION NOT NULL,
    leak_cost    DOUBLE PRECISION NOT NULL,
    saved        DOUBLE PRECISION NOT NULL,
    stored_bytes BIGINT NOT NULL,
    PRIMARY KEY (day, tenant, provider)
);
CREATE INDEX usage_days_of_tenant ON usage_days (tenant, day);

CREATE TABLE session_usage (
    tenant    TEXT NOT NULL,
    session   TEXT NOT NULL,
    day       BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    running   BIGINT NOT NULL,
    cost      DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, session, day, user_name)
);
CREATE INDEX session_usage_ranked ON session_usage (tenant, day, cost, running);

CREATE TABLE user_usage (
    tenant    TEXT NOT NULL,
    user_name TEXT NOT NULL,
    day       BIGINT NOT NULL,
    running   BIGINT NOT NULL,
    cost      DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, user_name, day)
);
CREATE INDEX user_usage_ranked ON user_usage (tenant, day, cost, running);

ALTER TABLE sessions ADD COLUMN forked_from TEXT NOT NULL DEFAULT '';
CREATE INDEX sessions_forks ON sessions (tenant, forked_from) WHERE forked_from <> '';
CREATE INDEX sessions_ended ON sessions (ended, n) WHERE ended <> 0;
ALTER TABLE archives ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
ALTER TABLE plans ADD COLUMN erasure TEXT NOT NULL DEFAULT '{}';
-- Set when one of its sessions is erased, until its own texts have been redacted too.
ALTER TABLE plans ADD COLUMN to_redact BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE plan_items ADD COLUMN holdings TEXT NOT NULL DEFAULT '{}';
CREATE INDEX plan_items_of_session ON plan_items (tenant, session);

-- How far each receiver has been told, and how that is going.
CREATE TABLE webhooks (
    name          TEXT PRIMARY KEY,
    seq           BIGINT NOT NULL,
    delivered     BIGINT NOT NULL,
    failing_since BIGINT NOT NULL,
    attempts      BIGINT NOT NULL,
    retry_at      BIGINT NOT NULL,
    last_error    TEXT NOT NULL
);

CREATE TABLE replica_reports (
    id            TEXT PRIMARY KEY,
    host          TEXT NOT NULL,
    seen          BIGINT NOT NULL,
    loaded        BIGINT NOT NULL,
    reloaded      BOOLEAN NOT NULL,
    in_force      TEXT NOT NULL,
    on_disk       TEXT NOT NULL,
    refused       TEXT NOT NULL,
    changes       TEXT NOT NULL,
    needs_restart TEXT NOT NULL
);
