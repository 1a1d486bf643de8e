package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Work stops as soon as its sandbox is given up, and does not wait for the archive or
// the delete, which may fail for ever. A failure to stop it holds up neither of those.
// Each of their retries tries again.

// stopWork comes before an archive, and leaves the files readable. It reports whether
// it halted a sandbox that goes on running.
func (r *removals) stopWork(ctx context.Context, ref sandbox.Ref) (halted bool) {
	row, prov := r.stillWorking(ctx, ref)
	if prov == nil {
		return false
	}
	// Commands are killed by those who follow them, and so keep the last of their output.
	if r.db.awaitInterrupted(ctx, row.Session, ref.ID) != nil {
		return false
	}
	// If this archive fails, the session may resume the sandbox, which must not bring the work back.
	// Steps can be saved only while it runs, so the work must not go on beside that either.
	session, _ := r.db.SessionIfAny(ctx, row.Session)
	hasSteps := session.LastSandbox == ref.ID && session.Journaling().SetAside && !session.Purged
	if !prov.Caps.ReadsWhilePaused || row.Class == fleet.ClassBound || hasSteps {
		halted = prov.Halt(ctx, ref.ID)
	}
	if hasSteps {
		r.checkpoints.saveStepsBriefly(ctx, row.Session)
	}
	if !prov.Caps.ReadsWhilePaused {
		return halted
	}
	r.freeze(ctx, ref)
	return false
}

// freeze pauses a sandbox that has been given up and is still there.
func (r *removals) freeze(ctx context.Context, ref sandbox.Ref) {
	row, prov := r.stillWorking(ctx, ref)
	if prov == nil || prov.Pauser == nil {
		return
	}
	var remote sandbox.Remote
	err := prov.Pause(ctx, ref.ID)
	if err == nil {
		remote, err = prov.Get(ctx, ref.ID)
	}
	if err == nil && remote.State.Asleep() {
		_, err = r.db.commit(ctx, row.Session, fleet.BySystem(), func(c *change) error {
			c.recordFreeze(ref, remote)
			return nil
		})
	}
	if err != nil {
		r.log.Debug("a sandbox that was given up could not be paused", "sandbox", ref.String(), "error", err)
	}
}

// stopHeld stops the work of an ended session on hold, whose sandboxes must stay readable.
func (r *removals) stopHeld(ctx context.Context, key fleet.SessionKey) error {
	rows, err := r.db.SandboxesOf(ctx, key)
	for _, row := range rows {
		if _, done := r.halted.Load(row.Ref); !done && r.stopWork(ctx, row.Ref) {
			r.halted.Store(row.Ref, true)
		}
	}
	return err
}

// stillWorking returns a sandbox with its provider if it runs and has been given up, and else no provider.
// A reap for idleness stops nothing, since the session's next use calls it off. Another
// program's sandbox is never paused.
func (r *removals) stillWorking(ctx context.Context, ref sandbox.Ref) (fleet.Sandbox, *settings.Provider) {
	row, err := r.db.Sandbox(ctx, ref)
	if err != nil || row.State != sandbox.StateRunning || row.Class == fleet.ClassForeign {
		return row, nil
	}
	session, err := r.db.SessionIfAny(ctx, row.Session)
	archiving := row.Removal.Phase == fleet.PhaseArchiving && row.Removal.Loss != fleet.LossIdle
	givenUp := session.IsEnded() || archiving || row.Removal.Phase == fleet.PhaseDeleting
	if err != nil || session.Watched || !givenUp {
		return row, nil
	}
	return row, r.settings.Configured(ref.Provider)
}

func (c *change) recordFreeze(ref sandbox.Ref, remote sandbox.Remote) {
	row, _ := c.Sandbox(ref)
	if row.State != sandbox.StateRunning || c.notePause(remote) {
		return
	}
	row, _ = c.Sandbox(ref)
	c.putState(row, remote.State)
	c.Emit(fleet.Event{
		Type:    fleet.EventSandboxPaused,
		Sandbox: ref,
		Detail:  "so that nothing runs in it until it is deleted",
	})
}
