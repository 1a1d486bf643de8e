package db

import (
	"context"
	"iter"
	"regexp"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// liveE2BID is what E2B's clients can find a session by.
func liveE2BID(s fleet.Session) fleet.E2BID {
	if s.IsEnded() {
		return ""
	}
	return s.E2B.ID
}

// E2BSession finds a session that has not ended, in any tenant.
func (d *DB) E2BSession(ctx context.Context, id fleet.E2BID) (fleet.Session, error) {
	return sessions.one(d.reader(ctx), "WHERE e2b_id <> '' AND e2b_id = ?", id)
}

// E2BQuery asks for a page of E2B sandboxes.
type E2BQuery struct {
	// Labels must all match exactly.
	Labels sandbox.Labels
	// Keep, if set, narrows the list further.
	Keep        func(fleet.Session) bool
	OldestFirst bool
	Paging
}

// plainLabel is written the same in JSON, and in a pattern matches at least itself.
var plainLabel = regexp.MustCompile(`^[A-Za-z0-9._:@+=/ -]+$`)

// E2BSessions lists those that have not ended.
func (d *DB) E2BSessions(ctx context.Context, scope fleet.Scope, query E2BQuery) (Page[fleet.Session], error) {
	l := listing{ranges: only(where("e2b_id <> ''").and(within(scope, "tenant"))), order: byNumber, descending: !query.OldestFirst}
	for name, value := range query.Labels {
		// One is enough to spare most rows their decoding.
		if plainLabel.MatchString(name+value) && len(l.filter.args) == 0 {
			l.filter = where("labels LIKE ?", `%"`+name+`":"`+value+`"%`)
		}
	}
	return sessions.pageWhere(d.reader(ctx), l, query.Paging, func(s fleet.Session) bool {
		for name, value := range query.Labels {
			if has, found := s.Labels[name]; !found || has != value {
				return false
			}
		}
		return query.Keep == nil || query.Keep(s)
	})
}

// E2BTenants returns the tenant of each E2B sandbox that has not ended.
func (d *DB) E2BTenants(ctx context.Context) (map[fleet.E2BID]fleet.Tenant, error) {
	type row struct {
		id     fleet.E2BID
		tenant fleet.Tenant
	}
	rows, err := scanAll(d.reader(ctx), "SELECT e2b_id, tenant FROM sessions WHERE e2b_id <> ''", nil, func(r *row) []any { return []any{text(&r.id), text(&r.tenant)} })
	tenants := make(map[fleet.E2BID]fleet.Tenant, len(rows))
	for _, r := range rows {
		tenants[r.id] = r.tenant
	}
	return tenants, err
}

// ExpiredSessions implements [fleet.Store].
func (d *DB) ExpiredSessions(ctx context.Context, now time.Time) iter.Seq2[fleet.Session, error] {
	return sessions.walk(d.reader(ctx), listing{ranges: only(where("expires <> 0 AND expires <= ?", now)), order: []string{"expires", "n"}})
}

func snapshotsOf(scope fleet.Scope) clause {
	return where("cause = 'snapshot' AND ready").and(within(scope, "tenant"))
}

// Snapshot implements [fleet.Store].
func (d *DB) Snapshot(ctx context.Context, scope fleet.Scope, name string) (fleet.Checkpoint, error) {
	found := snapshotsOf(scope).and(where("(id = ? OR name <> '' AND name = ?)", name, name))
	return checkpoints.one(d.reader(ctx), found.text()+" ORDER BY n DESC LIMIT 1", found.args...)
}

// Snapshots lists those in a scope, newest first. A session or a name narrows that.
func (d *DB) Snapshots(ctx context.Context, scope fleet.Scope, session fleet.SessionID, name string, paging Paging) (Page[fleet.Checkpoint], error) {
	l := listing{ranges: only(snapshotsOf(scope)), order: byNumber, descending: true}
	l.filter = equals("session", session).and(equals("name", name))
	return checkpoints.page(d.reader(ctx), l, paging)
}
