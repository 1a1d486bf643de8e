package db_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func find(t *testing.T, d *db.DB, text string, sort db.Sort) db.Page[fleet.Session] {
	t.Helper()
	query := db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: text}, Sort: sort, Paging: db.Paging{Limit: 3}}
	return got(d.Sessions(t.Context(), everyone, query))(t)
}

func TestSearchTakesTextLiterallyInAnyCase(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		a, b := newSession("acme", "Chat_A1"), newSession("acme", "chatXa2")
		a.User, a.Title, a.LastSandbox = "Émile@Example.com", `100% "done" OR NOT*`, "i7xk2"
		b.Title, b.Labels = "季度报告 ΟΔΟΣ C:\\tmp nul\x00l", sandbox.Labels{"ticket": "SUP-4471"}
		put(t, d, fleet.Tx.PutSession, a, b)
		for text, want := range map[string][]string{
			"éMILE@": {"Chat_A1"}, "chat_a": {"Chat_A1"}, "7XK": {"Chat_A1"}, `0% "done`: {"Chat_A1"}, "or not*": {"Chat_A1"},
			"%": {"Chat_A1"}, `"`: {"Chat_A1"}, "报告": {"chatXa2"}, "季度报": {"chatXa2"}, "οδος": {"chatXa2"}, `:\t`: {"chatXa2"},
			"sup-44": {"chatXa2"}, "ticket=sup": {"chatXa2"}, "l\x00l": {"chatXa2"}, "chat": {"chatXa2", "Chat_A1"}, " ": {"chatXa2", "Chat_A1"},
			"c%t": nil, "___": nil, "a1 émile": {"Chat_A1"}, "a2 émile": nil, "'; --": nil, "\xff\xfe\xfd": nil, "body:chat": nil,
			"chat_a2": nil, "\U0010FE41\U0010FE42\U0010FE43": nil, "chat\U0010FE41": nil,
		} {
			for _, sort := range []db.Sort{db.SortNewest, db.SortActive} {
				same(t, fmt.Sprintf("%q by %s", text, sort), sessionIDs(find(t, d, text, sort).Items), want)
			}
		}

		a.User = "grace@example.com"
		put(t, d, fleet.Tx.PutSession, a)
		same(t, "the old user", sessionIDs(find(t, d, "émile", "").Items), nil)
		same(t, "the new user", sessionIDs(find(t, d, "grace", "").Items), []string{"Chat_A1"})
	})
}

func TestSearchAmongManySessions(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		oldest := newSession("acme", "oldest")
		oldest.Title = "报告 for example.com"
		put(t, d, fleet.Tx.PutSession, oldest)
		must(t, d.Fill(t.Context(), db.ShortSearchWindow, 0))

		same(t, "a common text, idle longest", sessionIDs(find(t, d, "example.com", db.SortIdle).Items)[0], "oldest")
		n, more, err := d.CountSessions(t.Context(), everyone, fleet.SessionFilter{Text: "example.com"})
		same(t, "its count", fmt.Sprint(n, more, err), fmt.Sprint(db.MaxLimit, true, nil))

		// The matches are many, and come in runs far apart.
		query := db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: "sbx1"}, Sort: db.SortIdle}
		distant := allPages(t, db.MaxLimit, func(paging db.Paging) (db.Page[fleet.Session], error) {
			query.Paging = paging
			return d.Sessions(t.Context(), everyone, query)
		})
		same(t, "sbx10 to sbx19999", len(distant), 10+100+1000+10_000)
		searchesAgreeWithAPlainFilter(t, d)

		short := find(t, d, "报告", db.SortIdle)
		same(t, "a short text past the window", fmt.Sprint(len(short.Items), short.Partial), "0 true")
		narrowed := got(d.Sessions(t.Context(), scopeOf("acme"), db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: "报告"}}))(t)
		same(t, "the same within a tenant", fmt.Sprint(len(narrowed.Items), narrowed.Partial), "1 false")
	})
}

// searchesAgreeWithAPlainFilter covers every way to search: the texts are rare and
// common, and the lists long and short.
func searchesAgreeWithAPlainFilter(t *testing.T, d *db.DB) {
	all := collect(t, d.MatchingSessions(t.Context(), everyone, fleet.SessionFilter{}))
	bodies := map[fleet.SessionKey]string{}
	for _, s := range all {
		bodies[s.Key] = strings.ToLower(fmt.Sprintln(s.Key.ID, s.User, s.Title, s.LastSandbox, "plan="+s.Labels["plan"]))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		email := all[random.IntN(len(all)-1)].User
		from := random.IntN(len(email) - 3)
		filter := fleet.SessionFilter{Text: email[from : from+3+random.IntN(len(email)-from-2)]}
		switch round % 5 {
		case 1:
			filter.Provider = "cloud"
		case 2:
			filter.State = fleet.SessionEnded
		case 3:
			filter.Tenant, filter.State = "tenant-3", fleet.SessionLost
		}
		want := kept(all, func(s fleet.Session) bool {
			return strings.Contains(bodies[s.Key], filter.Text) && cmp.Or(filter.Provider, s.Provider) == s.Provider &&
				cmp.Or(filter.State, s.State()) == s.State() && cmp.Or(filter.Tenant, s.Key.Tenant) == s.Key.Tenant
		})
		query := db.SessionQuery{SessionFilter: filter, Paging: db.Paging{Limit: 4}}
		switch round % 3 {
		case 1:
			query.Sort = db.SortOldest
			slices.Reverse(want)
		case 2:
			query.Sort = db.SortActive
			slices.SortStableFunc(want, func(a, b fleet.Session) int { return b.LastActive.Compare(a.LastActive) })
		}
		page := got(d.Sessions(t.Context(), everyone, query))(t)
		found := page.Items
		if query.Cursor = page.Next; page.Next != "" {
			found = append(found, got(d.Sessions(t.Context(), everyone, query))(t).Items...)
		}
		same(t, fmt.Sprintf("%+v", query), sessionIDs(found), sessionIDs(want[:min(8, len(want))]))
	}
}
