package lifecycle

import (
	"cmp"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// archive saves one of the session's sandboxes under its lock. If the sandbox has
// gone, it records the loss and returns no id.
func (l *sessionLock) archive(ref sandbox.Ref, why string, readBack bool) (fleet.CheckpointID, error) {
	archive, err := l.save(ref, fleet.CauseArchive, why, saveOptions{readBack: readBack})
	return archive.ID, err
}

func (l *sessionLock) save(
	ref sandbox.Ref,
	cause fleet.CheckpointCause,
	why string,
	opts saveOptions,
) (fleet.Checkpoint, error) {
	if ref.ID == l.session.LastSandbox {
		l.sessions.checkpoints.saveStepsBriefly(l.ctx, l.session.Key)
	}
	var sv save
	err := l.commit(func(c *change) error {
		row, _ := c.Sandbox(ref)
		sv = c.beginSave(row, cause, why)
		return nil
	})
	if err != nil {
		return fleet.Checkpoint{}, err
	}
	sv.saveOptions = opts
	failure := l.sessions.checkpoints.write(l.ctx, &sv)
	gone := errors.Is(failure, sandbox.ErrGone)
	err = l.commit(func(c *change) error {
		if failure == nil && !c.recordSave(sv) {
			failure = errPurgedMeanwhile
		}
		if failure != nil {
			c.abandonSave(sv.Checkpoint)
		}
		if row, _ := c.Sandbox(ref); gone {
			c.recordLoss(row, sandbox.StateGone)
		} else if failure != nil && sv.IsArchive() {
			c.Emit(fleet.Event{Type: fleet.EventArchiveFailed, Sandbox: ref, Detail: failure.Error()})
		}
		return nil
	})
	if gone {
		return fleet.Checkpoint{}, err
	}
	if failure != nil {
		return fleet.Checkpoint{}, cmp.Or(err, failure)
	}
	return sv.Checkpoint, err
}

// archiveDead saves what a dead sandbox left behind, so that the session comes back
// with it. Failing that, the sandbox stays, and the session goes on without.
func (l *sessionLock) archiveDead() error {
	if l.session.Loss != fleet.LossVanished {
		return nil
	}
	row, err := l.sessions.db.Sandbox(l.ctx, sandbox.Ref{Provider: l.session.Provider, ID: l.session.LastSandbox})
	if errors.Is(err, fleet.ErrNoRecord) {
		return nil
	}
	if err != nil || row.State != sandbox.StateDead || row.Removal.Phase == fleet.PhaseDeleting {
		return err
	}
	last, err := l.sessions.checkpoints.Ready(l.ctx, l.session.Key, l.session.RestoreFrom)
	alreadyArchived := err == nil && last.IsArchive() && !last.Created.Before(row.StateSince)
	if alreadyArchived {
		return nil
	}
	_, err = l.archive(row.Ref, "after it died", true)
	if fleet.Interrupted(err) {
		return err
	}
	return nil
}
