package db

import (
	"context"
	"iter"

	"github.com/sandboard/sandboard/internal/fleet"
)

var suspensions = &table[fleet.Suspension]{
	name:    "suspensions",
	key:     "id",
	columns: "id, tenant, user_name, session, reason, actor, since, lifted",
	fields: func(s *fleet.Suspension) []any {
		return []any{text(&s.ID), text(&s.Tenant), text(&s.User), text(&s.Session), text(&s.Reason), text(&s.By), asTime(&s.Since), &s.Lifted}
	},
}

// coveringSuspension is the id of one that covers a session, or empty. Each part is one look into an index.
// A lifted suspension has no tenant, so it covers none.
func coveringSuspension(tenant, session, user string) string {
	of := func(condition string) string {
		return "(SELECT MIN(u.id) FROM suspensions u WHERE u.tenant = " + tenant + " AND " + condition + ")"
	}
	return "COALESCE(" +
		of("u.session = '' AND LOWER(u.user_name) IN ('', LOWER("+user+"))") + ", " +
		of("u.session = "+session) + ", '')"
}

func (t *tx) SuspensionOf(key fleet.SessionKey, user string) (id fleet.SuspensionID, err error) {
	err = scanOne(t, "SELECT "+coveringSuspension("?", "?", "?"), []any{key.Tenant, user, key.Tenant, key.ID}, text(&id))
	return id, err
}

func (t *tx) Suspension(id fleet.SuspensionID) (fleet.Suspension, error) {
	return suspensions.one(t, "WHERE id = ?", id)
}

func (t *tx) SuspensionsIn(tenant fleet.Tenant) ([]fleet.Suspension, error) {
	return suspensions.all(t, "WHERE tenant = ?", tenant)
}

func (t *tx) PutSuspension(suspension fleet.Suspension) error { return suspensions.put(t, suspension) }

// Suspension implements [fleet.Store].
func (d *DB) Suspension(ctx context.Context, id fleet.SuspensionID) (fleet.Suspension, error) {
	return suspensions.one(d.reader(ctx), "WHERE id = ?", id)
}

// AllSuspensions implements [fleet.Store].
func (d *DB) AllSuspensions(ctx context.Context) ([]fleet.Suspension, error) {
	return suspensions.all(d.reader(ctx), "ORDER BY since DESC, id")
}

// SuspendedRunning implements [fleet.Store].
func (d *DB) SuspendedRunning(ctx context.Context) iter.Seq2[fleet.Session, error] {
	// Starting from the suspensions, which are few, spares a walk through the fleet each second.
	const running = "SELECT s.n FROM suspensions u CROSS JOIN sessions s WHERE s.tenant = u.tenant AND s.state = 'running' AND "
	covered := where("n IN (" +
		running + "s.id = u.session UNION " +
		running + "u.session = '' AND u.user_name = '' UNION " +
		running + "u.user_name <> '' AND LOWER(s.user_name) = LOWER(u.user_name) AND s.state IN ('starting', 'running', 'paused'))")
	return sessions.walk(d.reader(ctx), listing{ranges: only(covered), order: byNumber})
}
