package plans

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Apply starts a draft, or retries the failed items of a plan that is done.
// The plan runs in the background, and carries on after a restart.
func (p *Plans) Apply(
	ctx context.Context,
	scope fleet.Scope,
	id fleet.PlanID,
	archive bool,
	cause fleet.Cause,
) (fleet.Plan, error) {
	if err := cause.RequireReason(); err != nil {
		return fleet.Plan{}, err
	}
	plan, err := p.Get(ctx, scope, id)
	if err != nil {
		return fleet.Plan{}, err
	}
	if err := p.checkDestinationsOpen(ctx, plan); err != nil {
		return fleet.Plan{}, err
	}
	if plan.Action == fleet.ActionErase {
		archive = false
		cause.Reason, err = p.prepareErasure(ctx, plan, cause.Reason)
		if err != nil {
			return fleet.Plan{}, err
		}
	}
	plan, err = p.update(ctx, scope, id, cause, func(rec lifecycle.PlanRecord, plan *fleet.Plan) error {
		if plan.Action.NeedsTrust() && rec.Installation().Review.Open() {
			return fleet.ErrUnderReview
		}
		if plan.Action == fleet.ActionErase {
			restartErasure(plan, scope)
		}
		return applyPlan(rec, plan, archive)
	})
	if err == nil {
		p.Start(id)
	}
	return plan, err
}

func applyPlan(rec lifecycle.PlanRecord, plan *fleet.Plan, archive bool) error {
	n := plan.Tally.Pending
	switch {
	case plan.CanRetry():
		n = plan.Tally.Failed
		plan.Retries = append(plan.Retries, fleet.ApplyAttempt{
			At:      rec.Now(),
			By:      rec.Cause().Actor,
			Reason:  rec.Cause().Reason,
			Archive: archive,
			Items:   n,
		})
		rec.SetResults(plan.ID, fleet.ResultFailed, fleet.ResultPending, "")
	case plan.State != fleet.PlanDraft:
		return errs.Errorf(errs.CodeConflict, "plan %s is %s, and cannot be applied", plan.ID, plan.State).
			WithRemedy("Preview a new plan.")
	default:
		plan.Applied = rec.Now()
		plan.AppliedBy = rec.Cause().Actor
		plan.Reason = rec.Cause().Reason
		plan.Archive = archive
	}
	plan.State = fleet.PlanRunning
	plan.Finished = time.Time{}
	detail := fmt.Sprintf("%s %s", plan.Action, english.Plural(n, "sandbox", "sandboxes"))
	if plan.Action == fleet.ActionMove || plan.Action == fleet.ActionErase {
		detail = string(plan.Action) + " " + english.Plural(n, "session", "")
	} else if plan.Action.Deletes() && !archive {
		detail += ", keeping no archive"
	}
	emitPlan(rec, *plan, fleet.EventPlanApplied, detail)
	return nil
}
