package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// churnSandboxes writes n sandboxes twice over, and returns them oldest first.
func churnSandboxes(t *testing.T, d *db.DB, random *rand.Rand, n int) []lifecycle.Sandbox {
	t.Helper()
	var writes []lifecycle.Sandbox
	for step := range 2 * n {
		i := step % n
		s := lifecycle.Sandbox{
			Ref:     lifecycle.SandboxRef{Provider: []lifecycle.ProviderName{"box", "cloud"}[i%2], ID: lifecycle.SandboxID(fmt.Sprint("s", i/2))},
			Session: key(fmt.Sprint("t", random.IntN(12)), fmt.Sprint("chat-", i)),
			Class:   pick(random, lifecycle.Classes()...),
			State:   pick(random, lifecycle.StateRunning, lifecycle.StatePaused, lifecycle.StateGone),
			Version: int64(step),
			Problem: lifecycle.Problem{Message: pick(random, "", "", "delete failed")},
			Removal: lifecycle.Removal{Phase: pick(random, "", "", lifecycle.PhaseDeleting)},
		}
		if s.Class == lifecycle.ClassForeign && random.IntN(2) == 0 {
			s.Session = lifecycle.SessionKey{}
		}
		writes = append(writes, s)
	}
	put(t, d, lifecycle.Tx.PutSandbox, writes...)
	return writes[n:]
}

func visible(all []lifecycle.Sandbox, scope lifecycle.Scope) []lifecycle.Sandbox {
	return kept(all, func(s lifecycle.Sandbox) bool {
		return s.State != lifecycle.StateGone && scope.Has(s.Session.Tenant) && (!scope.NoForeign || !s.Session.IsZero())
	})
}

func TestSandboxListsAndCountsAgreeWithAPlainFilter(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(5, 6))
		all := churnSandboxes(t, d, random, 200)
		for range 150 {
			scope := randomScope(random)
			filter := lifecycle.SandboxFilter{
				Tenant: pick[lifecycle.Tenant](random, "", "", "t1"), Provider: pick[lifecycle.ProviderName](random, "", "box"),
				Class: pick(random, "", pick(random, lifecycle.Classes()...)), ID: pick(random, "", "", "", pick(random, all...).Ref.ID),
			}
			want := kept(visible(all, scope), func(s lifecycle.Sandbox) bool {
				return fits(filter.Tenant, s.Session.Tenant) && fits(filter.Provider, s.Ref.Provider) && fits(filter.Class, s.Class) && fits(filter.ID, s.Ref.ID)
			})
			same(t, fmt.Sprint(filter, scope), collect(t, d.MatchingSandboxes(ctx, scope, filter)), want)

			query := db.SandboxQuery{SandboxFilter: filter, Troubled: random.IntN(4) == 0, Leaked: random.IntN(4) == 0, HideForeign: random.IntN(4) == 0}
			want = kept(want, func(s lifecycle.Sandbox) bool {
				return fits(query.Troubled, s.Problem.Message != "") && fits(query.Leaked, s.Class.Leaked()) && fits(query.HideForeign, s.Class != lifecycle.ClassForeign)
			})
			slices.Reverse(want)
			same(t, fmt.Sprint(query, scope), allPages(t, 25, func(p db.Paging) (db.Page[lifecycle.Sandbox], error) {
				query.Paging = p
				return d.Sandboxes(ctx, scope, query)
			}), want)

			counts, class := got(d.Counts(ctx, scope))(t), pick(random, lifecycle.Classes()...)
			same(t, fmt.Sprint(class, scope), counts.InClass(class), len(kept(visible(all, scope), func(s lifecycle.Sandbox) bool { return s.Class == class })))
			same(t, fmt.Sprint("troubled", scope), counts.Troubled(), len(kept(visible(all, scope), func(s lifecycle.Sandbox) bool { return s.Problem.Message != "" })))
		}
	})
}

func TestWhatTheCoreAsksOfSandboxes(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx := t.Context()
		all := churnSandboxes(t, d, rand.New(rand.NewPCG(7, 8)), 60)
		live := visible(all, everyone)
		same(t, "unfinished", collect(t, d.UnfinishedSandboxes(ctx)), kept(live, lifecycle.Sandbox.Unfinished))
		same(t, "fleet", got(d.FleetSize(ctx))(t), len(kept(live, func(s lifecycle.Sandbox) bool { return s.Class != lifecycle.ClassForeign })))

		odd := lifecycle.Sandbox{Ref: ref(awkward), Class: lifecycle.ClassForeign, State: lifecycle.StateDead, Version: 1 << 40}
		put(t, d, lifecycle.Tx.PutSandbox, odd)
		inventory := map[lifecycle.SandboxID]lifecycle.Known{}
		for _, s := range append(all, odd) {
			if s.Ref.Provider == "box" {
				inventory[s.Ref.ID] = lifecycle.Known{State: s.State, Unclaimed: s.Session.IsZero()}
			}
			same(t, "of a session", got(d.SandboxesOf(ctx, s.Session))(t),
				kept(live, func(other lifecycle.Sandbox) bool { return other.Session == s.Session && !s.Session.IsZero() }))
		}
		same(t, "inventory", got(d.Inventory(ctx, "box"))(t), inventory)
		same(t, "an empty inventory", got(d.Inventory(ctx, "other"))(t), map[lifecycle.SandboxID]lifecycle.Known{})
	})
}

func TestSamplesKeepTheLastOfEachPeriod(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, first := t.Context(), noon.Truncate(db.SamplePeriod)
		second := first.Add(db.SamplePeriod)
		sandbox := func(id, tenant string, class lifecycle.Class, state lifecycle.State) lifecycle.Sandbox {
			return lifecycle.Sandbox{Ref: ref(id), Session: key(tenant, id), Class: class, State: state}
		}
		must(t, d.Sample(ctx, noon))
		put(t, d, lifecycle.Tx.PutSandbox, sandbox("a", "acme", lifecycle.ClassBound, lifecycle.StateRunning))
		must(t, d.Sample(ctx, second))
		put(t, d, lifecycle.Tx.PutSandbox, sandbox("a", "acme", lifecycle.ClassBound, lifecycle.StatePaused),
			sandbox("b", "acme", lifecycle.ClassOrphan, lifecycle.StateRunning), sandbox("c", "globex", lifecycle.ClassBound, lifecycle.StateRunning),
			sandbox("d", "acme", lifecycle.ClassForeign, lifecycle.StateRunning))
		must(t, d.Sample(ctx, second.Add(time.Minute)))

		same(t, "all", got(d.Samples(ctx, everyone, noon))(t), []db.Sample{{Time: first}, {Time: second, Running: 1, Paused: 1, Leaked: 1}})
		same(t, "a tenant", got(d.Samples(ctx, scopeOf("acme"), noon))(t), []db.Sample{{Time: first}, {Time: second, Paused: 1, Leaked: 1}})
		same(t, "no tenant, later", got(d.Samples(ctx, lifecycle.Scope{}, second))(t), []db.Sample{{Time: second}})
	})
}
