package db

import (
	"context"
	"iter"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Sort is an order of sessions. Paging by activity can miss a session that is
// used meanwhile; paging by age cannot.
type Sort string

// The orders. The zero Sort is SortNewest.
const (
	SortNewest Sort = "newest"
	SortOldest Sort = "oldest"
	// SortActive puts the latest activity first, and SortIdle puts it last.
	SortActive Sort = "active"
	SortIdle   Sort = "idle"
)

// SessionQuery asks for a page of sessions.
type SessionQuery struct {
	fleet.SessionFilter
	Sort Sort
	Paging
}

// Sessions lists and searches sessions.
func (d *DB) Sessions(ctx context.Context, scope fleet.Scope, query SessionQuery) (Page[fleet.Session], error) {
	r := d.reader(ctx)
	needle, err := searchNeedle(query.Text)
	if err != nil {
		return Page[fleet.Session]{}, err
	}
	list := func() (listing, error) { return sessionListing(r, scope, query.SessionFilter, query.Sort) }
	return pageOfRanges(list, func(l listing) (Page[fleet.Session], error) {
		if needle == "" || len(l.ranges) == 0 {
			return sessions.page(r, l, query.Paging)
		}
		return search{r, l, scope, query, strings.Fields(needle)}.page()
	})
}

// MatchingSessions implements [fleet.Store]. It yields what [DB.Sessions]
// lists, newest first.
func (d *DB) MatchingSessions(ctx context.Context, scope fleet.Scope, filter fleet.SessionFilter) iter.Seq2[fleet.Session, error] {
	return walkPages(func(paging Paging) (Page[fleet.Session], error) {
		return d.Sessions(ctx, scope, SessionQuery{SessionFilter: filter, Paging: paging})
	})
}

// CountSessions counts what [DB.Sessions] lists. A search is counted only up to
// [MaxLimit], and more says that there are others.
func (d *DB) CountSessions(ctx context.Context, scope fleet.Scope, filter fleet.SessionFilter) (n int, more bool, err error) {
	if filter.Text != "" {
		page, err := d.Sessions(ctx, scope, SessionQuery{SessionFilter: filter, Paging: Paging{Limit: MaxLimit}})
		return len(page.Items), page.Next != "", err
	}
	n, err = countListed(d.reader(ctx), scope, filter)
	return n, false, err
}

// countListed applies all of a filter but its text.
func countListed(r runner, scope fleet.Scope, filter fleet.SessionFilter) (n int, err error) {
	if filter.Failed {
		rows := sessionsWhere(scope, filter)
		err = scanOne(r, "SELECT COUNT(*) FROM sessions"+rows.text(), rows.args, &n)
		return n, err
	}
	counted := countedIn(Narrow(scope, filter.Tenant)).and(equals("provider", filter.Provider), equals("state", filter.State))
	err = scanOne(r, "SELECT "+sumOfTotals+" FROM session_counts"+counted.text(), counted.args, &n)
	return n, err
}

// sessionListing applies all of a filter but its text. It has a range for each
// provider and state that the counts know of, as the indexes do.
func sessionListing(r runner, scope fleet.Scope, filter fleet.SessionFilter, sort Sort) (listing, error) {
	l := listing{order: byNumber}
	switch sort {
	case SortNewest, "":
		l.descending = true
	case SortOldest:
	case SortActive, SortIdle:
		l.order, l.descending = []string{"last_active", "n"}, sort == SortActive
	default:
		return l, errs.Invalid("sort must be %s, %s, %s or %s", SortNewest, SortOldest, SortActive, SortIdle)
	}
	if filter.Failed {
		l.ranges = only(sessionsWhere(scope, filter))
		return l, nil
	}
	var err error
	narrowed := equals("provider", filter.Provider).and(equals("state", filter.State))
	l.ranges, err = countedRanges(r, "session_counts", "state", Narrow(scope, filter.Tenant), narrowed)
	return l, err
}

// sessionsWhere is all of a filter but its text, for a query that starts from another index than those of the list.
func sessionsWhere(scope fleet.Scope, filter fleet.SessionFilter) clause {
	return within(Narrow(scope, filter.Tenant), unindexed("tenant")).and(
		equals(unindexed("provider"), filter.Provider),
		equals(unindexed("state"), filter.State),
		when(filter.Failed, where("turn_failed")),
	)
}
