-- The phrase of a command's step is empty, since the command has the line.
CREATE TABLE steps (
    n                 BIGINT PRIMARY KEY,
    id                TEXT NOT NULL,
    tenant            TEXT NOT NULL,
    session           TEXT NOT NULL,
    turn              TEXT NOT NULL,
    kind              TEXT NOT NULL,
    phrase            TEXT NOT NULL DEFAULT '',
    actor             TEXT NOT NULL,
    started           BIGINT NOT NULL,
    finished          BIGINT NOT NULL,
    failed            BOOLEAN NOT NULL,
    files             TEXT NOT NULL DEFAULT '',
    checkpoint_before TEXT NOT NULL DEFAULT '',
    checkpoint_after  TEXT NOT NULL DEFAULT '',
    changes           TEXT NOT NULL DEFAULT 'null',
    change_count      BIGINT NOT NULL DEFAULT 0,
    doubt             TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX steps_by_id ON steps (id);
CREATE INDEX steps_of_session ON steps (tenant, session, started, n);
CREATE INDEX steps_of_turn ON steps (tenant, session, turn, started, n);

CREATE TABLE turns (
    n            BIGINT PRIMARY KEY,
    tenant       TEXT NOT NULL,
    session      TEXT NOT NULL,
    id           TEXT NOT NULL,
    kind         TEXT NOT NULL,
    title        TEXT NOT NULL DEFAULT '',
    actor        TEXT NOT NULL,
    started      BIGINT NOT NULL,
    last_active  BIGINT NOT NULL,
    steps        BIGINT NOT NULL,
    failed       BIGINT NOT NULL,
    change_count BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX turns_by_id ON turns (tenant, session, id);
CREATE INDEX turns_of_session ON turns (tenant, session, started, n);
CREATE INDEX turns_of_agent ON turns (tenant, session, n) WHERE kind IN ('named', 'inferred');
CREATE INDEX turns_by_time ON turns (started);

-- Digests of all the paths that a checkpoint changed. They outlast it, so that a thinned turn can be undone.
CREATE TABLE change_sets (
    n                 BIGINT PRIMARY KEY,
    tenant            TEXT NOT NULL,
    session           TEXT NOT NULL,
    turn              TEXT NOT NULL,
    own               BOOLEAN NOT NULL,
    checkpoint_before TEXT NOT NULL,
    checkpoint_after  TEXT NOT NULL,
    doubt             TEXT NOT NULL,
    digests           TEXT NOT NULL
);
CREATE INDEX change_sets_of_turn ON change_sets (tenant, session, turn);

-- Digests of the paths that a turn has counted, or a step that lists only some. They are spread
-- over buckets, so that one more path rewrites little and 20,000 make few rows.
CREATE TABLE counted_paths (
    tenant  TEXT NOT NULL,
    session TEXT NOT NULL,
    turn    TEXT NOT NULL,
    step    TEXT NOT NULL,
    bucket  BIGINT NOT NULL,
    digests TEXT NOT NULL,
    PRIMARY KEY (tenant, session, turn, step, bucket)
);

ALTER TABLE archives ADD COLUMN step TEXT NOT NULL DEFAULT '';
ALTER TABLE archives ADD COLUMN turn TEXT NOT NULL DEFAULT '';
ALTER TABLE archives ADD COLUMN doubt TEXT NOT NULL DEFAULT '';
-- A query must repeat the condition to use this.
CREATE INDEX archives_of_turn ON archives (tenant, session, turn, created, n) WHERE turn <> '';

-- Commands become steps. A turn begins after 30 quiet seconds, and a terminal is a turn of its own.
INSERT INTO steps (n, id, tenant, session, turn, kind, actor, started, finished, failed)
SELECT n, id, tenant, session,
    't-' || CAST(MAX(CASE WHEN terminal OR quiet IS NULL
            OR quiet >= 30000000000 AND since_last_end NOT BETWEEN 0 AND 29999999999 THEN n END)
        OVER (PARTITION BY tenant, session, terminal ORDER BY n) AS TEXT),
    CASE WHEN terminal THEN 'terminal' ELSE 'command' END,
    actor, started, finished,
    NOT terminal AND state <> 'running' AND (state <> 'exited' OR exit_code <> 0)
FROM (
    SELECT n, id, tenant, session, terminal, actor, started, finished, state, exit_code,
        started - MAX(CASE WHEN background OR finished < started THEN started ELSE finished END)
            OVER (PARTITION BY tenant, session, terminal ORDER BY n
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS quiet,
        started - LAG(finished) OVER (PARTITION BY tenant, session, terminal ORDER BY n) AS since_last_end
    FROM commands
) spaced;

INSERT INTO turns (n, tenant, session, id, kind, actor, started, last_active, steps, failed)
SELECT MIN(s.n), s.tenant, s.session, s.turn,
    CASE WHEN MIN(s.kind) = 'terminal' THEN 'terminal' ELSE 'inferred' END,
    MIN(s.actor), MIN(s.started),
    MAX(CASE WHEN s.finished < s.started THEN s.started ELSE s.finished END),
    COUNT(*), SUM(CASE WHEN s.failed THEN 1 ELSE 0 END)
FROM steps s
GROUP BY s.tenant, s.session, s.turn;
