package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

var events = &table[fleet.Event]{
	name:    "events",
	columns: "seq, at, type, tenant, session, provider, sandbox, actor, reason, detail, path, plan, archive, command",
	fields: func(e *fleet.Event) []any {
		return []any{
			&e.Seq, asTime(&e.Time), text(&e.Type), text(&e.Session.Tenant), text(&e.Session.ID), text(&e.Sandbox.Provider), text(&e.Sandbox.ID),
			text(&e.Actor.Name), text(&e.Reason), text(&e.Detail), text(&e.Path), text(&e.Plan), text(&e.Archive), text(&e.Command),
		}
	},
	computed:      "COALESCE((SELECT user_name FROM sessions WHERE sessions.tenant = events.tenant AND sessions.id = events.session), '')",
	computedField: func(e *fleet.Event) any { return text(&e.User) },
	derived:       "routine, trouble",
	derive:        func(e fleet.Event) []any { return []any{e.Type.Routine(), e.Type.Trouble()} },
}

// auditLog holds events with their callers' addresses. For what has no event,
// such as a look at a file, the type is the audit's action.
var auditLog = &table[fleet.Event]{
	name:    "audit",
	columns: "seq, at, action, tenant, session, provider, sandbox, actor, address, reason, detail, path, command",
	fields: func(e *fleet.Event) []any {
		return []any{
			&e.Seq, asTime(&e.Time), text(&e.Type), text(&e.Session.Tenant), text(&e.Session.ID), text(&e.Sandbox.Provider), text(&e.Sandbox.ID),
			text(&e.Actor.Name), text(&e.Actor.From), text(&e.Reason), text(&e.Detail), text(&e.Path), text(&e.Command),
		}
	},
}

func lastSeq(q querier, log string) (seq int64, err error) {
	err = scanOne(q, "SELECT COALESCE((SELECT MAX(seq) FROM "+log+"), (SELECT seq FROM pruned WHERE log = '"+log+"'), 0)", nil, &seq)
	return seq, err
}

// LastSeq returns the number of the latest event, or 0.
func (d *DB) LastSeq(ctx context.Context) (int64, error) { return lastSeq(d.reader(ctx), events.name) }

func (t *tx) Append(event fleet.Event) error {
	t.announce = true
	if err := t.appendTo(events, event); err != nil || !event.Audited() {
		return err
	}
	return t.audit(event)
}

// audit numbers an entry and adds it to the audit alone.
func (t *tx) audit(entry fleet.Event) error { return t.appendTo(auditLog, entry) }

func (t *tx) appendTo(log *table[fleet.Event], event fleet.Event) error {
	last, err := lastSeq(t, log.name)
	if err != nil {
		return err
	}
	event.Seq = last + 1
	return log.put(t, event)
}

// EventQuery asks for a page of events. Zero fields match everything.
type EventQuery struct {
	Tenant fleet.Tenant
	// Session needs Tenant.
	Session fleet.SessionID
	Types   []fleet.EventType
	Plan    fleet.PlanID
	// Trouble keeps only what went wrong, and SkipRoutine leaves out everyday work.
	Trouble     bool
	SkipRoutine bool
	// After keeps those with a greater Seq.
	After       int64
	NewestFirst bool
	// Paging's cursor is the Seq of the last event seen, in decimal.
	Paging
}

// Events lists events, oldest first unless the query says otherwise.
func (d *DB) Events(ctx context.Context, scope fleet.Scope, query EventQuery) (Page[fleet.Event], error) {
	if query.Session != "" && query.Tenant == "" {
		return Page[fleet.Event]{}, errs.Invalid("a session's events need its tenant too")
	}
	return events.page(d.reader(ctx), eventListing(Narrow(scope, query.Tenant), query), query.Paging)
}

// eventListing picks the index that is likely to narrow the events the most.
func eventListing(scope fleet.Scope, query EventQuery) listing {
	l := listing{order: bySeq, descending: query.NewestFirst}
	l.filter = when(query.After > 0, where("seq > ?", query.After)).and(
		when(query.Trouble, where("trouble")),
		when(query.SkipRoutine, where("NOT routine")),
		when(scope.NoForeign, where("(tenant <> '' OR sandbox = '')")),
	)
	types, tenants := when(len(query.Types) > 0, among(unindexed("type"), query.Types)), within(scope, unindexed("tenant"))
	switch everything := only(clause{}); {
	case query.Session != "":
		l.ranges = splitByTenant(only(equals("session", query.Session).and(types, equals("plan", query.Plan))), scope)
	case query.Plan != "":
		l.ranges = only(where("plan = ? AND plan <> ''", query.Plan).and(types, tenants))
	case len(query.Types) > 0 && (scope.All || !query.Types[0].Routine()):
		l.ranges = split(only(tenants), "type", query.Types)
	case query.Trouble:
		l.ranges = only(types.and(tenants))
	default:
		l.ranges, l.filter = splitByTenant(everything, scope), l.filter.and(types)
	}
	return l
}
