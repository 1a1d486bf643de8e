package plans

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Cancel skips every item that has not begun. Those under way finish.
func (p *Plans) Cancel(ctx context.Context, scope fleet.Scope, id fleet.PlanID, cause fleet.Cause) (fleet.Plan, error) {
	if err := cause.Check(); err != nil {
		return fleet.Plan{}, err
	}
	plan, err := p.update(ctx, scope, id, cause, func(rec lifecycle.PlanRecord, plan *fleet.Plan) error {
		switch plan.State {
		case fleet.PlanDone:
			if plan.Action == fleet.ActionErase {
				return errs.Errorf(errs.CodeConflict, "plan %s is done, and an erasure cannot be undone", id)
			}
			return errs.Errorf(errs.CodeConflict, "plan %s is done, and cannot be cancelled", id).
				WithRemedy("Undo it instead.")
		case fleet.PlanDraft, fleet.PlanRunning:
			if plan.Braked && plan.State == fleet.PlanDraft && cause.Actor.Name != fleet.ActorPolicy {
				quietBrake(rec, rec.Now().Add(fleet.BrakeQuietFor))
			}
			if plan.State == fleet.PlanDraft {
				plan.Erasure.User = "" // Nothing will look for it now.
			}
			plan.State = fleet.PlanCancelled
			plan.Finished = rec.Now()
			rec.SetResults(id, fleet.ResultPending, fleet.ResultSkipped, lifecycle.PlanCancelled)
			emitPlan(rec, *plan, fleet.EventPlanCancelled, "")
		}
		return nil
	})
	if err != nil {
		return fleet.Plan{}, err
	}
	if err := p.guard.WriteMark(ctx); err != nil {
		return plan, lifecycle.NotMarked("the cancel", err)
	}
	return plan, nil
}

// quietBrake keeps the brake from leaving a new draft until a time.
func quietBrake(rec lifecycle.PlanRecord, until time.Time) {
	in := rec.Installation()
	in.BrakeQuietUntil = until
	rec.PutInstallation(in)
}
