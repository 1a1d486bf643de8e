package lifecycle

import (
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// stopNote is for the history of a sandbox that is on record as running, and is found stopped.
func stopNote(row fleet.Sandbox, remote sandbox.Remote) string {
	const note = "it was stopped at the provider, and can be resumed"
	if !remote.Stop.Since(row.StateSince) {
		return note
	}
	return note + ": " + remote.Stop.Reason
}

// recordStop is for a resume that finds a stop before any scan has. Afterwards the provider may no longer know why.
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
