package db

import (
	"context"
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

var sessions = &table[fleet.Session]{
	name: "sessions", key: "tenant, id", number: "n",
	columns: `tenant, id, user_name, title, labels, provider, watched, created, last_active, active_by, ended, purged,
		sandbox, sandbox_state, last_sandbox, loss, comeback, hold, wake_until, progress, profile, env, e2b, shape`,
	fields: func(s *fleet.Session) []any {
		return []any{
			text(&s.Key.Tenant), text(&s.Key.ID), text(&s.User), text(&s.Title), asJSON(&s.Labels), text(&s.Provider), &s.Watched,
			asTime(&s.Created), asTime(&s.LastActive), text(&s.ActiveBy), asTime(&s.Ended), &s.Purged,
			text(&s.Sandbox), text(&s.SandboxState), text(&s.LastSandbox), text(&s.Loss), text(&s.RestoreFrom),
			asJSON(&s.Hold), asTime(&s.WakeUntil), asJSON(&s.Progress), text(&s.Profile), text(&s.Env), asJSON(&s.E2B),
			asJSON(&s.Shape),
		}
	},
	computed:      coveringSuspension("sessions.tenant", "sessions.id", "sessions.user_name"),
	computedField: func(s *fleet.Session) any { return text(&s.Suspension) },
	derived:       "state, unfinished, save_at, e2b_id, expires, forked_from, turn_failed",
	derive: func(s fleet.Session) []any {
		return []any{s.State(), s.Unfinished(), asTime(new(s.Saving.NextAt())), liveE2BID(s), asTime(new(s.Expires())), s.ForkedFrom, s.FailedTurn != ""}
	},
}

func sessionByKey(q querier, key fleet.SessionKey) (fleet.Session, error) {
	return sessions.one(q, "WHERE tenant = ? AND id = ?", key.Tenant, key.ID)
}

// Session implements [fleet.Store].
func (d *DB) Session(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	return sessionByKey(d.reader(ctx), key)
}

func (t *tx) Session(key fleet.SessionKey) (fleet.Session, error) {
	return sessionByKey(t, key)
}

func (t *tx) PutSession(session fleet.Session) error {
	var (
		was     SessionCount
		wasText string
		key     = session.Key
	)
	existed, err := present(scanOne(t,
		`SELECT provider, state, body FROM sessions JOIN session_text USING (n) WHERE tenant = ? AND id = ?`,
		[]any{key.Tenant, key.ID}, text(&was.Provider), text(&was.State), text(&wasText)))
	if err != nil {
		return err
	}
	if err := sessions.put(t, session); err != nil {
		return err
	}
	if body := searchText(session); body != wasText {
		err := t.exec(`INSERT INTO session_text (n, body) VALUES ((SELECT n FROM sessions WHERE tenant = ? AND id = ?), ?)
			ON CONFLICT (n) DO UPDATE SET body = excluded.body`, key.Tenant, key.ID, body)
		if err != nil {
			return err
		}
	}
	now := SessionCount{Provider: session.Provider, State: session.State()}
	if now == was {
		return nil
	}
	if existed {
		if err := t.countSessions(key.Tenant, was, -1); err != nil {
			return err
		}
	}
	return t.countSessions(key.Tenant, now, 1)
}

// IdleSessions implements [fleet.Store].
func (d *DB) IdleSessions(ctx context.Context, state fleet.SessionState, before time.Time) iter.Seq2[fleet.Session, error] {
	r := d.reader(ctx)
	return walkPages(func(paging Paging) (Page[fleet.Session], error) {
		l, err := sessionListing(r, fleet.AllTenants(), fleet.SessionFilter{State: state}, SortIdle)
		if err != nil {
			return Page[fleet.Session]{}, err
		}
		l.filter = where("last_active < ? AND NOT watched", before)
		return sessions.page(r, l, paging)
	})
}

// UnfinishedSessions implements [fleet.Store].
func (d *DB) UnfinishedSessions(ctx context.Context) iter.Seq2[fleet.Session, error] {
	return sessions.walk(d.reader(ctx), listing{ranges: only(where("unfinished")), order: byNumber})
}

// SessionsToSave implements [fleet.Store].
func (d *DB) SessionsToSave(ctx context.Context, now time.Time) iter.Seq2[fleet.Session, error] {
	return sessions.walk(d.reader(ctx), listing{ranges: only(where("save_at <> 0 AND save_at <= ?", now)), order: []string{"save_at", "n"}})
}

// ProfileUsers implements [fleet.Store].
func (d *DB) ProfileUsers(ctx context.Context, profile fleet.ProfileName) (n int, err error) {
	err = scanOne(d.reader(ctx), "SELECT COUNT(*) FROM sessions WHERE state IN ('starting', 'running', 'paused') AND profile = ?", []any{profile}, &n)
	return n, err
}

// MadeCounts counts the sessions that have a sandbox, by what that is made of.
func (d *DB) MadeCounts(ctx context.Context, scope fleet.Scope) ([]fleet.MadeCount, error) {
	type ofTenant struct {
		tenant fleet.Tenant
		fleet.MadeCount
	}
	const query = `SELECT tenant, provider, profile, shape, COUNT(*) FROM sessions
		WHERE state IN ('running', 'paused') AND NOT watched GROUP BY tenant, provider, profile, shape`
	rows, err := scanAll(d.reader(ctx), query, nil, func(c *ofTenant) []any {
		return []any{text(&c.tenant), text(&c.Provider), text(&c.Profile), asJSON(&c.Made), &c.N}
	})
	var counts []fleet.MadeCount
	for _, row := range rows {
		if scope.Has(row.tenant) {
			counts = append(counts, row.MadeCount)
		}
	}
	return counts, err
}
