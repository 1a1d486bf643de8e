package db

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// fillCommands gives each session 50 commands, of which one in 20 fails. The 2,000 faults are
// met very unevenly, as real ones are. Only the last week's failures are kept, as by default.
var fillCommands = []string{
	`{numbers} INSERT INTO commands (n, id, tenant, session, provider, sandbox, actor, line, dir, started, timeout, finished, exit_code, error)
		SELECT n, 'c-' || (100000000 + n), 'tenant-' || (s % 1009 % 20), 'chat-' || (s * 2654435761 % 4294967291), 'box', 'sbx', 'backend',
			'python report' || n || '.py', '/workspace', at, 0, at, 0, ''
		FROM (SELECT n, (n + 49) / 50 AS s, {now} - ({commands} - n) * 864000000 AS at FROM numbers) made`,
	`INSERT INTO command_words (n, words) SELECT n, 'python report' || n || ' py' FROM commands ORDER BY n`,
	`INSERT INTO failures (n, step, grp, tenant, session, who, at, profile, image, founded)
		SELECT n, id, 'g-' || (n / 20 * 7919 % (1 + n / 20 % 2000) * (n / 20 % 7) / 6), tenant, session, session, started, 'python', 'python:3.13', false
		FROM commands WHERE n % 20 = 0 AND n > {commands} - 700000`,
	`INSERT INTO failure_groups (id, kind, body, folded)
		SELECT DISTINCT grp, 'error', 'No module named package' || substr(grp, 3), 'no module named package' || substr(grp, 3) FROM failures`,
	`INSERT INTO failure_hours (grp, hour, tenant, profile, image, total, sessions, users, earliest, latest)
		SELECT grp, at - at % 3600000000000, tenant, profile, image, COUNT(*), COUNT(DISTINCT session), COUNT(DISTINCT who), MIN(at), MAX(at)
		FROM failures GROUP BY 1, 2, 3, 4, 5`,
}

// FillCommands fills an empty database with sessions and their commands, up to a time.
func (d *DB) FillCommands(ctx context.Context, count int, now time.Time) error {
	if err := d.Fill(ctx, count/50, 0); err != nil {
		return err
	}
	values := strings.NewReplacer("{numbers}", d.numbers(1, count), "{commands}", strconv.Itoa(count), "{now}", strconv.FormatInt(now.UnixNano(), 10))
	for _, statement := range fillCommands {
		if err := d.Exec(ctx, values.Replace(statement)); err != nil {
			return err
		}
	}
	return d.Analyze(ctx)
}
