package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func tenantNames(n int) (names []fleet.Tenant) {
	for i := range n {
		names = append(names, fleet.Tenant(fmt.Sprint("t", i)))
	}
	return names
}

// randomScope includes scopes of so many tenants that a list cannot give each a range.
func randomScope(random *rand.Rand) fleet.Scope {
	return pick(random, everyone, everyone, fleet.Scope{All: true, NoForeign: true}, fleet.Scope{},
		scopeOf("t1"), scopeOf("t0", "t2", "t2"), scopeOf("*"), scopeOf(tenantNames(120)[1:]...))
}

func randomSession(random *rand.Rand, i int) fleet.Session {
	s := newSession(fmt.Sprint("t", i%12), fmt.Sprint("chat-", i))
	s.Provider, s.Watched = pick[sandbox.ProviderName](random, "box", "cloud"), random.IntN(10) == 0
	s.User = pick(random, "Ada@example.com", "grace@example.org", "")
	s.LastActive = noon.Add(time.Duration(random.IntN(20)) * time.Minute)
	switch random.IntN(6) {
	case 0, 1:
		s.Sandbox, s.SandboxState = sandbox.ID(fmt.Sprint("sbx", i)), pick(random, sandbox.StateRunning, sandbox.StatePaused)
	case 2:
		s.Ended = noon
	case 3:
		s.Loss = pick(random, fleet.LossVanished, fleet.LossIdle)
	case 4:
		s.Attempt = "try"
	}
	return s
}

// churnSessions writes n sessions, changes many, and returns them oldest first.
func churnSessions(t *testing.T, d *db.DB, random *rand.Rand, n int) []fleet.Session {
	t.Helper()
	all := make([]fleet.Session, n)
	var writes []fleet.Session
	for step := range 2 * n {
		i := step
		if step >= n {
			i = random.IntN(n)
		}
		all[i] = randomSession(random, i)
		writes = append(writes, all[i])
	}
	put(t, d, fleet.Tx.PutSession, writes...)
	return all
}

func inOrder(oldestFirst []fleet.Session, sort db.Sort) []fleet.Session {
	sorted := slices.Clone(oldestFirst)
	if sort == db.SortActive || sort == db.SortIdle {
		slices.SortStableFunc(sorted, func(a, b fleet.Session) int { return a.LastActive.Compare(b.LastActive) })
	}
	if sort != db.SortOldest && sort != db.SortIdle {
		slices.Reverse(sorted)
	}
	return sorted
}

func fits[T comparable](filter, value T) bool { return filter == *new(T) || filter == value }

func TestSessionListsAgreeWithAPlainFilter(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
		all := churnSessions(t, d, random, 300)
		listed := 0
		for range 250 {
			scope, sort := randomScope(random), pick(random, "", db.SortOldest, db.SortActive, db.SortIdle)
			filter := fleet.SessionFilter{
				Text:     pick(random, "", "", "", "ADA@", " example.org ", "-1", "sbx2", "nobody"),
				Tenant:   pick[fleet.Tenant](random, "", "", "", "t1", "t3", "*"),
				Provider: pick[sandbox.ProviderName](random, "", "", "box"),
				State:    pick(random, "", pick(random, fleet.SessionStates()...)),
			}
			want := kept(inOrder(all, sort), func(s fleet.Session) bool {
				text := strings.ToLower(fmt.Sprintln(s.Key.ID, s.User, s.Sandbox))
				return scope.Has(s.Key.Tenant) && fits(filter.Tenant, s.Key.Tenant) && fits(filter.Provider, s.Provider) &&
					fits(filter.State, s.State()) && strings.Contains(text, strings.ToLower(strings.TrimSpace(filter.Text)))
			})
			what := fmt.Sprintf("%+v by %q in %+v", filter, sort, scope)
			same(t, what, sessionIDs(allPages(t, pick(random, 17, 60), func(p db.Paging) (db.Page[fleet.Session], error) {
				return d.Sessions(ctx, scope, db.SessionQuery{SessionFilter: filter, Sort: sort, Paging: p})
			})), sessionIDs(want))
			n, more, err := d.CountSessions(ctx, scope, filter)
			same(t, "count of "+what, fmt.Sprint(n, more, err), fmt.Sprint(len(want), false, nil))
			listed += len(want)
		}
		if listed < 1000 {
			t.Errorf("only %d sessions were listed, which proves little", listed)
		}
	})
}

func TestSessionCountsAndIdlenessFollowChanges(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx := t.Context()
		all := churnSessions(t, d, rand.New(rand.NewPCG(3, 4)), 200)
		live, before := 0, noon.Add(10*time.Minute)
		for _, state := range fleet.SessionStates() {
			matching := kept(all, func(s fleet.Session) bool { return s.State() == state })
			inTenant := kept(matching, func(s fleet.Session) bool { return s.Key.Tenant == "t1" })
			same(t, string(state), inState(got(d.Counts(ctx, everyone))(t), state), len(matching))
			same(t, string(state)+" in t1", inState(got(d.Counts(ctx, scopeOf("t1")))(t), state), len(inTenant))
			if state == fleet.SessionRunning || state == fleet.SessionPaused || state == fleet.SessionStarting {
				live += len(inTenant)
			}
			idle := kept(inOrder(matching, db.SortIdle), func(s fleet.Session) bool { return !s.Watched && s.LastActive.Before(before) })
			same(t, "idle", sessionIDs(collect(t, d.IdleSessions(ctx, state, before))), sessionIDs(idle))
		}
		must(t, d.Update(ctx, func(tx fleet.Tx) error {
			n, err := tx.LiveSessions("t1")
			same(t, "live", n, live)
			return err
		}))
		tenants := func(scope fleet.Scope) []fleet.Tenant {
			return allPages(t, 5, func(p db.Paging) (db.Page[fleet.Tenant], error) { return d.Tenants(ctx, scope, p) })
		}
		same(t, "tenants", tenants(everyone), slices.Sorted(slices.Values(tenantNames(12))))
		same(t, "tenants in scope", tenants(scopeOf("t3", "unknown")), []fleet.Tenant{"t3"})
		same(t, "tenants in no scope", tenants(fleet.Scope{}), nil)
	})
}

func TestBadListRequestsAreRefusedByName(t *testing.T) {
	d := dbtest.SQLite(t)
	put(t, d, fleet.Tx.PutSession, newSession("acme", "chat"))
	for _, bad := range []struct {
		field string
		query db.SessionQuery
	}{
		{"cursor", db.SessionQuery{Paging: db.Paging{Cursor: "1 OR 1"}}},
		{"cursor", db.SessionQuery{Paging: db.Paging{Cursor: "5_5"}}},
		{"cursor", db.SessionQuery{Paging: db.Paging{Cursor: "5"}, Sort: db.SortActive}},
		{"cursor", db.SessionQuery{Paging: db.Paging{Cursor: "x"}, SessionFilter: fleet.SessionFilter{Text: "chat"}}},
		{"sort", db.SessionQuery{Sort: "title"}},
		{"(q)", db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: strings.Repeat("a", db.MaxSearchLength+1)}}},
	} {
		_, err := d.Sessions(t.Context(), everyone, bad.query)
		if errs.CodeOf(err) != errs.CodeInvalid || !strings.Contains(err.Error(), bad.field) {
			t.Errorf("%+v: got %v", bad.query, err)
		}
	}
}

func TestASessionThatIsFirstToEnterAStateIsStillListed(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		session := newSession("acme", "chat")
		put(t, d, fleet.Tx.PutSession, session)
		moved := make(chan struct{})
		go func() {
			defer close(moved)
			for i := range 60 {
				session.Provider = sandbox.ProviderName(fmt.Sprint("p", i))
				if err := d.Update(t.Context(), func(tx fleet.Tx) error { return tx.PutSession(session) }); err != nil {
					t.Error(err)
				}
			}
		}()
		defer func() { <-moved }()
		for {
			same(t, "listed", len(collect(t, d.MatchingSessions(t.Context(), everyone, fleet.SessionFilter{}))), 1)
			select {
			case <-moved:
				return
			default:
			}
		}
	})
}
