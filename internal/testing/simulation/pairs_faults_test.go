package simulation

import (
	"fmt"
	"time"
)

// This file holds the faults that the first of a pair can meet.

// point is what kind of step a call is, to the faults.
type point int

const (
	// noPoint is a step at which a fault would be the same as at another.
	noPoint point = iota
	// commitPoint is a transaction.
	commitPoint
	// effectPoint is a request that changes something at a provider or in the store.
	effectPoint
	// replyPoint is the reply to any call to a provider, or to a write to the store.
	replyPoint
)

type faultKind string

const (
	// crash kills the process before a step, and so also after the one before.
	crash faultKind = "crash"
	// lostReply lets a step take effect, and tells the engine that it failed.
	lostReply faultKind = "lostreply"
	// stall holds a step back until the second operation has ended, or has waited for long.
	stall faultKind = "stall"
	// backedUp is no fault, but takes the backup that the second operation restores.
	backedUp faultKind = "backup"
)

// fault happens at one of the points of an operation, which count from 1. The zero fault never happens.
type fault struct {
	kind faultKind
	at   int
}

func (f fault) String() string {
	if f.at == 0 {
		return "none"
	}
	return fmt.Sprintf("%s@%d", f.kind, f.at)
}

func faultsAt(points []point, first, second operation) []fault {
	// Every server stops for these, which ends a stall as a crash does.
	stopsAll := second.name == restoreDatabase.name || second.name == loseDatabase.name
	faults := []fault{{}}
	for i, p := range points {
		add := func(kind faultKind) { faults = append(faults, fault{kind, i + 1}) }
		if p != effectPoint {
			add(lostReply)
		}
		if p == replyPoint {
			continue
		}
		add(crash)
		if !stopsAll {
			add(stall)
		}
		if p == commitPoint && second.name == restoreDatabase.name && first.name != loseDatabase.name {
			add(backedUp)
		}
	}
	return faults
}

// trap counts the points of an operation, and springs its fault at one of them.
type trap struct {
	fault
	stage  *stage
	points []point
	// stalled means that a step is held back. It goes on once released, or at the deadline if there is one.
	stalled, released bool
	deadline          time.Time
}

// decide is the scheduler's script.
func (t *trap) decide(c *call) (_ fate, goesOn bool) {
	if c.point == noPoint || c.r.dead.Load() || t.stage.previewing {
		return works, true
	}
	t.points = append(t.points, c.point)
	if len(t.points) != t.at {
		return works, true
	}
	switch t.kind {
	case crash:
		t.stage.sched.note("%s crashes", c.r.name)
		c.r.crash()
		return fails, true
	case lostReply:
		return misleads, true
	case stall:
		t.stage.sched.note("  %s stalls", c.name)
		t.stalled = true
		c.ready = func() bool { return !t.holdsBack() || t.stage.stormOver }
		return "", false
	case backedUp:
		t.stage.earlier[0] = t.stage.backUp()
	}
	return works, true
}

func (t *trap) holdsBack() bool {
	return t.stalled && !t.released && (t.deadline.IsZero() || time.Now().Before(t.deadline))
}

func (t *trap) releaseWithin(d time.Duration) { t.deadline = time.Now().Add(d) }

func (t *trap) release() { t.released = true }
