ALTER TABLE shares ADD COLUMN wake BOOLEAN NOT NULL DEFAULT FALSE;

-- What a session's sandbox is made of. It is empty for one that an earlier release made.
ALTER TABLE sessions ADD COLUMN shape TEXT NOT NULL DEFAULT '{}';
ALTER TABLE sandboxes ADD COLUMN shape TEXT NOT NULL DEFAULT '{}';

-- The providers' marks decide whose a sandbox is. These rows only say which ones are worth asking for.
CREATE TABLE spares (
    id       TEXT PRIMARY KEY,
    profile  TEXT NOT NULL,
    recipe   TEXT NOT NULL,
    provider TEXT NOT NULL,
    sandbox  TEXT NOT NULL,
    state    TEXT NOT NULL,
    since    BIGINT NOT NULL,
    prepared TEXT NOT NULL,
    output   TEXT NOT NULL DEFAULT 'null'
);
CREATE INDEX spares_of ON spares (profile, state, since);
CREATE INDEX spares_at ON spares (sandbox);

CREATE TABLE templates (
    tenant  TEXT NOT NULL,
    name    TEXT NOT NULL,
    changed BIGINT NOT NULL,
    tags    TEXT NOT NULL,
    PRIMARY KEY (tenant, name)
);

CREATE TABLE builds (
    id       TEXT PRIMARY KEY,
    tenant   TEXT NOT NULL,
    name     TEXT NOT NULL,
    state    TEXT NOT NULL,
    changed  BIGINT NOT NULL,
    request  TEXT NOT NULL,
    progress TEXT NOT NULL
);
CREATE INDEX builds_of ON builds (tenant, name);
CREATE INDEX builds_by_state ON builds (state);
