package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// Plans previews, applies, cancels and undoes changes to many sandboxes at once.
type Plans struct {
	*core
	saves    *Saves
	tasks    *Tasks
	uses     *uses
	scans    *Scans
	moves    *moves
	erasures *erasures
}

// Get returns a plan that the scope covers.
func (p *Plans) Get(ctx context.Context, scope fleet.Scope, id fleet.PlanID) (fleet.Plan, error) {
	if ident.Check("plan", string(id)) != nil {
		return fleet.Plan{}, fleet.PlanNotFound(id)
	}
	plan, err := p.store.Plan(ctx, id)
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && !scope.HasPlan(plan) {
		return fleet.Plan{}, fleet.PlanNotFound(id)
	}
	return plan, err
}

// update commits fn's changes to a plan, and returns the plan afterwards.
func (p *Plans) update(ctx context.Context, scope fleet.Scope, id fleet.PlanID, cause fleet.Cause, fn func(PlanRecord, *fleet.Plan) error) (fleet.Plan, error) {
	if _, err := p.Get(ctx, scope, id); err != nil {
		return fleet.Plan{}, err
	}
	var plan fleet.Plan
	err := p.RecordPlan(ctx, Lease{}, fleet.SessionKey{}, cause, func(c PlanRecord) (err error) {
		if plan, err = c.Plan(id); err != nil {
			return err
		}
		if err := fn(c, &plan); err != nil {
			return err
		}
		c.PutPlan(plan)
		plan, err = c.Plan(id)
		return err
	})
	return plan, err
}

// emitPlan shows an event to a tenant only if the plan is all that tenant's.
func emitPlan(c PlanRecord, plan fleet.Plan, as fleet.EventType, detail string) {
	event := fleet.Event{Type: as, Plan: plan.ID, Detail: detail}
	if len(plan.Tenants) == 1 {
		event.Session.Tenant = plan.Tenants[0]
	}
	c.Emit(event)
}
