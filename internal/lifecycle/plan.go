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
	removals *removals
	sessions *Sessions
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
func (p *Plans) update(ctx context.Context, scope fleet.Scope, id fleet.PlanID, cause fleet.Cause, fn func(*change, *fleet.Plan) error) (fleet.Plan, error) {
	if _, err := p.Get(ctx, scope, id); err != nil {
		return fleet.Plan{}, err
	}
	var plan fleet.Plan
	_, err := p.commit(ctx, p.store, fleet.SessionKey{}, cause, func(c *change) (err error) {
		if plan, err = c.tx.Plan(id); err != nil {
			return err
		}
		if err := fn(c, &plan); err != nil {
			return err
		}
		c.check(c.tx.PutPlan(plan))
		plan, err = c.tx.Plan(id)
		return err
	})
	return plan, err
}

// emitPlan shows an event to a tenant only if the plan is all that tenant's.
func (c *change) emitPlan(plan fleet.Plan, as fleet.EventType, detail string) {
	event := fleet.Event{Type: as, Plan: plan.ID, Detail: detail}
	if len(plan.Tenants) == 1 {
		event.Session.Tenant = plan.Tenants[0]
	}
	c.emit(event)
}
