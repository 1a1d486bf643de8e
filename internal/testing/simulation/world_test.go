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
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	deployment    fleet.Deployment     = "simulated"
	providerName  sandbox.ProviderName = "cloud"
	otherProvider sandbox.ProviderName = "edge"
)

// world is one history: a database, a provider, three replicas, and what the
// users have been promised so far.
type world struct {
	t        *testing.T
	rng      *rand.Rand
	sched    *scheduler
	policy   fleet.Policy
	profiles []fleet.Profile
	seen     map[fleet.EventType]int
	oracle   *oracle
	// repeat holds the flags that run this history alone.
	repeat    string
	hideSteps bool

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
	files      atomic.Int64
	backups    int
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

// climate is what differs between one world and the next.
type climate struct {
	seed             uint64
	focus, faultRate float64
	keepArchives     time.Duration
	readsWhilePaused bool
	// warm is the size of the default profile's pool.
	warm int
}

func randomClimate(seed uint64) climate {
	rng := rand.New(rand.NewPCG(seed, 1))
	return climate{
		seed:             seed,
		focus:            pick(rng, []float64{0, 0.6, 0.9}),
		faultRate:        pick(rng, []float64{0.01, 0.04, 0.12}),
		keepArchives:     pick(rng, []time.Duration{0, 0, time.Hour}),
		readsWhilePaused: rng.IntN(2) == 0,
		warm:             pick(rng, []int{0, 0, 1, 3}),
	}
}

func newWorld(t *testing.T, c climate) *world {
	rng := rand.New(rand.NewPCG(c.seed, 0))
	w := &world{
		t:        t,
		rng:      rng,
		seen:     map[fleet.EventType]int{},
		file:     dbtest.SQLiteFile(t),
		memory:   providertest.NewMemory(),
		ledger:   newLedger(),
		archives: &shelf{objects: map[string][]byte{}, read: map[fleet.CheckpointID]files{}},
		sched:    &scheduler{rng: rng, focus: c.focus, faultRate: c.faultRate, arrived: make(chan struct{}, 1)},
		policy: fleet.Policy{
			ScanEvery: time.Minute,
			Rules:     fleet.Rules{OrphanGrace: time.Minute, AutoReap: true, PauseAfter: 5 * time.Minute, ReapAfter: 20 * time.Minute},
			Brake:     fleet.Brake{Floor: 1000},
		},
	}
	w.db = dbtest.Open(t, db.Options{Database: w.file, NoSync: true})
	w.policy.CheckpointAfter, w.policy.CheckpointBudget, w.policy.KeepArchives = 5*time.Second, 1, c.keepArchives
	if c.warm > 0 {
		w.profiles = []fleet.Profile{{Name: fleet.BaseProfile, Provider: providerName, Warm: c.warm}}
	}
	w.oracle = newOracle(w.memory, c.keepArchives, w.violate)
	w.checker = w.newArchiver(nil).Archiver
	w.memory.Caps.ReadsWhilePaused = c.readsWhilePaused
	w.lists = providertest.NewFaulty(w.memory)
	w.workers = [2]*replica{w.newReplica("a", false), w.newReplica("b", false)}
	w.looker = w.newReplica("looker", true)
	return w
}

// populate begins the sessions of a random history.
func (w *world) populate() {
	for range 1 + w.rng.IntN(3) {
		w.live = append(w.live, w.newKey())
	}
	w.plantForeign()
	w.calmly(refilling)
	for _, key := range w.live {
		w.calmly(putting(key))
	}
}

func (w *world) newKey() fleet.SessionKey {
	n := len(w.all)
	// The same id under two tenants must not be confused.
	key := fleet.SessionKey{Tenant: []fleet.Tenant{"acme", "globex"}[n%2], ID: fleet.SessionID(fmt.Sprint("s", n/2))}
	w.all = append(w.all, key)
	return key
}

// newFork names a fork that is about to be asked for.
func (w *world) newFork(source fleet.SessionKey) fleet.SessionKey {
	fork := fleet.SessionKey{Tenant: source.Tenant, ID: fleet.SessionID(fmt.Sprint("fork", len(w.all)))}
	w.all = append(w.all, fork)
	w.locked(func() { w.unconfirmed[fork] = true })
	return fork
}

func (w *world) confirmFork(key fleet.SessionKey) { w.locked(func() { delete(w.unconfirmed, key) }) }

func (w *world) unconfirmedFork(key fleet.SessionKey) (is bool) {
	w.locked(func() { is = w.unconfirmed[key] })
	return is
}

func (w *world) isRunning(id fleet.PlanID) bool {
	plan, _ := w.db.Plan(context.Background(), id)
	return plan.State == fleet.PlanRunning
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
func (w *world) drain() { w.runUntil(func() bool { return w.busy.Load() == 0 }) }

// runUntil runs all that waits, and lets time pass, until done.
func (w *world) runUntil(done func() bool) {
	synctest.Wait()
	nudged := time.Now()
	for began := time.Now(); ; w.sched.idle(time.Second) {
		for w.step() {
		}
		if done() {
			return
		}
		// A call may be waiting for something that only a server's timer does.
		if time.Since(nudged) > time.Minute {
			nudged = time.Now()
			w.begin(w.workers[0], finishing)
			w.begin(w.looker, scanning)
		}
		if time.Since(began) > 20*time.Minute {
			w.violate("%d calls never returned", w.busy.Load())
			w.check()
		}
	}
}

// calmly runs one request to its end with no fault, and requires it to succeed.
func (w *world) calmly(do request) {
	defer func(rate float64) { w.sched.faultRate = rate }(w.sched.faultRate)
	w.sched.faultRate = 0
	w.begin(w.workers[0], func(ctx context.Context, r *replica) error {
		if err := do(ctx, r); err != nil {
			w.violate("with no fault left, a call failed: %v", err)
		}
		return nil
	})
	w.drain()
}

// begin starts a request on a replica. Any error is a fair answer in a storm.
func (w *world) begin(r *replica, do request) {
	w.oracle.timePassed()
	w.busy.Add(1)
	w.background.Go(func() {
		defer w.busy.Add(-1)
		_ = do(context.Background(), r)
	})
}

// close lets every goroutine end, as the bubble requires, even after a failure.
func (w *world) close() {
	w.stormOver, w.sched.script = true, nil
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
	if len(w.violations) == 0 || w.t.Failed() {
		return
	}
	if !w.hideSteps {
		for _, l := range w.leases {
			w.sched.note("at the end, %s holds %s", l.r.name, l.name)
		}
		for _, c := range w.sched.waiting {
			w.sched.note("at the end, this waits: %s", c.name)
		}
		w.t.Logf("these were the steps:\n%s", strings.Join(w.sched.trace, "\n"))
	}
	w.t.Fatalf("%s\nrepeat with: go test ./internal/testing/simulation %s", strings.Join(w.violations, "\n"), w.repeat)
}
