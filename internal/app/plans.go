package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Plans are the plans that touch only the caller's tenants. Any other plan is not found.
type Plans struct{ caller Caller }

// Plans returns the caller's plans.
func (c Caller) Plans() Plans { return Plans{c} }

// List lists plans, newest first.
func (p Plans) List(ctx context.Context, query db.PlanQuery) (db.Page[fleet.Plan], error) {
	c := p.caller
	return with(c, auth.See, func() (db.Page[fleet.Plan], error) { return c.app.db.Plans(ctx, c.Scope, query) })
}

// Get returns a plan without its items.
func (p Plans) Get(ctx context.Context, id fleet.PlanID) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.See, func() (fleet.Plan, error) { return c.app.engine.Plans.Get(ctx, c.Scope, id) })
}

// Items returns a page of a plan's items.
func (p Plans) Items(ctx context.Context, id fleet.PlanID, query db.ItemQuery) (db.Page[fleet.PlanItem], error) {
	c := p.caller
	return with(c, auth.See, func() (db.Page[fleet.PlanItem], error) {
		return c.app.db.PlanItems(ctx, c.Scope, id, query)
	})
}

// EachItem visits all of a plan's items in order, those left out too.
func (p Plans) EachItem(ctx context.Context, id fleet.PlanID, visit func(fleet.PlanItem)) error {
	if _, err := p.Get(ctx, id); err != nil {
		return err
	}
	for item, err := range p.caller.app.db.ItemsOf(ctx, id, "") {
		if err != nil {
			return err
		}
		visit(item)
	}
	return nil
}

// Actions returns what the caller can do to a plan now.
func (p Plans) Actions(ctx context.Context, plan fleet.Plan) (fleet.PlanActions, error) {
	if !p.caller.Can(auth.Repair) || !p.caller.Scope.HasPlan(plan) {
		return fleet.PlanActions{}, nil
	}
	return p.caller.app.engine.Plans.Actions(ctx, plan)
}

// Preview scans, and saves a draft.
func (p Plans) Preview(ctx context.Context, action fleet.Action, selection fleet.Selection) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.Repair, func() (fleet.Plan, error) {
		return c.app.engine.Plans.Preview(ctx, c.Scope, action, selection, c.Actor())
	})
}

// PreviewMove scans, and saves a draft that moves sessions.
func (p Plans) PreviewMove(ctx context.Context, opts fleet.MoveOptions, selection fleet.Selection) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.Repair, func() (fleet.Plan, error) {
		return c.app.engine.Plans.PreviewMove(ctx, c.Scope, opts, selection, c.Actor())
	})
}

// Apply starts a draft, or retries a finished plan's failed items.
func (p Plans) Apply(ctx context.Context, id fleet.PlanID, archive bool, reason string) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.Repair, func() (fleet.Plan, error) {
		return c.app.engine.Plans.Apply(ctx, c.Scope, id, archive, c.cause(reason))
	})
}

// Cancel skips every item that has not begun.
func (p Plans) Cancel(ctx context.Context, id fleet.PlanID, reason string) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.Repair, func() (fleet.Plan, error) {
		return c.app.engine.Plans.Cancel(ctx, c.Scope, id, c.cause(reason))
	})
}

// Undo saves a draft that restores what a plan deleted, or moves back what it moved.
func (p Plans) Undo(ctx context.Context, id fleet.PlanID) (fleet.Plan, error) {
	c := p.caller
	return with(c, auth.Repair, func() (fleet.Plan, error) {
		return c.app.engine.Plans.Undo(ctx, c.Scope, id, c.Actor())
	})
}

// Receipt describes an erasure that has been applied.
func (p Plans) Receipt(ctx context.Context, id fleet.PlanID) (string, error) {
	plan, err := p.Get(ctx, id)
	if err != nil {
		return "", err
	}
	if plan.Action != fleet.ActionErase || plan.Applied.IsZero() {
		return "", errs.Errorf(errs.CodeConflict,
			"plan %s has no receipt: only an erasure that has been applied has one", id)
	}
	var items []fleet.PlanItem
	err = p.EachItem(ctx, id, func(item fleet.PlanItem) { items = append(items, item) })
	return fleet.Receipt(p.caller.app.Deployment(), plan, items), err
}

// IsSpent reports whether a finished plan has nothing left that anyone could undo.
func (p Plans) IsSpent(ctx context.Context, plan fleet.Plan) (bool, error) {
	return with(p.caller, auth.See, func() (bool, error) {
		can, err := p.caller.app.engine.Plans.Actions(ctx, plan)
		return plan.CanUndo() && !can.Undo, err
	})
}
