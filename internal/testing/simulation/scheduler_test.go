package simulation

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing/synctest"
	"time"
)

// fate is what the scheduler makes of a call.
type fate string

const (
	works fate = "works"
	fails fate = "fails"
	// misleads fails for the caller, yet takes effect: at once in the database,
	// and some time later at a provider.
	misleads fate = "misleads"
)

// call is a goroutine that waits to go on.
type call struct {
	name string
	// risk scales the chance of a fault. Zero means that the call always works.
	risk float64
	// ready, if set, says whether the call could go on now.
	ready func() bool
	// r is the replica that makes the call, if any.
	r         *replica
	point     point
	goroutine uint64
	since     int
	fate      chan fate
}

// scheduler lets one waiting call through at a time.
type scheduler struct {
	rng *rand.Rand
	// focus is the chance of staying with the work that has just run. A high one
	// leaves other work stalled for long, which is when races are lost.
	focus     float64
	faultRate float64
	// script, if set, decides each call's fate in place of chance. It may also keep the call waiting.
	script func(*call) (_ fate, goesOn bool)
	// arrived is signalled when a call begins to wait.
	arrived chan struct{}

	mu      sync.Mutex
	waiting []*call
	trace   []string
}

// wait blocks its caller until the scheduler picks it.
func (s *scheduler) wait(c call) fate {
	c.fate = make(chan fate)
	// The number is slow to get, and only histories with calls side by side need it.
	if s.focus < 1 {
		c.goroutine = goroutineNumber()
	}
	s.mu.Lock()
	c.since = len(s.trace)
	s.waiting = append(s.waiting, &c)
	s.mu.Unlock()
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	return <-c.fate
}

// step runs one call until everything waits again. It reports whether there was one.
func (s *scheduler) step() bool {
	// The order of arrival is the runtime's, so it must not decide anything.
	slices.SortStableFunc(s.waiting, func(a, b *call) int {
		return cmp.Or(cmp.Compare(b.since, a.since), cmp.Compare(a.name, b.name), cmp.Compare(a.goroutine, b.goroutine))
	})
	ready := slices.DeleteFunc(slices.Clone(s.waiting), func(c *call) bool { return c.ready != nil && !c.ready() })
	if len(ready) == 0 {
		return false
	}
	picked := ready[0]
	if s.rng.Float64() >= s.focus {
		picked = pick(s.rng, ready)
	}
	outcome := works
	if s.rng.Float64() < s.faultRate*picked.risk {
		outcome = pick(s.rng, []fate{fails, misleads})
	}
	if s.script != nil {
		var goesOn bool
		if outcome, goesOn = s.script(picked); !goesOn {
			return true
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(c *call) bool { return c == picked })
	s.note("  %s %s", picked.name, outcome)
	picked.fate <- outcome
	if picked.point == commitPoint {
		// The store tells earlier from later by dates, which a clock that stood still would make equal.
		time.Sleep(time.Millisecond)
	}
	synctest.Wait()
	return true
}

// idle lets time pass until a call begins to wait, but for no longer than d.
func (s *scheduler) idle(d time.Duration) {
	select {
	case <-s.arrived:
	case <-time.After(d):
	}
	synctest.Wait()
}

func (s *scheduler) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trace = append(s.trace, fmt.Sprintf(format, args...))
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// goroutineNumber tells apart calls that are alike in all else.
func goroutineNumber() uint64 {
	var header [32]byte
	fields := bytes.Fields(header[:runtime.Stack(header[:], false)])
	n, _ := strconv.ParseUint(string(fields[1]), 10, 64)
	return n
}
