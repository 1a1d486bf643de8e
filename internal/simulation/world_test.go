package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	deployment    fleet.Deployment     = "simulated"
	providerName  sandbox.ProviderName = "cloud"
	otherProvider sandbox.ProviderName = "edge"
)

// world is one history: a database, a provider, three replicas, and what the
// users have been promised so far.
type world struct {
	t      *testing.T
	rng    *rand.Rand
	sched  *scheduler
	policy fleet.Policy
	seen   map[fleet.EventType]int

	db *db.DB
	// file is the database's, and forgetful means that it is an earlier one.
	file      string
	forgetful bool
	memory    *providertest.Memory
	// lists distorts the provider's listings, alike for every replica.
	lists    *providertest.Faulty
	archives *shelf
	// checker reads the store with no scheduler in between.
	checker fleet.Archiver
	workers [2]*replica
	looker  *replica

	// live are the sessions that moves pick from, of all that there have been.
	live, all  []fleet.SessionKey
	files      int
	background sync.WaitGroup
	// busy counts the moves that have not returned.
	busy atomic.Int64
	// exports counts the workspaces that were read for an archive.
	exports   atomic.Int64
	stormOver bool

	mu     sync.Mutex
	leases []*lease
	plans  []fleet.Plan
	ledger
}

func newWorld(t *testing.T, seed uint64, seen map[fleet.EventType]int) *world {
	rng := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		t: t, rng: rng, seen: seen, file: dbtest.SQLiteFile(t), memory: providertest.NewMemory(), ledger: newLedger(),
		archives: &shelf{objects: map[string][]byte{}, read: map[fleet.CheckpointID]map[workspace.Path]string{}},
		sched:    &scheduler{rng: rng, focus: pick(rng, []float64{0, 0.6, 0.9}), faultRate: pick(rng, []float64{0.01, 0.04, 0.12})},
		policy: fleet.Policy{
			ScanEvery: time.Minute,
			Rules:     fleet.Rules{OrphanGrace: time.Minute, AutoReap: true, PauseAfter: 5 * time.Minute, ReapAfter: 20 * time.Minute},
			Brake:     fleet.Brake{Floor: 1000},
		},
	}
	w.db = dbtest.Open(t, db.Options{Database: w.file, NoSync: true})
	w.policy.CheckpointAfter, w.policy.CheckpointBudget, w.policy.KeepArchives = 5*time.Second, 1, pick(rng, []time.Duration{0, 0, time.Hour})
	w.checker = w.newArchiver(nil).Archiver
	w.memory.Caps.ReadsWhilePaused = rng.IntN(2) == 0
	w.lists = providertest.NewFaulty(w.memory)
	w.workers = [2]*replica{w.newReplica("a", false), w.newReplica("b", false)}
	w.looker = w.newReplica("looker", true)
	for range 1 + rng.IntN(3) {
		w.live = append(w.live, w.newKey())
	}
	w.plantForeign()
	for _, key := range w.live {
		w.calmly(func(ctx context.Context, core *lifecycle.Engine) error { return putSession(ctx, core, key) })
	}
	return w
}

func (w *world) newKey() fleet.SessionKey {
	n := len(w.all)
	// The same id under two tenants must not be confused.
	key := fleet.SessionKey{Tenant: []fleet.Tenant{"acme", "globex"}[n%2], ID: fleet.SessionID(fmt.Sprint("s", n/2))}
	w.all = append(w.all, key)
	return key
}

// plantForeign adds sandboxes that are as like ours as another program's can be.
func (w *world) plantForeign() {
	session := fleet.Session{Key: w.live[0]}
	borrowed := deployment.Labels(session, "x")
	borrowed[sandbox.LabelDeployment] = "other"
	for _, labels := range []sandbox.Labels{fleet.Deployment("other").Labels(session, "x"), borrowed, nil} {
		remote, err := w.memory.Create(w.t.Context(), sandbox.CreateRequest{Labels: labels})
		w.must(err)
		w.foreign[remote.ID] = true
	}
}

// storm begins moves at random, and gives what is under way some steps between them.
func (w *world) storm(moves int) {
	pace := pick(w.rng, []int{15, 40, 100})
	for range moves {
		w.move()
		synctest.Wait()
		w.check()
		for steps := w.rng.IntN(pace); steps > 0 && w.step(); steps-- {
		}
	}
}

func (w *world) step() bool {
	defer w.check()
	return w.sched.step()
}

// drain runs until every move has returned and nothing waits.
func (w *world) drain() {
	synctest.Wait()
	for idle := 0; ; idle++ {
		for w.step() {
		}
		switch {
		case w.busy.Load() == 0:
			return
		case idle == 1000:
			w.violate("%d calls never returned", w.busy.Load())
			w.check()
		}
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

// calmly runs one call to its end with no fault, and requires it to succeed.
func (w *world) calmly(do func(context.Context, *lifecycle.Engine) error) {
	defer func(rate float64) { w.sched.faultRate = rate }(w.sched.faultRate)
	w.sched.faultRate = 0
	w.begin(w.workers[0], func(ctx context.Context, core *lifecycle.Engine) error {
		if err := do(ctx, core); err != nil {
			w.violate("with no fault left, a call failed: %v", err)
		}
		return nil
	})
	w.drain()
}

// begin starts a call on a replica. Any error is a fair answer in a storm.
func (w *world) begin(r *replica, do func(context.Context, *lifecycle.Engine) error) {
	w.busy.Add(1)
	w.background.Go(func() {
		defer w.busy.Add(-1)
		_ = do(context.Background(), r.core)
	})
}

// close lets every goroutine end, as the bubble requires, even after a failure.
func (w *world) close() {
	w.stormOver = true
	for _, r := range append(w.workers[:], w.looker) {
		r.crash()
	}
	synctest.Wait()
	for w.sched.step() {
	}
	w.background.Wait()
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// violate may be called from any goroutine. The next check ends the history.
func (w *world) violate(format string, args ...any) {
	w.locked(func() { w.violations = append(w.violations, fmt.Sprintf(format, args...)) })
}

func (w *world) failIfViolated() {
	if len(w.violations) > 0 && !w.t.Failed() {
		w.t.Fatalf("after this history:\n%s\n\n%s", strings.Join(w.sched.trace, "\n"), strings.Join(w.violations, "\n"))
	}
}
