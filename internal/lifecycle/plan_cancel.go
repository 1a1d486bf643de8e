package lifecycle

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const planCancelled = "The plan was cancelled."

// Cancel skips every item that has not begun. Those under way finish.
func (p *Plans) Cancel(ctx context.Context, scope fleet.Scope, id fleet.PlanID, cause fleet.Cause) (fleet.Plan, error) {
	if err := cause.Check(); err != nil {
		return fleet.Plan{}, err
	}
	plan, err := p.update(ctx, scope, id, cause, func(c *change, plan *fleet.Plan) error {
		switch plan.State {
		case fleet.PlanDone:
			if plan.Action == fleet.ActionErase {
				return errs.Errorf(errs.CodeConflict, "plan %s is done, and an erasure cannot be undone", id)
			}
			return errs.Errorf(errs.CodeConflict, "plan %s is done, and cannot be cancelled", id).WithRemedy("Undo it instead.")
		case fleet.PlanDraft, fleet.PlanRunning:
			if plan.Braked && plan.State == fleet.PlanDraft && cause.Actor.Name != fleet.ActorPolicy {
				c.quietBrake(c.now.Add(fleet.BrakeQuietFor))
			}
			if plan.State == fleet.PlanDraft {
				plan.Erasure.User = "" // Nothing will look for it now.
			}
			plan.State, plan.Finished = fleet.PlanCancelled, c.now
			c.check(c.tx.SetResults(id, fleet.ResultPending, fleet.ResultSkipped, planCancelled))
			c.emitPlan(*plan, fleet.EventPlanCancelled, "")
		}
		return nil
	})
	if err != nil {
		return fleet.Plan{}, err
	}
	if err := p.guard.writeMark(ctx); err != nil {
		return plan, notMarked("the cancel", err)
	}
	return plan, nil
}

// quietBrake keeps the brake from leaving a new draft until a time.
func (c *change) quietBrake(until time.Time) {
	in := c.installation()
	in.BrakeQuietUntil = until
	c.check(c.tx.PutInstallation(in))
}
