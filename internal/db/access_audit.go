package db

import (
	"context"
	"iter"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// maxLookers bounds the people and tokens listed for one session.
const maxLookers = 100

// Record implements [auth.Store].
func (d *DB) Record(ctx context.Context, entry auth.Entry) error {
	return d.write(ctx, func(t *tx) error { return t.audit(entry) })
}

// Audit lists the audit, newest first.
func (d *DB) Audit(ctx context.Context, scope fleet.Scope, filter auth.Filter, paging Paging) (Page[auth.Entry], error) {
	l := auditListing(scope, filter)
	window, err := auditWindow(d.reader(ctx), filter)
	if err != nil {
		return Page[auth.Entry]{}, err
	}
	l.filter = window.and(l.filter)
	return auditLog.page(d.reader(ctx), l, paging)
}

// LatestEntries implements [auth.Store].
func (d *DB) LatestEntries(ctx context.Context, key fleet.SessionKey, actor string) ([]auth.Entry, error) {
	page, err := d.Audit(ctx, fleet.AllTenants(), auth.Filter{Tenant: key.Tenant, Session: key.ID, Actor: actor}, Paging{Limit: 200})
	return page.Items, err
}

// maxAuditWindow bounds the entries that are counted to find where a period lies.
const maxAuditWindow = 200_000

// auditWindow turns a period into a range of seq, so that a search of last year
// does not read every entry since. Times alone cannot be the order: replicas'
// clocks differ. A period too full to count is left to the filter on time.
func auditWindow(r runner, filter auth.Filter) (clause, error) {
	period := auditPeriod("at", filter)
	if period.sql == "" {
		return clause{}, nil
	}
	var first, last, count int64
	err := scanOne(r, "SELECT COALESCE(MIN(seq), 0), COALESCE(MAX(seq), 0), COUNT(*) FROM (SELECT seq FROM audit"+period.text()+limitClause+") period",
		append(period.args, maxAuditWindow), &first, &last, &count)
	return when(count < maxAuditWindow, where("seq BETWEEN ? AND ?", first, last)), err
}

func auditPeriod(column string, filter auth.Filter) clause {
	return when(!filter.Since.IsZero(), where(column+" >= ?", filter.Since)).and(when(!filter.Until.IsZero(), where(column+" < ?", filter.Until)))
}

// WholeAudit yields all that matches, newest first, without what is added meanwhile.
func (d *DB) WholeAudit(ctx context.Context, scope fleet.Scope, filter auth.Filter) iter.Seq2[auth.Entry, error] {
	return auditLog.walk(d.reader(ctx), auditListing(scope, filter))
}

// auditListing picks the index that is likely to narrow the audit the most.
func auditListing(scope fleet.Scope, filter auth.Filter) listing {
	scope = Narrow(scope, filter.Tenant)
	l := listing{order: bySeq, descending: true}
	l.filter = equals(unindexed("session"), filter.Session).and(
		equals(unindexed("actor"), filter.Actor),
		when(filter.Action != "", among(unindexed("action"), filter.Actions())),
		within(scope, unindexed("tenant")),
		auditPeriod("at + 0", filter),
	)
	switch {
	case filter.Session != "":
		l.ranges = only(equals("session", filter.Session))
	case filter.Actor != "":
		l.ranges = only(equals("actor", filter.Actor))
	case filter.Action != "" && (scope.All || !filter.Action.Routine()):
		l.ranges = split(only(clause{}), "action", filter.Actions())
	default:
		l.ranges = splitByTenant(only(clause{}), scope)
	}
	return l
}

// Lookers lists who has had the contents of a session's files, latest first.
func (d *DB) Lookers(ctx context.Context, key fleet.SessionKey) ([]auth.Looker, error) {
	// The actions are spelled as in the index audit_of_looks, which serves this.
	return scanAll(d.reader(ctx), `SELECT audit.actor, at, looks, reason FROM audit JOIN (
			SELECT MAX(seq) AS latest, COUNT(*) AS looks FROM audit
			WHERE session = ? AND tenant = ? AND action IN (
				'file.viewed', 'file.followed', 'file.downloaded', 'file.shared', 'output.viewed', 'port.opened', 'terminal.opened'
			) GROUP BY actor
		) summed ON seq = latest ORDER BY seq DESC`+limitClause,
		[]any{key.ID, key.Tenant, maxLookers},
		func(l *auth.Looker) []any { return []any{text(&l.Actor), asTime(&l.Last), &l.Count, text(&l.Reason)} })
}
