ALTER TABLE plans ADD COLUMN session_count BIGINT NOT NULL DEFAULT 0;

ALTER TABLE sessions ADD COLUMN turn_failed BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX sessions_failed ON sessions (n) WHERE turn_failed;

-- A command's own transaction only notes that it may have failed. Its output is read later.
CREATE TABLE unsorted (
    command TEXT PRIMARY KEY,
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL
);
INSERT INTO unsorted (command, tenant, session)
    SELECT steps.id, steps.tenant, steps.session FROM steps JOIN outputs ON command = steps.id WHERE failed;

CREATE TABLE failure_groups (
    id     TEXT PRIMARY KEY,
    kind   TEXT NOT NULL,
    body   TEXT NOT NULL,
    folded TEXT NOT NULL
);
CREATE UNIQUE INDEX failure_groups_by_body ON failure_groups (body, kind);

-- n is the command's. who is a digest of the user, or of a session that has none.
CREATE TABLE failures (
    n       BIGINT PRIMARY KEY,
    step    TEXT NOT NULL,
    grp     TEXT NOT NULL,
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    who     TEXT NOT NULL,
    at      BIGINT NOT NULL,
    profile TEXT NOT NULL,
    image   TEXT NOT NULL,
    founded BOOLEAN NOT NULL
);
CREATE INDEX failures_of_group ON failures (grp, n);
CREATE INDEX failures_of_user ON failures (grp, tenant, who, at, n);
CREATE INDEX failures_of_session ON failures (tenant, session, grp, at, n);
CREATE INDEX failures_founded ON failures (tenant, session) WHERE founded;
CREATE INDEX failures_by_age ON failures (at);

-- A user or a session counts only in the hour of its latest failure in a group. So the sum from any hour on counts each once.
CREATE TABLE failure_hours (
    hour     BIGINT NOT NULL,
    grp      TEXT NOT NULL,
    tenant   TEXT NOT NULL,
    profile  TEXT NOT NULL,
    image    TEXT NOT NULL,
    total    BIGINT NOT NULL,
    sessions BIGINT NOT NULL,
    users    BIGINT NOT NULL,
    earliest BIGINT NOT NULL,
    latest   BIGINT NOT NULL,
    PRIMARY KEY (grp, hour, tenant, profile, image)
);
CREATE INDEX failure_hours_by_time ON failure_hours (hour, grp, tenant, total, sessions, users, latest);

CREATE TABLE failure_mutes (
    grp    TEXT NOT NULL,
    tenant TEXT NOT NULL,
    actor  TEXT NOT NULL,
    reason TEXT NOT NULL,
    since  BIGINT NOT NULL,
    PRIMARY KEY (grp, tenant)
);

CREATE TABLE failure_alarms (
    grp    TEXT NOT NULL,
    tenant TEXT NOT NULL,
    PRIMARY KEY (grp, tenant)
);

-- The words of each command's line, in lower case. Rows are added in the background, in the order of n.
CREATE TABLE command_words (
    n     BIGINT PRIMARY KEY,
    words TEXT NOT NULL
);
