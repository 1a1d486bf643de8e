package db

import (
	"context"
	"database/sql"
	"iter"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// notGone is spelled as in the partial indexes, which SQLite needs in order to use them.
const notGone = "state <> 'gone'"

var sandboxes = &table[fleet.Sandbox]{
	name: "sandboxes", key: "id, provider", number: "n",
	columns: `provider, id, tenant, session, user_name, title, deployment, state, class,
		class_since, first_seen, last_bound, state_since, version, removal, problem, shape`,
	fields: func(s *fleet.Sandbox) []any {
		return []any{
			text(&s.Ref.Provider), text(&s.Ref.ID), text(&s.Session.Tenant), text(&s.Session.ID), text(&s.User), text(&s.Title),
			text(&s.Deployment), text(&s.State), text(&s.Class),
			asTime(&s.ClassSince), asTime(&s.FirstSeen), asTime(&s.LastBound), asTime(&s.StateSince),
			&s.Version, asJSON(&s.Removal), asJSON(&s.Problem), asJSON(&s.Shape),
		}
	},
	derived: "unfinished, troubled",
	derive: func(s fleet.Sandbox) []any {
		return []any{s.Unfinished() && s.State != sandbox.StateGone, troubled(s)}
	},
}

func troubled(s fleet.Sandbox) bool {
	return s.Problem.Message != "" && s.State != sandbox.StateGone
}

func sandboxByRef(q querier, ref sandbox.Ref) (fleet.Sandbox, error) {
	return sandboxes.one(q, "WHERE id = ? AND provider = ?", ref.ID, ref.Provider)
}

func sandboxesOf(q querier, key fleet.SessionKey) ([]fleet.Sandbox, error) {
	if key.IsZero() {
		return nil, nil // Not every foreign sandbox.
	}
	return sandboxes.all(q, "WHERE tenant = ? AND session = ? AND "+notGone+" ORDER BY n", key.Tenant, key.ID)
}

// Sandbox implements [fleet.Store].
func (d *DB) Sandbox(ctx context.Context, ref sandbox.Ref) (fleet.Sandbox, error) {
	return sandboxByRef(d.reader(ctx), ref)
}

// SandboxesOf implements [fleet.Store].
func (d *DB) SandboxesOf(ctx context.Context, key fleet.SessionKey) ([]fleet.Sandbox, error) {
	return sandboxesOf(d.reader(ctx), key)
}

func (t *tx) Sandbox(ref sandbox.Ref) (fleet.Sandbox, error) {
	return sandboxByRef(t, ref)
}

func (t *tx) SandboxesOf(key fleet.SessionKey) ([]fleet.Sandbox, error) {
	return sandboxesOf(t, key)
}

func (t *tx) PutSandbox(box fleet.Sandbox) error {
	var wasTenant fleet.Tenant
	was := SandboxCount{Provider: box.Ref.Provider, State: sandbox.StateGone}
	_, err := present(scanOne(t, `SELECT tenant, class, state, troubled FROM sandboxes WHERE id = ? AND provider = ?`,
		[]any{box.Ref.ID, box.Ref.Provider}, text(&wasTenant), text(&was.Class), text(&was.State), &was.Troubled))
	if err != nil {
		return err
	}
	if err := sandboxes.put(t, box); err != nil {
		return err
	}
	now := SandboxCount{Provider: box.Ref.Provider, Class: box.Class, State: box.State, Troubled: troubled(box)}
	if now == was && box.Session.Tenant == wasTenant {
		return nil
	}
	if err := t.countSandboxes(wasTenant, was, -1); err != nil {
		return err
	}
	return t.countSandboxes(box.Session.Tenant, now, 1)
}

// SandboxQuery asks for a page of the sandboxes that are not gone.
type SandboxQuery struct {
	fleet.SandboxFilter
	// Troubled keeps those whose latest archive, pause or delete failed.
	Troubled bool
	// Leaked keeps those that are ours and serve no session.
	Leaked bool
	// HideForeign leaves out watched sandboxes too, unlike the scope's NoForeign.
	HideForeign bool
	Paging
}

// Sandboxes lists sandboxes, the latest to be recorded first.
func (d *DB) Sandboxes(ctx context.Context, scope fleet.Scope, query SandboxQuery) (Page[fleet.Sandbox], error) {
	return sandboxPage(d.reader(ctx), scope, query, true)
}

// MatchingSandboxes implements [fleet.Store], in the order of recording.
func (d *DB) MatchingSandboxes(ctx context.Context, scope fleet.Scope, filter fleet.SandboxFilter) iter.Seq2[fleet.Sandbox, error] {
	return walkPages(func(paging Paging) (Page[fleet.Sandbox], error) {
		return sandboxPage(d.reader(ctx), scope, SandboxQuery{SandboxFilter: filter, Paging: paging}, false)
	})
}

func sandboxPage(r runner, scope fleet.Scope, query SandboxQuery, descending bool) (Page[fleet.Sandbox], error) {
	scope = Narrow(scope, query.Tenant)
	classes := slices.DeleteFunc(fleet.Classes(), func(class fleet.Class) bool {
		return query.Class != "" && class != query.Class || query.Leaked && !class.Leaked() ||
			query.HideForeign && class == fleet.ClassForeign
	})
	narrowed := among(unindexed("class"), classes).and(equals(unindexed("provider"), query.Provider))
	l := listing{order: byNumber, descending: descending, filter: where(notGone).and(when(scope.NoForeign, where("tenant <> ''")))}
	if few := equals("id", query.ID).and(when(query.Troubled, where("troubled"))); few.sql != "" {
		l.ranges = only(few.and(narrowed, within(scope, unindexed("tenant"))))
		return sandboxes.page(r, l, query.Paging)
	}
	list := func() (_ listing, err error) {
		l.ranges, err = countedRanges(r, "sandbox_counts", "class", scope, narrowed)
		return l, err
	}
	return pageOfRanges(list, func(l listing) (Page[fleet.Sandbox], error) { return sandboxes.page(r, l, query.Paging) })
}

// UnfinishedSandboxes implements [fleet.Store].
func (d *DB) UnfinishedSandboxes(ctx context.Context) iter.Seq2[fleet.Sandbox, error] {
	return sandboxes.walk(d.reader(ctx), listing{ranges: only(where("unfinished")), order: byNumber})
}

// Inventory implements [fleet.Store].
func (d *DB) Inventory(ctx context.Context, provider sandbox.ProviderName) (map[sandbox.ID]fleet.InventoryEntry, error) {
	var (
		all   = map[sandbox.ID]fleet.InventoryEntry{}
		id    sandbox.ID
		known fleet.InventoryEntry
		into  = []any{text(&id), text(&known.State), &known.Unclaimed}
	)
	err := d.reader(ctx).each(`SELECT id, state, class = 'foreign' AND session = '' FROM sandboxes WHERE provider = ?`,
		[]any{provider}, func(rows *sql.Rows) error {
			err := rows.Scan(into...)
			all[id] = known
			return err
		})
	return all, err
}

// TroubledSandboxes implements [fleet.Store].
func (d *DB) TroubledSandboxes(ctx context.Context) iter.Seq2[fleet.Sandbox, error] {
	return sandboxes.walk(d.reader(ctx), listing{ranges: only(where("troubled")), order: byNumber})
}
