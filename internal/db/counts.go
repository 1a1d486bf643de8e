package db

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// totalsTenant is the tenant under which totals are kept. It is not a valid id.
const totalsTenant fleet.Tenant = "*"

const sumOfTotals = "CAST(COALESCE(SUM(total), 0) AS BIGINT)"

// SessionCount is how many sessions share a provider and a state.
type SessionCount struct {
	Provider sandbox.ProviderName
	State    fleet.SessionState
	N        int
}

// SandboxCount is how many sandboxes, not gone, are alike.
type SandboxCount struct {
	Provider sandbox.ProviderName
	Class    fleet.Class
	State    sandbox.State
	// Troubled means that their latest archive, pause or delete failed.
	Troubled bool
	N        int
}

// Counts are exact: they commit with the rows that they count. None is zero.
type Counts struct {
	Sessions  []SessionCount
	Sandboxes []SandboxCount
}

// InClass counts the sandboxes in a class.
func (c Counts) InClass(class fleet.Class) int {
	return c.SandboxesWhere(func(count SandboxCount) bool { return count.Class == class })
}

// Troubled counts the sandboxes whose latest archive, pause or delete failed.
func (c Counts) Troubled() int {
	return c.SandboxesWhere(func(count SandboxCount) bool { return count.Troubled })
}

// SandboxesWhere adds up the counts that keep accepts.
func (c Counts) SandboxesWhere(keep func(SandboxCount) bool) (n int) {
	for _, count := range c.Sandboxes {
		if keep(count) {
			n += count.N
		}
	}
	return n
}

// countedIn matches the rows of counts, or of samples, that add up to a scope.
func countedIn(scope fleet.Scope) clause {
	if scope.All {
		return equals("tenant", totalsTenant)
	}
	return among("tenant", slices.DeleteFunc(slices.Clone(scope.Tenants), func(t fleet.Tenant) bool { return t == totalsTenant }))
}

// Counts counts the sessions and sandboxes in a scope.
func (d *DB) Counts(ctx context.Context, scope fleet.Scope) (counts Counts, err error) {
	r, counted := d.reader(ctx), countedIn(scope)
	counts.Sessions, err = scanAll(r,
		"SELECT provider, state, "+sumOfTotals+" FROM session_counts"+counted.text()+" GROUP BY 1, 2 HAVING SUM(total) > 0 ORDER BY 1, 2",
		counted.args, func(c *SessionCount) []any { return []any{text(&c.Provider), text(&c.State), &c.N} })
	if err != nil {
		return Counts{}, err
	}
	if scope.All && scope.NoForeign {
		counted = among("tenant", []fleet.Tenant{totalsTenant, ""})
	}
	const sum = "SUM(CASE WHEN tenant = '' THEN -total ELSE total END)"
	counts.Sandboxes, err = scanAll(r,
		"SELECT provider, class, state, troubled, CAST("+sum+" AS BIGINT) FROM sandbox_counts"+counted.text()+
			" GROUP BY 1, 2, 3, 4 HAVING "+sum+" > 0 ORDER BY 1, 2, 3, 4",
		counted.args, func(c *SandboxCount) []any {
			return []any{text(&c.Provider), text(&c.Class), text(&c.State), &c.Troubled, &c.N}
		})
	return counts, err
}

// Tenants lists the tenants that have or had a session or a sandbox, by name.
func (d *DB) Tenants(ctx context.Context, scope fleet.Scope, paging Paging) (Page[fleet.Tenant], error) {
	wanted := where("tenant > ?", max(fleet.Tenant(paging.Cursor), totalsTenant)).and(within(scope, "tenant"))
	size := paging.Size()
	var first [2]clause
	for i, counts := range []string{"session_counts", "sandbox_counts"} {
		first[i] = clause{
			"SELECT tenant FROM (SELECT DISTINCT tenant FROM " + counts + wanted.text() + " ORDER BY 1" + limitClause + ") " + counts,
			slices.Concat(wanted.args, []any{size + 1}),
		}
	}
	both := union(first[:])
	tenants, err := scanAll(d.reader(ctx), "SELECT DISTINCT tenant FROM ("+both.sql+") known ORDER BY 1", both.args,
		func(tenant *fleet.Tenant) []any { return []any{text(tenant)} })
	if len(tenants) > size {
		return Page[fleet.Tenant]{Items: tenants[:size], Next: string(tenants[size-1])}, nil
	}
	return Page[fleet.Tenant]{Items: tenants}, err
}

// FleetSize implements [fleet.Store].
func (d *DB) FleetSize(ctx context.Context) (n int, err error) {
	err = scanOne(d.reader(ctx), "SELECT "+sumOfTotals+" FROM sandbox_counts WHERE tenant = ? AND class <> 'foreign'", []any{totalsTenant}, &n)
	return n, err
}

func (t *tx) LiveSessions(tenant fleet.Tenant) (n int, err error) {
	err = scanOne(t, "SELECT "+sumOfTotals+" FROM session_counts WHERE tenant = ? AND state IN (?, ?, ?)",
		[]any{tenant, fleet.SessionStarting, fleet.SessionRunning, fleet.SessionPaused}, &n)
	return n, err
}

func (t *tx) LiveSessionsOf(tenant fleet.Tenant, user string) (n int, err error) {
	const query = `SELECT COUNT(*) FROM sessions
		WHERE tenant = ? AND LOWER(user_name) = LOWER(?) AND state IN ('starting', 'running', 'paused')`
	err = scanOne(t, query, []any{tenant, user}, &n)
	return n, err
}

func (t *tx) countSessions(tenant fleet.Tenant, c SessionCount, by int) error {
	return t.exec(`INSERT INTO session_counts (tenant, provider, state, total) VALUES (?, ?, ?, ?), (?, ?, ?, ?)
		ON CONFLICT (tenant, provider, state) DO UPDATE SET total = session_counts.total + excluded.total`,
		tenant, c.Provider, c.State, by, totalsTenant, c.Provider, c.State, by)
}

func (t *tx) countSandboxes(tenant fleet.Tenant, c SandboxCount, by int) error {
	if c.State == sandbox.StateGone {
		return nil
	}
	return t.exec(`INSERT INTO sandbox_counts (tenant, provider, class, state, troubled, total) VALUES (?, ?, ?, ?, ?, ?), (?, ?, ?, ?, ?, ?)
		ON CONFLICT (tenant, provider, class, state, troubled) DO UPDATE SET total = sandbox_counts.total + excluded.total`,
		tenant, c.Provider, c.Class, c.State, c.Troubled, by, totalsTenant, c.Provider, c.Class, c.State, c.Troubled, by)
}

// countedRanges returns a range for each provider and each value of column that
// a table of counts has seen in the scope. Counts that are back at zero are
// included, because a row may move there before the list is read.
func countedRanges(r runner, counts, column string, scope fleet.Scope, narrowed clause) ([]clause, error) {
	type cell struct {
		tenant          fleet.Tenant
		provider, value string
	}
	counted := countedIn(scope).and(narrowed)
	cells, err := scanAll(r, "SELECT DISTINCT tenant, provider, "+column+" FROM "+counts+counted.text()+" ORDER BY 2, 3", counted.args,
		func(c *cell) []any { return []any{text(&c.tenant), text(&c.provider), text(&c.value)} })
	tooMany := len(cells) > maxRanges
	if tooMany {
		cells = slices.CompactFunc(cells, func(a, b cell) bool { return a.provider == b.provider && a.value == b.value })
	}
	ranges := make([]clause, len(cells))
	for i, c := range cells {
		tenants := when(!scope.All, equals("tenant", c.tenant))
		if tooMany {
			tenants = within(scope, unindexed("tenant"))
		}
		ranges[i] = where(column+" = ? AND provider = ?", c.value, c.provider).and(tenants)
	}
	return ranges, err
}

// pageOfRanges reads a page of a list whose ranges come from [countedRanges]. A row that is the
// first to enter a state between the two queries would be missed, so the page is read again if
// there are more ranges afterwards. Ranges are never taken away.
func pageOfRanges[T any](list func() (listing, error), read func(listing) (Page[T], error)) (Page[T], error) {
	before, err := list()
	for err == nil {
		var page Page[T]
		if page, err = read(before); err != nil {
			break
		}
		var after listing
		if after, err = list(); err == nil && len(after.ranges) == len(before.ranges) {
			return page, nil
		}
		before = after
	}
	return Page[T]{}, err
}

func (t *tx) Occupants() ([]fleet.Occupant, error) {
	occupants, err := scanAll(t, `SELECT provider, tenant, `+sumOfTotals+` FROM (
			SELECT provider, tenant, total FROM sandbox_counts WHERE class <> 'foreign'
			UNION ALL SELECT provider, tenant, total FROM session_counts WHERE state = 'starting'
		) held WHERE tenant <> ? AND total > 0 GROUP BY 1, 2 ORDER BY 1, 2`, []any{totalsTenant},
		func(o *fleet.Occupant) []any { return []any{text(&o.Provider), text(&o.Tenant), &o.Sandboxes} })
	unfinished, unfinishedErr := sessions.all(t, "WHERE unfinished")
	for _, session := range unfinished {
		if session.Move.UnderWay() && session.Move.Sandbox == "" {
			occupants = append(occupants, fleet.Occupant{Provider: session.Move.To.Provider, Tenant: session.Key.Tenant, Sandboxes: 1})
		}
	}
	return occupants, cmp.Or(err, unfinishedErr)
}
