package plans

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

const erasedSince = "It has been erased since the preview."

func (r *planRun) cause(item fleet.PlanItem) fleet.Cause {
	return fleet.Cause{Actor: r.plan.Latest().By, Reason: r.plan.Latest().Reason, Plan: item.Plan, Item: item.N}
}

func (r *planRun) task(item fleet.PlanItem) lifecycle.Task {
	return lifecycle.Task{Item: item, Cause: r.cause(item), Lease: r.lease}
}

// runItem acts on one item. Success is recorded by the transaction that
// completes the change, so that a crash cannot part the two. Whatever is still
// pending afterwards gets its result here.
func (r *planRun) runItem(ctx context.Context, item fleet.PlanItem) error {
	var failure error
	if r.plan.Action.NeedsTrust() && !item.Session.IsZero() && !item.Erased() {
		// A new database may not know of a hold.
		failure = r.plans.imports.ReadFirst(ctx, item.Session)
	}
	switch {
	case failure != nil:
	case item.Erased():
		failure = lifecycle.Skipped(erasedSince)
	case r.plan.Action == fleet.ActionMove:
		failure = r.plans.moves.Move(ctx, r.task(item), r.plan, r.copies)
	case r.plan.Action == fleet.ActionErase:
		failure = r.erase(ctx, item)
	case r.plan.Action == fleet.ActionRecover && item.Sandbox.IsZero():
		failure = r.plans.tasks.RecoverStored(ctx, r.task(item))
	case r.plan.Action == fleet.ActionRecover:
		failure = r.plans.tasks.Recover(ctx, r.task(item), r.shown[item.Session])
	case r.plan.Action == fleet.ActionRestore:
		failure = r.restore(ctx, item)
	case item.Sandbox.IsZero():
		failure = r.cancelCreate(ctx, item)
	default:
		failure = r.delete(ctx, item)
	}
	if failure == nil || errors.Is(failure, fleet.ErrUnderReview) {
		return failure
	}
	return r.recordFailure(ctx, item, failure)
}

// recordFailure marks an item as skipped or failed, unless it has a result already or is about to get one.
func (r *planRun) recordFailure(ctx context.Context, item fleet.PlanItem, failure error) error {
	return r.plans.db.RecordPlan(ctx, r.lease, item.Session, r.cause(item), func(rec lifecycle.PlanRecord) error {
		err := rec.ItemPending()
		if errors.Is(err, lifecycle.ErrItemFinished) {
			plan, err := rec.Plan(item.Plan)
			if err == nil && plan.State != r.plan.State {
				return errPlanStopped
			}
			return err
		}
		if err != nil {
			return err
		}
		if row, _ := rec.Sandbox(item.Sandbox); row.Unfinished() && row.Removal.Cause.Plan == item.Plan {
			return nil // Its removal is committed, and will give the result.
		}
		if stored, _ := rec.PlanItem(item.Plan, item.N); stored.Erased() {
			rec.FinishItem(fleet.ResultSkipped, erasedSince, "") // An event would bring its id back.
			return nil
		}
		if why, ok := errors.AsType[lifecycle.Skipped](failure); ok {
			rec.SkipItem(item.Sandbox, string(why))
			return nil
		}
		rec.FinishItem(fleet.ResultFailed, failure.Error(), "")
		rec.Emit(fleet.Event{Type: fleet.EventPlanItemFailed, Sandbox: item.Sandbox, Detail: failure.Error()})
		return nil
	})
}

func (r *planRun) delete(ctx context.Context, item fleet.PlanItem) error {
	recheck := func(now lifecycle.View, row fleet.Sandbox) (fleet.Loss, error) { return r.recheck(now, item, row) }
	return r.plans.tasks.Remove(ctx, r.task(item), r.plan.Latest().Archive, recheck)
}

// recheck decides, in the transaction that begins its removal, that the sandbox is
// still what the preview showed.
func (r *planRun) recheck(now lifecycle.View, item fleet.PlanItem, row fleet.Sandbox) (fleet.Loss, error) {
	bound := row.Class == fleet.ClassBound
	switch {
	case bound && item.Class != fleet.ClassBound:
		return "", lifecycle.Skipped("Its session has adopted it since the preview.")
	case row.Class != item.Class:
		return "", lifecycle.Skipped(fmt.Sprintf("It was %s at the preview, and is %s now.", item.Class, row.Class))
	case bound && r.plan.Action == fleet.ActionReap && now.Session().LastActive.After(item.LastActive):
		return "", lifecycle.Skipped("Its session has been used since the preview.")
	}
	decided := r.plans.decide(r.plan.Action, row, now.Session(), true, now.Now())
	if !decided.take {
		return "", lifecycle.Skipped(decided.why)
	}
	return decided.loss, nil
}

func (r *planRun) cancelCreate(ctx context.Context, item fleet.PlanItem) error {
	return r.plans.tasks.CancelCreate(ctx, r.task(item), func(now lifecycle.View) error {
		if decided := decideStuckCreate(now.Session(), now.Now()); !decided.take {
			return lifecycle.Skipped(decided.why)
		}
		return nil
	})
}
