package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Task is one item of a running plan. A verb that takes one first checks that the item is still
// wanted, and records its success in the transaction that completes the change, so that a crash
// cannot part the two. It returns a [Skipped] if there was nothing to do.
type Task struct {
	Item  fleet.PlanItem
	Cause fleet.Cause
	// Lease is the plan's lease.
	Lease Lease
}

// Tasks carries out the items of plans.
type Tasks struct {
	db         *DB
	settings   *settings.Current
	guard      *RollbackGuard
	imports    *Imports
	deployment fleet.Deployment

	sessions *Sessions
	scans    *Scans
	removals *removals
}

// Remove deletes the item's sandbox, with or without an archive. In the transaction that commits
// the intent, decide says what the session is told of the loss, or refuses.
func (t *Tasks) Remove(
	ctx context.Context,
	task Task,
	archive bool,
	decide func(View, fleet.Sandbox) (fleet.Loss, error),
) error {
	ref := task.Item.Sandbox
	prov, err := t.settings.Provider(ref.Provider)
	if err != nil {
		return err
	}
	remote, err := prov.GetInBulk(ctx, ref.ID)
	if err != nil {
		return err
	}
	var row fleet.Sandbox
	gone := false
	_, err = t.db.commitUnder(ctx, task.Lease.held, task.Item.Session, task.Cause, func(c *change) error {
		var found bool
		row, found = c.Sandbox(ref)
		ownRemoval := row.Removal.Cause.Plan == task.Item.Plan
		check := c.ItemMayBegin
		if ownRemoval && row.Unfinished() {
			check = c.ItemPending
		}
		if err := check(); err != nil {
			return err
		}
		deleting := row.Removal.Phase == fleet.PhaseDeleting
		vanished := remote.State == sandbox.StateGone && !deleting
		gone = !found || row.State == sandbox.StateGone || vanished
		if gone {
			if found {
				c.recordLoss(row, sandbox.StateGone)
			}
			return nil
		}
		loss := row.Removal.Loss
		if !deleting && !ownRemoval {
			_, ours := t.deployment.Owner(remote.Labels)
			sessionChanged := t.scans.namedBy(prov, remote.Labels) != row.Session
			wasOurs := row.Class != fleet.ClassForeign
			if sessionChanged || ours != wasOurs {
				return Skipped("Its labels no longer name this session.")
			}
			var err error
			if loss, err = decide(c, row); err != nil {
				return err
			}
		}
		c.noteStateBeforeRemoval(row)
		c.beginRemoval(row, archive, loss)
		return nil
	})
	switch {
	case err != nil:
		return err
	case gone:
		return Skipped("It was already gone.")
	case !archive:
		return t.removals.finishDelete(ctx, row)
	}
	if err := t.FinishRemoval(ctx, ref); err != nil {
		return err
	}
	// This counts only if the removal gave the item no result of its own.
	return Skipped(takenOver)
}

// FinishRemoval carries a removal that has begun as far as it can go, and waits for that.
func (t *Tasks) FinishRemoval(ctx context.Context, ref sandbox.Ref) error {
	return t.removals.run(ctx, t.db.store.Lease, ref)
}

// CancelCreate frees a session that is still waiting for its sandbox, unless allow refuses.
func (t *Tasks) CancelCreate(ctx context.Context, task Task, allow func(View) error) error {
	_, err := t.db.commitUnder(ctx, task.Lease.held, task.Item.Session, task.Cause, func(c *change) error {
		if err := c.ItemMayBegin(); err != nil {
			return err
		}
		if err := allow(c); err != nil {
			return err
		}
		c.dropAttempt()
		c.endTransition()
		c.takeWorkspace()
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxCreateFailed,
			Sandbox: task.Item.Sandbox,
			Detail:  "the create was called off",
		})
		c.FinishItem(fleet.ResultDone, "", "")
		return nil
	})
	return err
}

// Restore gives the item's session a sandbox with the item's archive, unless allow refuses.
// It leaves that paused if the item's sandbox was.
func (t *Tasks) Restore(ctx context.Context, task Task, allow func(PlanRecord) error) error {
	item := task.Item
	if !item.Begun {
		if err := t.rebuild(ctx, task); err != nil {
			return err
		}
	}
	begin := func(c *change) error {
		if err := c.ItemMayBegin(); err != nil {
			return err
		}
		c.UpdateItem(c.cause, func(stored *fleet.PlanItem) { stored.Archive = item.Archive })
		return allow(c)
	}
	_, err := t.sessions.restore(ctx, item.Session, restoreRequest{checkpoint: item.Archive}, task.Cause, begin)
	if err == nil && item.State.Asleep() {
		// Should this fail, the background tries again.
		_ = t.sessions.withLockRetrying(ctx, item.Session, task.Cause, func(l *sessionLock) error {
			return l.pause(func(c *change) bool { return fleet.Reached(c.session.WakeUntil, c.now) })
		})
	}
	return skipIfEnded(err)
}
