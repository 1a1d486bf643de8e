package db

import (
	"context"
	"strconv"
	"strings"
)

// SampleUser is the email of the nth filled session's user.
func SampleUser(n int) string {
	return []string{"ada", "grace", "linus", "noor", "wei"}[n%5] + "." + strconv.Itoa(n/4*7919%1000003) + "@example.com"
}

// SampleID is the id of the nth filled session. Its digits look random.
func SampleID(n int) string {
	return "chat-" + strconv.Itoa(n*2654435761%4294967291)
}

// fillSessions follows SampleUser and SampleID. There are 20 tenants and three
// providers. Only the newest 5,000 sessions are in any state but ended, so the
// other states get rarer as the table grows, as they do in use.
const fillSessions = `
	INSERT INTO sessions (n, tenant, id, provider, state, unfinished, watched, created, last_active, active_by, ended, purged,
		sandbox, sandbox_state, last_sandbox, loss, comeback, wake_until, user_name, title, hold, progress, labels)
	SELECT n, 'tenant-' || (n % 1009 % 20), 'chat-' || (n * 2654435761 % 4294967291),
		CASE n % 3 WHEN 0 THEN 'box' WHEN 1 THEN 'cloud' ELSE 'local' END, state, false, false,
		at, at + n * 7919 % 3600 * 1000000000, 'exec', CASE state WHEN 'ended' THEN at ELSE 0 END, false,
		CASE WHEN state IN ('running', 'paused') THEN 'sbx' || n ELSE '' END,
		CASE WHEN state IN ('running', 'paused') THEN state ELSE '' END, 'sbx' || n,
		CASE state WHEN 'lost' THEN 'vanished' WHEN 'released' THEN 'idle' ELSE '' END, '', 0,
		CASE n % 5 WHEN 0 THEN 'ada' WHEN 1 THEN 'grace' WHEN 2 THEN 'linus' WHEN 3 THEN 'noor' ELSE 'wei' END
			|| '.' || (n / 4 * 7919 % 1000003) || '@example.com',
		'Quarterly report, draft ' || (n % 97), '{}', '{}', '{"plan":"pro"}'
	FROM (SELECT n, 1780000000000000000 + n * 1000000000 AS at,
		CASE WHEN n <= {sessions} - 5000 THEN 'ended' WHEN n % 7 < 2 THEN 'running' WHEN n % 7 < 4 THEN 'paused'
			WHEN n % 7 = 4 THEN 'lost' WHEN n % 7 = 5 THEN 'released' ELSE 'ended' END AS state FROM numbers) made`

const fillEvents = `
	INSERT INTO events (seq, at, type, routine, trouble, tenant, session, provider, sandbox, actor, plan, archive, reason, detail, path)
	SELECT n, 1780000000000000000 + n * 100000000,
		CASE WHEN n % 1000 = 0 THEN 'sandbox.vanished' WHEN n % 10 = 1 THEN 'sandbox.created' ELSE 'command.finished' END,
		n % 1000 <> 0 AND n % 10 <> 1, n % 1000 = 0, 'tenant-' || (s % 1009 % 20), 'chat-' || (s * 2654435761 % 4294967291),
		'box', 'sbx' || s, 'backend', '', '', '', 'exit 0', ''
	FROM (SELECT n, (n + 9) / 10 AS s FROM numbers) made`

var fillDerived = []string{
	`INSERT INTO session_text (n, body) SELECT n, lower(id || ' ' || user_name || ' ' || title || ' ' || last_sandbox) || ' plan=pro'
		FROM sessions WHERE n >= {first} ORDER BY n`,
	`INSERT INTO sandboxes (n, provider, id, tenant, session, state, class, version, unfinished, troubled, class_since, state_since,
			first_seen, last_bound, deployment, user_name, title, removal, problem)
		SELECT n, provider, sandbox, tenant, id, sandbox_state, 'bound', 1, false, false, created, created, created, created, '', user_name, title, '{}', '{}'
		FROM sessions WHERE sandbox <> ''`,
	`DELETE FROM session_counts`,
	`INSERT INTO session_counts SELECT tenant, provider, state, COUNT(*) FROM sessions GROUP BY 1, 2, 3`,
	`INSERT INTO session_counts SELECT '*', provider, state, SUM(total) FROM session_counts GROUP BY 2, 3`,
	`INSERT INTO sandbox_counts SELECT tenant, provider, class, state, false, COUNT(*) FROM sandboxes GROUP BY 1, 2, 3, 4`,
	`INSERT INTO sandbox_counts SELECT '*', provider, class, state, false, SUM(total) FROM sandbox_counts GROUP BY 2, 3, 4`,
}

// Fill adds sample sessions to a database that has no sandboxes or events. It
// makes them in SQL and indexes them afterwards, which a million rows need.
func (d *DB) Fill(ctx context.Context, sessionCount, eventCount int) error {
	var last int
	if err := scanOne(d.reader(ctx), "SELECT COALESCE(MAX(n), 0) FROM sessions", nil, &last); err != nil {
		return err
	}
	list := `SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL AND tbl_name IN ('sessions', 'events')`
	if d.postgres != nil {
		list = `SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ('sessions', 'session_text', 'events') AND indexname NOT LIKE '%pkey'`
	}
	type index struct{ name, create string }
	indexes, err := scanAll(d.reader(ctx), list, nil, func(i *index) []any { return []any{&i.name, &i.create} })
	if err != nil {
		return err
	}
	var script []string
	for _, i := range indexes {
		script = append(script, "DROP INDEX "+i.name)
	}
	script = append(script, d.numbers(last+1, last+sessionCount)+fillSessions, d.numbers(1, eventCount)+fillEvents)
	script = append(script, fillDerived...)
	for _, i := range indexes {
		script = append(script, i.create)
	}
	if d.postgres == nil {
		script = append(script, "PRAGMA wal_checkpoint(TRUNCATE)")
	}
	values := strings.NewReplacer("{sessions}", strconv.Itoa(sessionCount), "{first}", strconv.Itoa(last+1))
	for _, statement := range script {
		if err := d.Exec(ctx, values.Replace(statement)); err != nil {
			return err
		}
	}
	return d.Analyze(ctx)
}

// Analyze does what autovacuum would soon do. SQLite is left without statistics, as it is in use.
func (d *DB) Analyze(ctx context.Context) error {
	if d.postgres == nil {
		return nil
	}
	return d.Exec(ctx, "VACUUM ANALYZE")
}

func (d *DB) numbers(first, last int) string {
	from, to := strconv.Itoa(first), strconv.Itoa(last)
	if d.postgres != nil {
		return "WITH numbers (n) AS (SELECT generate_series(" + from + "::bigint, " + to + "))"
	}
	return "WITH RECURSIVE numbers (n) AS (SELECT " + from + " WHERE " + from + " <= " + to + " UNION ALL SELECT n + 1 FROM numbers WHERE n < " + to + ")"
}

// Exec runs a statement behind the writer's back.
func (d *DB) Exec(ctx context.Context, statement string) error {
	pool := d.readers
	if d.postgres == nil {
		pool = sqlitePool(d.name, 1, "synchronous(OFF)", "cache_size(-262144)")
		defer func() { _ = pool.Close() }()
	}
	_, err := pool.ExecContext(ctx, statement)
	return err
}

// Number runs a query that gives one number.
func (d *DB) Number(ctx context.Context, query string, args ...any) (n int, err error) {
	err = scanOne(d.reader(ctx), query, args, &n)
	return n, err
}

// NumberInWriter runs such a query on the writer's connection.
func (d *DB) NumberInWriter(ctx context.Context, query string) (n int, err error) {
	err = d.write(ctx, func(t *tx) error { return scanOne(t, query, nil, &n) })
	return n, err
}
