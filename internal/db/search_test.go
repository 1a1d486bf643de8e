package db_test

import (
	"fmt"
	"testing"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

func find(t *testing.T, d *db.DB, text string, sort db.Sort) db.Page[lifecycle.Session] {
	t.Helper()
	query := db.SessionQuery{SessionFilter: lifecycle.SessionFilter{Text: text}, Sort: sort, Paging: db.Paging{Limit: 3}}
	return got(d.Sessions(t.Context(), everyone, query))(t)
}

func TestSearchTakesTextLiterallyInAnyCase(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		a, b := newSession("acme", "Chat_A1"), newSession("acme", "chatXa2")
		a.User, a.Title, a.LastSandbox = "Émile@Example.com", `100% "done" OR NOT*`, "i7xk2"
		b.Title, b.Labels = "季度报告 ΟΔΟΣ C:\\tmp nul\x00l", lifecycle.Labels{"ticket": "SUP-4471"}
		put(t, d, lifecycle.Tx.PutSession, a, b)
		for text, want := range map[string][]string{
			"éMILE@": {"Chat_A1"}, "chat_a": {"Chat_A1"}, "7XK": {"Chat_A1"}, `0% "done`: {"Chat_A1"}, "or not*": {"Chat_A1"},
			"%": {"Chat_A1"}, `"`: {"Chat_A1"}, "报告": {"chatXa2"}, "季度报": {"chatXa2"}, "οδος": {"chatXa2"}, `:\t`: {"chatXa2"},
			"sup-44": {"chatXa2"}, "ticket=sup": {"chatXa2"}, "l\x00l": {"chatXa2"}, "chat": {"chatXa2", "Chat_A1"}, " ": {"chatXa2", "Chat_A1"},
			"c%t": nil, "___": nil, "a1 émile": nil, "'; --": nil, "\xff\xfe\xfd": nil, "body:chat": nil,
		} {
			for _, sort := range []db.Sort{db.SortNewest, db.SortActive} {
				same(t, fmt.Sprintf("%q by %s", text, sort), sessionIDs(find(t, d, text, sort).Items), want)
			}
		}

		a.User = "grace@example.com"
		put(t, d, lifecycle.Tx.PutSession, a)
		same(t, "the old user", sessionIDs(find(t, d, "émile", "").Items), nil)
		same(t, "the new user", sessionIDs(find(t, d, "grace", "").Items), []string{"Chat_A1"})
	})
}

func TestSearchAmongManySessions(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		oldest := newSession("acme", "oldest")
		oldest.Title = "报告 for example.com"
		put(t, d, lifecycle.Tx.PutSession, oldest)
		must(t, d.Fill(t.Context(), db.ShortSearchWindow, 0))

		same(t, "a common text, idle longest", sessionIDs(find(t, d, "example.com", db.SortIdle).Items)[0], "oldest")
		n, more, err := d.CountSessions(t.Context(), everyone, lifecycle.SessionFilter{Text: "example.com"})
		same(t, "its count", fmt.Sprint(n, more, err), fmt.Sprint(db.MaxLimit, true, nil))

		short := find(t, d, "报告", db.SortIdle)
		same(t, "a short text past the window", fmt.Sprint(len(short.Items), short.Partial), "0 true")
		narrowed := got(d.Sessions(t.Context(), scopeOf("acme"), db.SessionQuery{SessionFilter: lifecycle.SessionFilter{Text: "报告"}}))(t)
		same(t, "the same within a tenant", fmt.Sprint(len(narrowed.Items), narrowed.Partial), "1 false")
	})
}
