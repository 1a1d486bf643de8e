-- These keep a session's page from reading past its everyday work. A query must repeat a condition to use its index.
CREATE INDEX events_of_note ON events (tenant, session, at, seq) WHERE NOT routine;
CREATE INDEX archives_of_note ON archives (tenant, session, created, n) WHERE (step = '' OR cause <> 'automatic');
CREATE INDEX steps_failed ON steps (tenant, session, started, n) WHERE failed;
