package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Totals count this deployment's sandboxes at one time. Every page, chart and
// sample counts through [Totals.Add].
type Totals struct {
	Time time.Time
	// Running and Paused serve a session, and Leaked serve none.
	Running, Paused, Leaked int
}

// Add counts n sandboxes of a class and state. Foreign ones are not of the fleet.
func (t *Totals) Add(class Class, state sandbox.State, n int) {
	switch {
	case class == ClassForeign:
	case class.Leaked():
		t.Leaked += n
	case state == sandbox.StateRunning:
		t.Running += n
	default:
		t.Paused += n
	}
}

// All counts the whole fleet.
func (t Totals) All() int { return t.Running + t.Paused + t.Leaked }

// SessionSize is what a session takes of the server's own disk, in bytes.
type SessionSize struct {
	Session             SessionKey
	Workspace, Archives int64
}

// Largest are the sessions that take most of the data disk.
type Largest struct {
	Sessions []SessionSize
	// Partial means that not every sandbox was measured in time.
	Partial bool
}
