package lifecycle

import (
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// deleteGrace keeps other replicas from repeating a delete that has just begun.
const deleteGrace = 2 * time.Second

// beginRemoval commits the intent to remove a sandbox. If it is the session's own,
// all work in it stops being acknowledged from here on, so the archive that
// follows holds every write that was.
func (c *change) beginRemoval(row fleet.Sandbox, archive bool, loss fleet.Loss) {
	c.takeOver(row.Removal)
	c.beginItem()
	if row.Removal.Phase == fleet.PhaseDeleting {
		row.Removal.Cause = c.cause
		c.put(row)
		return
	}
	row.Removal = fleet.Removal{Phase: fleet.PhaseArchiving, Cause: c.cause, Loss: loss}
	row.Problem.RetryAt = time.Time{}
	if row.Ref == c.session.Binding() {
		c.beginTransition(fleet.Removing)
		c.dropAttempt()
		c.takeWorkspace()
	}
	c.Emit(fleet.Event{Type: fleet.EventSandboxDeleting, Sandbox: row.Ref})
	if archive && !c.session.Purged {
		c.put(row)
	} else {
		c.beginDelete(row, "")
	}
}

// takeOver marks another plan's item as skipped, when this change continues its removal.
func (c *change) takeOver(old fleet.Removal) {
	if old.Phase == "" || old.Cause.Plan == c.cause.Plan {
		return
	}
	c.UpdateItem(old.Cause, func(item *fleet.PlanItem) {
		if item.Result == fleet.ResultPending {
			item.Result = fleet.ResultSkipped
			item.Begun = false
			item.Detail = takenOver
		}
	})
}

// beginDelete commits to deleting a sandbox, which cannot be cancelled. Its
// session is unbound at once, however long the provider takes to delete.
func (c *change) beginDelete(row fleet.Sandbox, archive fleet.CheckpointID) {
	row.Removal.Phase = fleet.PhaseDeleting
	row.Removal.Archive = archive
	row.Problem = fleet.Problem{RetryAt: c.now.Add(deleteGrace)}
	c.UpdateItem(row.Removal.Cause, func(item *fleet.PlanItem) { item.Archive = archive })
	loss := row.Removal.Loss
	bound := row.Ref == c.session.Binding()
	if bound {
		c.unbind(loss)
	}
	if loss == fleet.LossReclaimed && (bound || row.Class == fleet.ClassRecoverable) {
		c.explainLoss(loss)
		c.session.RestoreFrom = ""
	}
	c.put(row)
	if bound && c.session.Watched {
		c.followWatched()
	}
}

// discard deletes a new sandbox that never held anyone's work.
func (c *change) discard(row fleet.Sandbox, why string) {
	cause := fleet.BySystem()
	cause.Reason = why
	row.Removal = fleet.Removal{Cause: cause}
	c.Emit(fleet.Event{Type: fleet.EventSandboxDeleting, Sandbox: row.Ref, Detail: why})
	c.beginDelete(row, "")
}

// cancelRemoval ends a removal that is still archiving.
func (c *change) cancelRemoval(row fleet.Sandbox) {
	row.Removal = fleet.Removal{}
	if row.Ref == c.session.Binding() && c.session.Doing == fleet.Removing {
		c.endTransition()
	}
	c.put(row)
}

// removeUnasked begins to archive and delete a sandbox in the system's name, since the
// caller who came upon it did not ask for that.
func (c *change) removeUnasked(row fleet.Sandbox, loss fleet.Loss, reason string) {
	cause := fleet.BySystem()
	cause.Reason = reason
	c.because(cause, func() { c.beginRemoval(row, true, loss) })
}

// skipRemoval cancels a removal, and records in its plan why.
func (c *change) skipRemoval(row fleet.Sandbox, why string) {
	c.because(row.Removal.Cause, func() {
		c.cancelRemoval(row)
		c.SkipItem(row.Ref, why)
	})
}

// failArchive keeps the sandbox: no archive, no delete. A plan's removal is
// cancelled, so that the session works again. An ended session's is retried.
func (c *change) failArchive(row fleet.Sandbox, failure error) {
	if row.Problem.Message != failure.Error() || c.cause.Plan != "" {
		c.Emit(fleet.Event{Type: fleet.EventArchiveFailed, Sandbox: row.Ref, Detail: failure.Error()})
	}
	if c.cause.Plan == "" {
		row.Problem = background.NextProblem(row.Problem, failure, c.now, time.Second, 10*time.Minute)
		c.put(row)
		return
	}
	row.Problem = background.NextProblem(row.Problem, failure, c.now, 30*time.Second, 6*time.Hour)
	row.Problem.Automatic = c.cause.Actor.Name == fleet.ActorPolicy
	c.cancelRemoval(row)
	c.FinishItem(fleet.ResultFailed, "It was kept, because it could not be archived: "+failure.Error(), "")
}
