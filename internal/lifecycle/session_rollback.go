package lifecycle

import (
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const whyRolledBack = "an archive is newer than its files"

var errRolledBack = errors.New("the provider took the sandbox back to an earlier pause")

// notePause takes in the provider's word that the session's sandbox is paused.
// A pause that fails on E2B destroys the machine, and leaves the snapshot of the
// pause before. So a sandbox that has run, and shows the same pause again, has lost
// that run. notePause reports whether the session gave it up for a newer archive.
func (c *change) notePause(remote sandbox.Remote) (unbound bool) {
	s := &c.session
	if remote.PausedAt.IsZero() || remote.ID != s.Sandbox || s.Watched {
		return false
	}
	if !remote.PausedAt.Equal(s.Snapshot.At) {
		s.Snapshot = fleet.Snapshot{At: remote.PausedAt, Archive: s.RestoreFrom}
		return false
	}
	if s.SandboxState != sandbox.StateRunning {
		return false
	}
	row := c.bound()
	c.Emit(fleet.Event{
		Type:    fleet.EventSandboxRolledBack,
		Sandbox: row.Ref,
		Detail:  "to its pause of " + phrase.Time(remote.PausedAt),
	})
	if s.RestoreFrom == "" || s.RestoreFrom == s.Snapshot.Archive {
		// No archive is newer, so the snapshot is the best that is left.
		s.PendingOutcome = fleet.Restored
		s.RestoredFrom = remote.PausedAt
		c.replaceFiles()
		c.takeWorkspace()
		c.putState(row, remote.State)
		return false
	}
	c.unbind(fleet.LossRolledBack)
	row.State = remote.State
	row.StateSince = c.now
	c.removeUnasked(row, fleet.LossRolledBack, whyRolledBack)
	return true
}

// findPaused is notePause for a pause that the database may not know of. Left on
// record as running, the sandbox would pass for rolled back at the next look.
func (c *change) findPaused(remote sandbox.Remote) (unbound bool) {
	unbound = c.notePause(remote)
	if !unbound && remote.ID == c.session.Sandbox && c.session.SandboxState == sandbox.StateRunning {
		c.recordRemote(c.bound(), sandbox.Remote{State: remote.State})
	}
	return unbound
}
