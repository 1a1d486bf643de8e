package lifecycle

import (
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// stopNote returns the event detail for a sandbox that is on record as running, and is found stopped.
func stopNote(row fleet.Sandbox, remote sandbox.Remote) string {
	const note = "it was stopped at the provider, and can be resumed"
	if !remote.Stop.Since(row.StateSince) {
		return note
	}
	return note + ": " + remote.Stop.Reason
}

// recordStop records a stop that a resume has found before any scan did.
// After the resume, the provider may no longer know the reason.
func (l *sessionLock) recordStop(remote sandbox.Remote) error {
	if remote.State != sandbox.StateStopped || remote.Stop.Reason == "" {
		return nil
	}
	return l.commit(func(c *change) error {
		if row := c.bound(); row.State == sandbox.StateRunning {
			c.cause = byScan()
			c.recordRemote(row, remote)
		}
		return nil
	})
}
