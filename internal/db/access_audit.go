package db

import (
	"context"
	"iter"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// maxLookers bounds the people and tokens listed for one session.
const maxLookers = 100

// Record implements [auth.Store].
func (d *DB) Record(ctx context.Context, entry auth.Entry) error {
	return d.write(ctx, func(t *tx) error { return t.audit(entry) })
}

// Audit lists the audit, newest first.
func (d *DB) Audit(ctx context.Context, scope lifecycle.Scope, filter auth.Filter, paging Paging) (Page[auth.Entry], error) {
	return auditLog.page(d.reader(ctx), auditListing(scope, filter), paging)
}

// WholeAudit yields all that matches, newest first, without what is added meanwhile.
func (d *DB) WholeAudit(ctx context.Context, scope lifecycle.Scope, filter auth.Filter) iter.Seq2[auth.Entry, error] {
	return auditLog.walk(d.reader(ctx), auditListing(scope, filter))
}

// auditListing leads with the index that is likely to hold the fewest other entries.
func auditListing(scope lifecycle.Scope, filter auth.Filter) listing {
	scope = Narrow(scope, filter.Tenant)
	l := listing{order: bySeq, descending: true}
	l.filter = equals(unindexed("session"), filter.Session).and(
		equals(unindexed("actor"), filter.Actor),
		equals(unindexed("action"), filter.Action),
		within(scope, unindexed("tenant")),
		when(!filter.Since.IsZero(), where("at + 0 >= ?", filter.Since)),
		when(!filter.Until.IsZero(), where("at + 0 < ?", filter.Until)),
	)
	switch {
	case filter.Session != "":
		l.ranges = only(equals("session", filter.Session))
	case filter.Actor != "":
		l.ranges = only(equals("actor", filter.Actor))
	case filter.Action != "" && (scope.All || !filter.Action.Routine()):
		l.ranges = only(equals("action", filter.Action))
	default:
		l.ranges = splitByTenant(only(clause{}), scope)
	}
	return l
}

// Lookers lists who has had the contents of a session's files, latest first.
func (d *DB) Lookers(ctx context.Context, key lifecycle.SessionKey) ([]auth.Looker, error) {
	// The actions are spelled as in the index audit_of_looks, which serves this.
	return scanAll(d.reader(ctx), `SELECT audit.actor, at, looks, reason FROM audit JOIN (
			SELECT MAX(seq) AS latest, COUNT(*) AS looks FROM audit
			WHERE session = ? AND tenant = ? AND action IN ('file.viewed', 'file.followed', 'file.downloaded') GROUP BY actor
		) summed ON seq = latest ORDER BY seq DESC`+limitClause,
		[]any{key.ID, key.Tenant, maxLookers},
		func(l *auth.Looker) []any { return []any{text(&l.Actor), stamp(&l.Last), &l.Count, text(&l.Reason)} })
}
