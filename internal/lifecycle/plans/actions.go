package plans

import (
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

// WouldTake reports whether a plan that names a session would act on any of its
// sandboxes, by the same decision as the preview makes.
func (p *Plans) WouldTake(action fleet.Action, session fleet.Session, sandboxes []fleet.Sandbox) bool {
	now := p.now()
	if action == fleet.ActionReclaim && decideStuckCreate(session, now).take {
		return true
	}
	return slices.ContainsFunc(sandboxes, func(row fleet.Sandbox) bool {
		return p.decide(action, row, session, true, now).take
	})
}

// Actions returns what can be done to a plan now.
func (p *Plans) Actions(ctx context.Context, plan fleet.Plan) (fleet.PlanActions, error) {
	draftWithWork := plan.State == fleet.PlanDraft && plan.HasWork()
	can := fleet.PlanActions{
		Apply:  draftWithWork || plan.CanRetry(),
		Cancel: plan.State == fleet.PlanDraft || plan.State == fleet.PlanRunning,
	}
	if !plan.CanUndo() {
		return can, nil
	}
	if plan.Action == fleet.ActionMove {
		for item, err := range p.db.ItemsOf(ctx, plan.ID, fleet.ResultDone) {
			if can.Undo = !item.Restored && !item.Session.Erased(); err != nil || can.Undo {
				return can, err
			}
		}
		return can, nil
	}
	for item, err := range p.deletions(ctx, plan.ID) {
		archiving := item.Begun && plan.Latest().Archive
		can.Undo = !item.Restored && (item.Archive != "" || archiving)
		if err != nil || can.Undo {
			return can, err
		}
	}
	return can, nil
}
