-- Tokens, one-time links and sign-ins. Only the digest of a secret is kept.
CREATE TABLE credentials (
    id         TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    digest     TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    tenants    TEXT NOT NULL,
    source     TEXT NOT NULL,
    created    BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    expires    BIGINT NOT NULL,
    last_used  BIGINT NOT NULL,
    last_from  TEXT NOT NULL
);
CREATE INDEX credentials_by_name ON credentials (name);
CREATE INDEX credentials_expiring ON credentials (expires) WHERE kind <> 'token';

CREATE TABLE people (
    name      TEXT PRIMARY KEY,
    role      TEXT NOT NULL,
    tenants   TEXT NOT NULL,
    source    TEXT NOT NULL,
    signed_in BIGINT NOT NULL
);

-- Why a sign-in opens a session's files. A row goes with its sign-in.
CREATE TABLE reasons (
    credential TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    session    TEXT NOT NULL,
    reason     TEXT NOT NULL,
    PRIMARY KEY (credential, tenant, session)
);

-- Finds who has looked at a session without reading all of its changes.
CREATE INDEX audit_of_looks ON audit (session, tenant, actor, seq)
    WHERE action IN ('file.viewed', 'file.followed', 'file.downloaded');
