package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// skipped is an item's reason for doing nothing.
type skipped string

func (s skipped) Error() string { return string(s) }

const (
	takenOver   = "Something else took over its removal."
	erasedSince = "It has been erased since the preview."
)

// errItemFinished means that the item already has its result.
var errItemFinished = errors.New("the item is no longer pending")

func (r *planRun) cause(item fleet.PlanItem) fleet.Cause {
	return fleet.Cause{Actor: r.plan.Latest().By, Reason: r.plan.Latest().Reason, Plan: item.Plan, Item: item.N}
}

// runItem acts on one item. Success is recorded by the transaction that
// completes the change, so that a crash cannot part the two. Whatever is still
// pending afterwards gets its result here.
func (r *planRun) runItem(ctx context.Context, item fleet.PlanItem) error {
	var failure error
	if r.plan.Action.NeedsTrust() && !item.Session.IsZero() && !item.Erased() {
		// A new database may not know of a hold.
		failure = r.plans.readFirst(ctx, item.Session)
	}
	switch {
	case failure != nil:
	case item.Erased():
		failure = skipped(erasedSince)
	case r.plan.Action == fleet.ActionMove:
		failure = r.move(ctx, item)
	case r.plan.Action == fleet.ActionErase:
		failure = r.erase(ctx, item)
	case r.plan.Action == fleet.ActionRecover && item.Sandbox.IsZero():
		failure = r.recoverStored(ctx, item)
	case r.plan.Action == fleet.ActionRecover:
		failure = r.recover(ctx, item)
	case r.plan.Action == fleet.ActionRestore:
		failure = r.restore(ctx, item)
	case item.Sandbox.IsZero():
		failure = r.stopCreate(ctx, item)
	default:
		failure = r.delete(ctx, item)
	}
	if failure == nil || errors.Is(failure, errUnderReview) {
		return failure
	}
	_, err := r.plans.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemPending(); errors.Is(err, errItemFinished) {
			plan, err := c.tx.Plan(item.Plan)
			return cmp.Or(err, unless(plan.State == r.plan.State, errPlanStopped))
		} else if err != nil {
			return err
		}
		if row, _ := c.sandbox(item.Sandbox); row.Unfinished() && row.Removal.Cause.Plan == item.Plan {
			return nil // Its removal is committed, and will give the result.
		}
		if stored, _ := c.tx.PlanItem(item.Plan, item.N); stored.Erased() {
			c.finishItem(fleet.ResultSkipped, erasedSince, "") // An event would bring its id back.
			return nil
		}
		if why, ok := errors.AsType[skipped](failure); ok {
			c.skipItem(item.Sandbox, string(why))
			return nil
		}
		c.finishItem(fleet.ResultFailed, failure.Error(), "")
		c.emit(fleet.Event{Type: fleet.EventPlanItemFailed, Sandbox: item.Sandbox, Detail: failure.Error()})
		return nil
	})
	return err
}

func (r *planRun) delete(ctx context.Context, item fleet.PlanItem) error {
	s, ref := r.plans, item.Sandbox
	prov, err := s.provider(ref.Provider)
	if err != nil {
		return err
	}
	remote, err := prov.getInBulk(ctx, ref.ID)
	if err != nil {
		return err
	}
	var row fleet.Sandbox
	gone := false
	_, err = s.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		var found bool
		if row, found = c.sandbox(ref); row.Removal.Cause.Plan != item.Plan || !row.Unfinished() {
			if err := c.itemMayBegin(); err != nil {
				return err
			}
		} else if err := c.itemPending(); err != nil {
			return err
		}
		if gone = !found || row.State == sandbox.StateGone || remote.State == sandbox.StateGone && row.Removal.Phase != fleet.PhaseDeleting; gone {
			if found {
				c.recordLoss(row, sandbox.StateGone)
			}
			return nil
		}
		loss, err := r.recheck(c, prov, item, row, remote)
		if err == nil {
			c.noteStateBeforeRemoval(row)
			c.beginRemoval(row, r.plan.Latest().Archive, loss)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case gone:
		return skipped("It was already gone.")
	case !r.plan.Latest().Archive:
		return s.removals.finishDelete(ctx, row)
	}
	if err := s.removals.run(ctx, s.store.Lease, ref); err != nil {
		return err
	}
	// This counts only if the removal gave the item no result of its own.
	return skipped(takenOver)
}

// recheck decides, in the transaction that begins its removal, that the sandbox is
// still what the preview showed.
func (r *planRun) recheck(c *change, prov *provider, item fleet.PlanItem, row fleet.Sandbox, remote sandbox.Remote) (fleet.Loss, error) {
	if row.Removal.Phase == fleet.PhaseDeleting || row.Removal.Cause.Plan == item.Plan {
		return row.Removal.Loss, nil
	}
	_, ours := r.plans.deployment.Owner(remote.Labels)
	switch {
	case r.plans.namedBy(prov, remote.Labels) != row.Session || ours == (row.Class == fleet.ClassForeign):
		return "", skipped("Its labels no longer name this session.")
	case row.Class == fleet.ClassBound && item.Class != fleet.ClassBound:
		return "", skipped("Its session has adopted it since the preview.")
	case row.Class != item.Class:
		return "", skipped(fmt.Sprintf("It was %s at the preview, and is %s now.", item.Class, row.Class))
	case r.plan.Action == fleet.ActionReap && row.Class == fleet.ClassBound && c.session.LastActive.After(item.LastActive):
		return "", skipped("Its session has been used since the preview.")
	}
	v := r.plans.decide(r.plan.Action, row, c.session, true, c.now)
	if !v.take {
		return "", skipped(v.why)
	}
	return v.loss, nil
}

func (r *planRun) stopCreate(ctx context.Context, item fleet.PlanItem) error {
	_, err := r.plans.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemMayBegin(); err != nil {
			return err
		}
		if v := decideStuckCreate(c.session, c.now); !v.take {
			return skipped(v.why)
		}
		c.dropAttempt()
		c.endTransition()
		c.session.Epoch++
		c.emit(fleet.Event{Type: fleet.EventSandboxCreateFailed, Sandbox: item.Sandbox, Detail: "the create was called off"})
		c.finishItem(fleet.ResultDone, "", "")
		return nil
	})
	return err
}

// rebuild brings back a session that only its sandbox's labels remember.
func (r *planRun) rebuild(ctx context.Context, item fleet.PlanItem) error {
	_, err := r.plans.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemMayBegin(); err != nil || c.known {
			return err
		}
		c.createSession(item.Sandbox.Provider)
		for _, row := range c.sandboxes() {
			c.takeLabels(row)
		}
		c.session.User, c.session.Title = cmp.Or(item.User, c.session.User), cmp.Or(item.Title, c.session.Title)
		c.session.Saving.DetailsAt = undated
		c.emit(fleet.Event{Type: fleet.EventSessionRebuilt, Sandbox: item.Sandbox, Detail: "from its sandbox's labels"})
		return nil
	})
	return err
}

// recover adopts the item's sandbox, unless the plan holds a better one for the
// same session. A paused sandbox stays paused.
func (r *planRun) recover(ctx context.Context, item fleet.PlanItem) error {
	// The sandbox has the files, so a store that is down stops this only if it may know better.
	if err := r.importStored(ctx, item); err != nil && r.plans.guard.doubt(ctx) != nil {
		return err
	}
	if err := r.rebuild(ctx, item); err != nil {
		return err
	}
	err := r.plans.sessions.withLockRetrying(ctx, item.Session, r.cause(item), func(l *sessionLock) error {
		if err := cmp.Or(l.finishChange(), l.archiveDead()); err != nil {
			return err
		}
		if !l.session.IsBound() {
			found, err := l.confirm(slices.Clone(r.shown[item.Session]))
			if err != nil {
				return err
			}
			if found, err = l.withoutUnfilled(found); err != nil {
				return err
			}
			if len(found) == 0 {
				return skipped("It is gone, is being removed, or was never filled with its session's files.")
			}
			if _, err := l.adopt(l.best(found), false); err != nil {
				return err
			}
		}
		if l.session.Binding() != item.Sandbox {
			return skipped(fmt.Sprintf("Its session has sandbox %s, so this one is a duplicate.", l.session.Sandbox))
		}
		return l.commit(func(c *change) error {
			c.finishItem(fleet.ResultDone, "", "")
			return nil
		})
	})
	return skipIfEnded(err)
}

func skipIfEnded(err error) error {
	if errs.CodeOf(err) == errs.CodeSessionEnded {
		return skipped("Its session has ended since the preview.")
	}
	return err
}
