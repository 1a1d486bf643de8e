package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"github.com/sandboard/sandboard/internal/fleet"
)

var (
	histories = flag.Uint64("histories", quickSet, "how many histories to simulate")
	first     = flag.Uint64("first", 1, "the seed of the first history")
)

const (
	quickSet = 100
	// movesPerHistory is how many things are begun before the faults stop.
	movesPerHistory = 60
	// One history in restoreEvery restores an earlier database.
	restoreEvery = 5
)

func TestSimulation(t *testing.T) {
	steps, seen := 0, map[fleet.EventType]int{}
	for seed := *first; seed < *first+*histories; seed++ {
		steps += len(simulate(t, seed, seen))
	}
	t.Logf("%d histories, %d steps, with these events: %v", *histories, steps, seen)
	for _, kind := range hardPaths {
		if seen[kind] == 0 && *histories >= quickSet {
			t.Errorf("no history reached %s, so the invariants prove less than they seem to", kind)
		}
	}
}

var hardPaths = []fleet.EventType{
	fleet.EventSandboxRecovered, fleet.EventSandboxReplaced, fleet.EventSandboxRestored, fleet.EventSandboxVanished,
	fleet.EventSandboxCreateFailed, fleet.EventSandboxDeleteFailed, fleet.EventArchiveFailed, fleet.EventRestoreFailed,
	fleet.EventPlanItemSkipped, fleet.EventPlanCancelled, fleet.EventSandboxRolledBack, fleet.EventReviewOpened,
	fleet.EventCheckpointSaved, fleet.EventCheckpointFailed, fleet.EventCheckpointsThinned, fleet.EventCheckpointsDeleted,
	fleet.EventRewound, fleet.EventRewindFailed, fleet.EventSessionForked, fleet.EventSessionMoved, fleet.EventSessionMoveFailed,
}

func TestSeedRepeatsItsHistory(t *testing.T) {
	seen := map[fleet.EventType]int{}
	for seed := *first; seed < *first+max(1, *histories/50); seed++ {
		once, again := simulate(t, seed, seen), simulate(t, seed, seen)
		for i := range min(len(once), len(again)) {
			if once[i] != again[i] {
				t.Fatalf("seed %d parts at step %d: %q, then %q", seed, i, once[max(0, i-3):i+1], again[i])
			}
		}
		if !slices.Equal(once, again) {
			t.Fatalf("seed %d took %d steps, then %d", seed, len(once), len(again))
		}
	}
}

// simulate runs one history, counts its events in seen, and returns its steps.
func simulate(t *testing.T, seed uint64, seen map[fleet.EventType]int) (trace []string) {
	inBubble(t, fmt.Sprint("seed=", seed), seed, func(t *testing.T) {
		w := newWorld(t, randomClimate(seed))
		defer w.close()
		w.seen, w.repeat = seen, fmt.Sprintf("-run Simulation -first=%d -histories=1", seed)
		w.populate()
		if seed%restoreEvery == 0 {
			w.goBackInTime()
		} else {
			w.storm(movesPerHistory)
			w.calm()
		}
		trace = w.sched.trace
	})
	return trace
}

// inBubble runs a subtest in simulated time, so that the same seed gives the same steps.
func inBubble(t *testing.T, name string, seed uint64, test func(*testing.T)) {
	// On one processor, goroutines are numbered in the order in which they start.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	t.Run(name, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		synctest.Test(t, test)
	})
}
