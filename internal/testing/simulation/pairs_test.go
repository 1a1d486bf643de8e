package simulation

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var (
	pairs      = flag.String("pairs", "", "keep the cases of the pairs whose name matches this")
	sampleSize = flag.Int("cases", 100, "how many of those to draw; 0 runs all")
	// A change to the engine moves its fault points, and so draws another sample even with the same seed.
	sampleSeed = flag.Uint64("sample", 1, "the seed of the sample of pairs")
)

// neverLeftOut matches the cases that every sample includes. They guard windows too narrow for the engine's own tests.
var neverLeftOut = regexp.MustCompile(
	`^(move,dbloss,lostreply@\d+,used|rewind,dbrestore,(backup@\d+,lost|crash@\d+,used))$`,
)

// pairKeep is keep_archives: longer than any session is left without a sandbox here.
const pairKeep = 3 * time.Hour

// operation is one of the two things that are done to a session.
type operation struct {
	name string
	// begin starts it on a replica.
	begin func(*stage, *replica)
}

// asking makes an operation of a request.
func asking(name string, do func(*stage) request) operation {
	return operation{name, func(s *stage, r *replica) { s.begin(r, tolerating(do(s))) }}
}

var (
	restoreDatabase = operation{"dbrestore", func(s *stage, _ *replica) {
		s.restoreDatabase(s.nextBackup())
		s.startUp()
	}}
	loseDatabase = operation{"dbloss", func(s *stage, _ *replica) {
		s.loseDatabase()
		s.startUp()
	}}
)

// The user writes after an operation that gives them other files, so that there is new work to lose.
var operations = []operation{
	asking("fork", func(s *stage) request {
		fork := s.newFork(s.key)
		return inTurn(forking(s.key, fork, ""), writing(fork))
	}),
	asking("snapshot", func(s *stage) request {
		fork := s.newFork(s.key)
		return inTurn(snapshotting(s.key, fork), writing(fork))
	}),
	asking("move", func(s *stage) request {
		return inTurn(s.carryingOut(previewOfMove(s.key, false)), writing(s.key))
	}),
	asking("rewind", func(s *stage) request {
		return inTurn(rewinding(s.key, fleet.RewindRequest{Checkpoint: s.nextCheckpoint()}), writing(s.key))
	}),
	asking("restore", func(s *stage) request {
		return inTurn(restoring(s.key, s.nextCheckpoint()), writing(s.key))
	}),
	asking("pause", func(s *stage) request { return pausing(s.key) }),
	asking("reclaim", func(s *stage) request { return s.carryingOut(previewOf(fleet.ActionReclaim, only(s.key))) }),
	asking("end", func(s *stage) request { return ending(s.key, false) }),
	asking("purge", func(s *stage) request { return ending(s.key, true) }),
	asking("erase", func(s *stage) request { return s.carryingOut(previewOf(fleet.ActionErase, only(s.key))) }),
	asking("hold", func(s *stage) request { return holding(s.key, fleet.MaxHold) }),
	restoreDatabase,
	loseDatabase,
}

// poolOperations come only first, and on a stage whose session came from a pool that is full again.
var poolOperations = []operation{
	asking("take", func(s *stage) request {
		s.key = s.newKey()
		return inTurn(putting(s.key), writing(s.key))
	}),
	asking("retake", func(s *stage) request {
		s.befall(remoteOf(s.memory, s.records[s.key].session.Sandbox), sandbox.StateGone)
		return inTurn(writing(s.key), refilling)
	}),
}

// aftermath is what follows the pair, to bring any harm to light.
type aftermath struct {
	name string
	// readsWhilePaused is the providers' capability, so that both kinds are met.
	readsWhilePaused bool
	play             func(*stage)
}

var aftermaths = []aftermath{
	// The users are back before any timer or admin, and later lose their sandboxes after only reading for long.
	{"used", true, func(s *stage) {
		s.tryAll()
		s.review(true)
		s.useAll()
		s.saveAll()
		s.readFor(pairKeep + time.Minute)
		s.loseSandboxes()
		s.calmly(keepingUp)
	}},
	// The timers and an admin come first, and the users only after their sandboxes were reaped for idleness.
	{"idle", false, func(s *stage) {
		s.review(false)
		s.calmly(tolerating(keepingUp))
		time.Sleep(s.policy.ReapAfter + time.Minute)
		s.calmly(keepingUp)
	}},
	// The providers lose everything before anyone has noticed what was cut short.
	{"lost", true, func(s *stage) {
		s.loseSandboxes()
		s.review(true)
		time.Sleep(time.Minute)
		s.calmly(keepingUp)
	}},
}

// pairCase is two operations, of which the first meets a fault.
type pairCase struct {
	first, second operation
	fault         fault
	aftermath     aftermath
}

func (c pairCase) String() string {
	return fmt.Sprintf("%s,%s,%s,%s", c.first.name, c.second.name, c.fault, c.aftermath.name)
}

func (c pairCase) has(op operation) bool { return c.first.name == op.name || c.second.name == op.name }

func TestPairs(t *testing.T) {
	wanted, err := regexp.Compile(*pairs)
	if err != nil {
		t.Fatal(err)
	}
	cases := allPairs(t)
	total := len(cases)
	cases = slices.DeleteFunc(cases, func(c pairCase) bool { return !wanted.MatchString(c.String()) })
	// A run that is cut short has then still met every kind of case.
	rng := rand.New(rand.NewPCG(*sampleSeed, 0))
	rng.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	if *sampleSize > 0 && *sampleSize < len(cases) {
		rest := slices.DeleteFunc(slices.Clone(cases[*sampleSize:]), func(c pairCase) bool {
			return !neverLeftOut.MatchString(c.String())
		})
		cases = append(cases[:*sampleSize], rest...)
	}
	if len(cases) == 0 {
		t.Fatalf("no case matches %q; they have names such as fork,hold,crash@7,idle", *pairs)
	}
	for _, c := range cases {
		// The steps of many failures would bury their list.
		c.run(t, len(cases) == 1)
	}
	t.Logf("ran %d of %d cases", len(cases), total)
}

// allPairs finds each operation's fault points by running it once.
func allPairs(t *testing.T) (cases []pairCase) {
	for _, first := range slices.Concat(operations, poolOperations) {
		points := map[bool][]point{}
		for i, after := range aftermaths {
			if points[after.readsWhilePaused] == nil {
				points[after.readsWhilePaused] = pairCase{first: first, aftermath: after}.rehearse(t)
			}
			for j, second := range operations {
				for _, f := range faultsAt(points[after.readsWhilePaused], first, second) {
					// The harm of a race shows soon, so stalls take the aftermaths in turn.
					if f.kind != stall || (f.at+j)%len(aftermaths) == i {
						cases = append(cases, pairCase{first, second, f, after})
					}
				}
			}
		}
	}
	return cases
}

func (c pairCase) rehearse(t *testing.T) (points []point) {
	inBubble(t, "rehearse,"+c.first.name, 1, func(t *testing.T) {
		s := c.setStage(t)
		defer s.close()
		points = s.play(c.first, fault{}).points
		t.Logf("%d fault points", len(points))
	})
	return points
}

func (c pairCase) run(t *testing.T, showSteps bool) {
	inBubble(t, c.String(), 1, func(t *testing.T) {
		s := c.setStage(t)
		defer s.close()
		s.repeat, s.hideSteps = fmt.Sprintf("-run Pairs -pairs '^%s$'", c), !showSteps
		sprung := s.play(c.first, c.fault)
		if c.fault.kind == backedUp {
			s.calmly(serving(markWithin))
		}

		s.sched.note("then %s", c.second.name)
		sprung.releaseWithin(planPatience)
		others := s.busy.Load()
		c.second.begin(s, s.workers[1])
		s.runUntil(func() bool { return s.busy.Load() <= others })
		sprung.release()
		s.drain()

		s.sched.note("the aftermath: %s", c.aftermath.name)
		c.aftermath.play(s)
		s.useAll()
		s.checkGone()
	})
}

// stage is a world with one session, which has two checkpoints and a file that is in neither.
type stage struct {
	*world
	key         fleet.SessionKey
	checkpoints []fleet.CheckpointID
	// earlier are the backups that restores take in turn.
	earlier []backup
	// previewing spares a preview the faults. It changes nothing, so they would all have the same result.
	previewing  bool
	firstIsOver bool
}

func (c pairCase) setStage(t *testing.T) *stage {
	weather := climate{keepArchives: pairKeep, readsWhilePaused: c.aftermath.readsWhilePaused, focus: 1}
	if slices.ContainsFunc(poolOperations, c.has) {
		weather.warm = 1
	}
	w := newWorld(t, weather)
	s := &stage{world: w, key: w.newKey(), checkpoints: make([]fleet.CheckpointID, 2)}
	// Each step has a time of its own, as it would outside a simulation.
	step := func(do request) {
		time.Sleep(time.Second)
		s.calmly(do)
	}
	step(inTurn(starting, scanning, refilling, putting(s.key), writing(s.key), refilling))
	step(saving(s.key, &s.checkpoints[0]))
	for _, op := range []operation{c.first, c.second} {
		if op.name == restoreDatabase.name {
			s.earlier = append(s.earlier, s.backUp())
		}
	}
	step(writing(s.key))
	step(saving(s.key, &s.checkpoints[1]))
	step(writing(s.key))
	if c.has(restoreDatabase) {
		s.calmly(serving(markWithin))
	}
	time.Sleep(time.Second)
	return s
}

// startUp starts a server on another database. As the second operation it goes no further than it must
// before it serves, so that callers can come before its background work.
func (s *stage) startUp() {
	if s.firstIsOver {
		s.begin(s.workers[0], tolerating(starting))
	} else {
		s.begin(s.workers[0], tolerating(inTurn(starting, scanning, finishing)))
	}
}

func (s *stage) nextCheckpoint() fleet.CheckpointID {
	id := s.checkpoints[0]
	s.checkpoints = s.checkpoints[1:]
	return id
}

func (s *stage) nextBackup() backup {
	next := s.earlier[0]
	s.earlier = s.earlier[1:]
	return next
}

func (s *stage) carryingOut(draft preview) request {
	return carryingOut(func(ctx context.Context, r *replica) (fleet.Plan, error) {
		s.previewing = true
		defer func() { s.previewing = false }()
		return draft(ctx, r)
	})
}

// play runs the first operation until it has ended, or a fault holds it up.
func (s *stage) play(first operation, f fault) *trap {
	s.sched.note("%s, with the fault %s", first.name, f)
	sprung := &trap{fault: f, stage: s}
	first.begin(s, s.workers[0])
	s.sched.script = sprung.decide
	s.runUntil(func() bool { return s.busy.Load() == 0 || sprung.stalled })
	s.sched.script, s.firstIsOver = nil, true
	if s.workers[0].dead.Load() {
		s.workers[0] = s.newReplica(s.workers[0].name+"'", false)
	}
	time.Sleep(time.Second)
	return sprung
}

// tryAll has every session's backend make one call, which may fail.
func (s *stage) tryAll() {
	for _, key := range s.all {
		s.calmly(tolerating(orPutting(key, writing(key))))
	}
}

func (s *stage) saveAll() {
	for _, key := range s.all {
		s.calmly(tolerating(saving(key, new(fleet.CheckpointID))))
	}
}

// readFor lets time pass, in which the sessions were in use but changed nothing.
func (s *stage) readFor(d time.Duration) {
	s.sched.note("%s pass", d)
	time.Sleep(d)
	for _, key := range s.all {
		s.calmly(tolerating(resolving(key)))
	}
}

func (s *stage) loseSandboxes() {
	for _, remote := range s.ours() {
		s.befall(remote, sandbox.StateGone)
	}
	s.check()
}
