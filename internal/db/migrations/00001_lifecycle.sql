-- Times are nanoseconds since 1970, and 0 for none. Rows are numbered by the one
-- writer, not by a sequence, so that numbers follow commit order.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE sessions (
    n             BIGINT PRIMARY KEY,
    tenant        TEXT NOT NULL,
    id            TEXT NOT NULL,
    provider      TEXT NOT NULL,
    state         TEXT NOT NULL,
    unfinished    BOOLEAN NOT NULL,
    watched       BOOLEAN NOT NULL,
    created       BIGINT NOT NULL,
    last_active   BIGINT NOT NULL,
    active_by     TEXT NOT NULL,
    ended         BIGINT NOT NULL,
    purged        BOOLEAN NOT NULL,
    sandbox       TEXT NOT NULL,
    sandbox_state TEXT NOT NULL,
    last_sandbox  TEXT NOT NULL,
    loss          TEXT NOT NULL,
    comeback      TEXT NOT NULL,
    wake_until    BIGINT NOT NULL,
    user_name     TEXT NOT NULL,
    title         TEXT NOT NULL,
    hold          TEXT NOT NULL,
    progress      TEXT NOT NULL,
    labels        TEXT NOT NULL
);
CREATE UNIQUE INDEX sessions_key ON sessions (tenant, id);
CREATE UNIQUE INDEX sessions_binding ON sessions (provider, sandbox) WHERE sandbox <> '';
CREATE INDEX sessions_unfinished ON sessions (n) WHERE unfinished;
-- A list merges one range of these for each state and provider that it covers.
CREATE INDEX sessions_by_age ON sessions (state, provider, n);
CREATE INDEX sessions_by_use ON sessions (state, provider, last_active, n);
CREATE INDEX sessions_of_tenant_by_age ON sessions (tenant, state, provider, n);
CREATE INDEX sessions_of_tenant_by_use ON sessions (tenant, state, provider, last_active, n);

-- Apart from sessions, so that activity does not rewrite the search index.
CREATE TABLE session_text (
    n    BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- In both tables of counts, and in samples, the tenant '*' is the sum of all.
CREATE TABLE session_counts (
    tenant   TEXT NOT NULL,
    provider TEXT NOT NULL,
    state    TEXT NOT NULL,
    total    BIGINT NOT NULL,
    PRIMARY KEY (tenant, provider, state)
);

CREATE TABLE sandboxes (
    n           BIGINT PRIMARY KEY,
    provider    TEXT NOT NULL,
    id          TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    session     TEXT NOT NULL,
    state       TEXT NOT NULL,
    class       TEXT NOT NULL,
    version     BIGINT NOT NULL,
    unfinished  BOOLEAN NOT NULL,
    troubled    BOOLEAN NOT NULL,
    class_since BIGINT NOT NULL,
    state_since BIGINT NOT NULL,
    first_seen  BIGINT NOT NULL,
    last_bound  BIGINT NOT NULL,
    deployment  TEXT NOT NULL,
    user_name   TEXT NOT NULL,
    title       TEXT NOT NULL,
    removal     TEXT NOT NULL,
    problem     TEXT NOT NULL
);
CREATE UNIQUE INDEX sandboxes_key ON sandboxes (id, provider);
CREATE UNIQUE INDEX sandboxes_one_per_session ON sandboxes (tenant, session) WHERE class = 'bound' AND state <> 'gone';
CREATE INDEX sandboxes_of_session ON sandboxes (tenant, session, n) WHERE state <> 'gone';
CREATE INDEX sandboxes_by_class ON sandboxes (class, provider, n) WHERE state <> 'gone';
CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, class, provider, n) WHERE state <> 'gone';
CREATE INDEX sandboxes_unfinished ON sandboxes (n) WHERE unfinished;
CREATE INDEX sandboxes_troubled ON sandboxes (n) WHERE troubled;
CREATE INDEX sandboxes_gone ON sandboxes (state_since) WHERE state = 'gone';

CREATE TABLE sandbox_counts (
    tenant   TEXT NOT NULL,
    provider TEXT NOT NULL,
    class    TEXT NOT NULL,
    state    TEXT NOT NULL,
    troubled BOOLEAN NOT NULL,
    total    BIGINT NOT NULL,
    PRIMARY KEY (tenant, provider, class, state, troubled)
);

CREATE TABLE samples (
    tenant  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    running BIGINT NOT NULL,
    paused  BIGINT NOT NULL,
    leaked  BIGINT NOT NULL,
    PRIMARY KEY (tenant, at)
);
CREATE INDEX samples_by_time ON samples (at);

CREATE TABLE events (
    seq      BIGINT PRIMARY KEY,
    at       BIGINT NOT NULL,
    type     TEXT NOT NULL,
    routine  BOOLEAN NOT NULL,
    trouble  BOOLEAN NOT NULL,
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    provider TEXT NOT NULL,
    sandbox  TEXT NOT NULL,
    actor    TEXT NOT NULL,
    plan     TEXT NOT NULL,
    archive  TEXT NOT NULL,
    reason   TEXT NOT NULL,
    detail   TEXT NOT NULL,
    path     TEXT NOT NULL
);
CREATE INDEX events_of_session ON events (tenant, session, seq);
CREATE INDEX events_of_tenant ON events (tenant, seq);
CREATE INDEX events_by_type ON events (type, seq);
CREATE INDEX events_of_plan ON events (plan, seq) WHERE plan <> '';
CREATE INDEX events_trouble ON events (seq) WHERE trouble;

CREATE TABLE audit (
    seq      BIGINT PRIMARY KEY,
    at       BIGINT NOT NULL,
    actor    TEXT NOT NULL,
    address  TEXT NOT NULL,
    action   TEXT NOT NULL,
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    provider TEXT NOT NULL,
    sandbox  TEXT NOT NULL,
    path     TEXT NOT NULL,
    reason   TEXT NOT NULL,
    detail   TEXT NOT NULL
);
CREATE INDEX audit_of_session ON audit (session, seq);
CREATE INDEX audit_of_tenant ON audit (tenant, seq);
CREATE INDEX audit_by_actor ON audit (actor, seq);
CREATE INDEX audit_by_action ON audit (action, seq);
CREATE INDEX audit_by_time ON audit (at);

-- The last seq that retention removed from events and from audit, so that
-- numbering goes on after a log has been emptied.
CREATE TABLE pruned (
    log TEXT PRIMARY KEY,
    seq BIGINT NOT NULL
);

CREATE TABLE commands (
    id        TEXT PRIMARY KEY,
    n         BIGINT NOT NULL,
    tenant    TEXT NOT NULL,
    session   TEXT NOT NULL,
    provider  TEXT NOT NULL,
    sandbox   TEXT NOT NULL,
    actor     TEXT NOT NULL,
    started   BIGINT NOT NULL,
    timeout   BIGINT NOT NULL,
    finished  BIGINT NOT NULL,
    exit_code BIGINT NOT NULL,
    timed_out BOOLEAN NOT NULL,
    error     TEXT NOT NULL,
    dir       TEXT NOT NULL,
    line      TEXT NOT NULL
);
CREATE UNIQUE INDEX commands_in_order ON commands (n);
CREATE INDEX commands_of_session ON commands (tenant, session, n);
CREATE INDEX commands_by_time ON commands (started);

CREATE TABLE archives (
    n        BIGINT PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    tenant   TEXT NOT NULL,
    session  TEXT NOT NULL,
    provider TEXT NOT NULL,
    sandbox  TEXT NOT NULL,
    class    TEXT NOT NULL,
    created  BIGINT NOT NULL,
    ready    BOOLEAN NOT NULL,
    actor    TEXT NOT NULL,
    why      TEXT NOT NULL,
    contents TEXT NOT NULL
);
CREATE INDEX archives_of_session ON archives (tenant, session, created);
CREATE INDEX archives_by_time ON archives (created, n);
CREATE INDEX archives_unready ON archives (n) WHERE NOT ready;

CREATE TABLE plans (
    n              BIGINT PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    action         TEXT NOT NULL,
    state          TEXT NOT NULL,
    created        BIGINT NOT NULL,
    created_by     TEXT NOT NULL,
    automatic      BOOLEAN NOT NULL,
    braked         BOOLEAN NOT NULL,
    applied        BIGINT NOT NULL,
    applied_by     TEXT NOT NULL,
    archive        BOOLEAN NOT NULL,
    finished       BIGINT NOT NULL,
    undoes         TEXT NOT NULL,
    undone_by      TEXT NOT NULL,
    saves_per_hour DOUBLE PRECISION NOT NULL,
    reason         TEXT NOT NULL,
    summary        TEXT NOT NULL,
    warnings       TEXT NOT NULL,
    tenants        TEXT NOT NULL
);
CREATE INDEX plans_by_state ON plans (state, n);

-- plans.tenants again, for finding the plans that a scope covers.
CREATE TABLE plan_tenants (
    plan   TEXT NOT NULL,
    tenant TEXT NOT NULL,
    PRIMARY KEY (plan, tenant)
);

CREATE TABLE plan_items (
    plan          TEXT NOT NULL,
    n             BIGINT NOT NULL,
    result        TEXT NOT NULL,
    left_out      BOOLEAN NOT NULL,
    provider      TEXT NOT NULL,
    sandbox       TEXT NOT NULL,
    tenant        TEXT NOT NULL,
    session       TEXT NOT NULL,
    class         TEXT NOT NULL,
    state         TEXT NOT NULL,
    last_active   BIGINT NOT NULL,
    cost_per_hour DOUBLE PRECISION NOT NULL,
    archive       TEXT NOT NULL,
    user_name     TEXT NOT NULL,
    title         TEXT NOT NULL,
    why           TEXT NOT NULL,
    detail        TEXT NOT NULL,
    PRIMARY KEY (plan, n)
);
CREATE INDEX plan_items_by_result ON plan_items (plan, result, n);

-- Items that are left out count under the result 'left_out'.
CREATE TABLE plan_counts (
    plan   TEXT NOT NULL,
    result TEXT NOT NULL,
    total  BIGINT NOT NULL,
    PRIMARY KEY (plan, result)
);

CREATE TABLE healths (
    provider      TEXT PRIMARY KEY,
    checked       BIGINT NOT NULL,
    scanned       BIGINT NOT NULL,
    latency       BIGINT NOT NULL,
    down          BOOLEAN NOT NULL,
    incomplete    BOOLEAN NOT NULL,
    last_error    TEXT NOT NULL,
    last_error_at BIGINT NOT NULL
);
