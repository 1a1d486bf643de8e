package db

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// A ranking reads only the largest few of each day, and then sums the most promising
// of those exactly. So it takes no longer for a tenant with a million sessions.
const (
	ranked       = 10
	largestOfDay = 20
	summed       = 2 * ranked
	// uncharged bounds the running sandboxes whose latest minutes are added.
	uncharged = 100
)

// consumers is a table of what each session, or each user, ran on each day.
type consumers struct {
	table, key string
	// columns are the session and the user.
	columns string
	name    func(fleet.Consumer) string
}

var (
	bySession = consumers{"session_usage", "session", "session, user_name", func(c fleet.Consumer) string { return string(c.Session) }}
	byUser    = consumers{"user_usage", "user_name", "'', user_name", func(c fleet.Consumer) string { return c.User }}
)

// TopConsumers ranks a tenant's users and sessions by cost, and then by time.
func (d *DB) TopConsumers(ctx context.Context, tenant fleet.Tenant, days fleet.Days, now time.Time) (users, sessions fleet.Ranking, err error) {
	err = d.atOneMoment(ctx, func(r runner) error {
		running, err := meters.all(r, "WHERE tenant = ? AND "+notIdle+" ORDER BY since"+limitClause, tenant, uncharged)
		var recent []fleet.Consumer
		for _, m := range running {
			for day, ran := range fleet.SplitByDay(m.since, now) {
				if days.Has(day) {
					recent = append(recent, fleet.Consumer{Session: m.Session.ID, User: m.User, Running: ran, Cost: ran.Hours() * m.CostPerHour})
				}
			}
		}
		var usersErr, sessionsErr error
		sessions, sessionsErr = bySession.rank(r, tenant, days, recent)
		for i := range recent {
			recent[i].Session = ""
			recent[i].User = strings.ToLower(recent[i].User)
		}
		users, usersErr = byUser.rank(r, tenant, days, recent)
		for i, c := range sessions.Top {
			// A sandbox can run for a session that the database does not know.
			_, titleErr := present(scanOne(r, "SELECT title FROM sessions WHERE tenant = ? AND id = ?", []any{tenant, c.Session}, text(&sessions.Top[i].Title)))
			err = cmp.Or(err, titleErr)
		}
		return cmp.Or(err, usersErr, sessionsErr)
	})
	return users, sessions, err
}

func (c consumers) read(r runner, clauses string, args ...any) ([]fleet.Consumer, error) {
	return scanAll(r, "SELECT "+c.columns+", running, cost FROM "+c.table+clauses, args,
		func(one *fleet.Consumer) []any {
			return []any{text(&one.Session), text(&one.User), millis{&one.Running}, &one.Cost}
		})
}

func (c consumers) rank(r runner, tenant fleet.Tenant, days fleet.Days, recent []fleet.Consumer) (ranking fleet.Ranking, _ error) {
	seen := slices.Clone(recent)
	for day := range fleet.SplitByDay(days.First, days.Last) {
		largest, err := c.read(r, " WHERE tenant = ? AND day = ? ORDER BY cost DESC, running DESC"+limitClause, tenant, day, largestOfDay)
		if err != nil {
			return ranking, err
		}
		seen, ranking.Partial = append(seen, largest...), ranking.Partial || len(largest) == largestOfDay && days.Count() > 1
	}
	var exact []fleet.Consumer
	for _, candidate := range c.top(seen, summed) {
		// Adding 0 keeps SQLite off the index by day.
		rows, err := c.read(r, " WHERE tenant = ? AND "+c.key+" = ? AND day + 0 BETWEEN ? AND ?", tenant, c.name(candidate), days.First, days.Last)
		if err != nil {
			return ranking, err
		}
		others := func(one fleet.Consumer) bool { return c.name(one) != c.name(candidate) }
		exact = slices.Concat(exact, rows, slices.DeleteFunc(slices.Clone(recent), others))
	}
	ranking.Top = c.top(exact, ranked)
	return ranking, nil
}

// top sums the parts of each consumer, and returns the n largest.
func (c consumers) top(parts []fleet.Consumer, n int) []fleet.Consumer {
	sums := map[string]fleet.Consumer{}
	for _, part := range parts {
		if name := c.name(part); name != "" {
			part.Running, part.Cost = part.Running+sums[name].Running, part.Cost+sums[name].Cost
			sums[name] = part
		}
	}
	all := slices.SortedFunc(maps.Values(sums), func(a, b fleet.Consumer) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Running, a.Running), cmp.Compare(c.name(a), c.name(b)))
	})
	return all[:min(len(all), n)]
}
