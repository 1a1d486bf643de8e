package plans

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// Plans previews, applies, cancels and undoes changes to many sandboxes at once.
type Plans struct {
	db              *lifecycle.DB
	settings        *settings.Current
	jobs            *background.Runner
	checkpointStore lifecycle.CheckpointStore
	guard           *lifecycle.RollbackGuard
	imports         *lifecycle.Imports
	deployment      fleet.Deployment
	log             *slog.Logger
	now             func() time.Time

	checkpoints *lifecycle.Checkpoints
	tasks       *lifecycle.Tasks
	uses        *lifecycle.Uses
	scans       *lifecycle.Scans
	moves       *lifecycle.Moves
	erasures    *lifecycle.Erasures
}

// New returns the Plans of an engine.
func New(core *lifecycle.Core) *Plans {
	return &Plans{
		db:              core.DB,
		settings:        core.Settings,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		deployment:      core.Deployment,
		log:             core.Log,
		now:             core.Now,
		checkpoints:     core.Checkpoints,
		tasks:           core.Tasks,
		uses:            core.Uses,
		scans:           core.Scans,
		moves:           core.Moves,
		erasures:        core.Erasures,
	}
}

// Get returns a plan that the scope covers.
func (p *Plans) Get(ctx context.Context, scope fleet.Scope, id fleet.PlanID) (fleet.Plan, error) {
	if ident.Check("plan", string(id)) != nil {
		return fleet.Plan{}, fleet.PlanNotFound(id)
	}
	plan, err := p.db.Plan(ctx, id)
	outOfScope := err == nil && !scope.HasPlan(plan)
	if errors.Is(err, fleet.ErrNoRecord) || outOfScope {
		return fleet.Plan{}, fleet.PlanNotFound(id)
	}
	return plan, err
}

// update commits fn's changes to a plan, and returns the plan afterwards.
func (p *Plans) update(
	ctx context.Context,
	scope fleet.Scope,
	id fleet.PlanID,
	cause fleet.Cause,
	fn func(lifecycle.PlanRecord, *fleet.Plan) error,
) (fleet.Plan, error) {
	if _, err := p.Get(ctx, scope, id); err != nil {
		return fleet.Plan{}, err
	}
	var plan fleet.Plan
	err := p.db.RecordPlan(ctx, lifecycle.Lease{}, fleet.SessionKey{}, cause, func(rec lifecycle.PlanRecord) error {
		var err error
		if plan, err = rec.Plan(id); err != nil {
			return err
		}
		if err := fn(rec, &plan); err != nil {
			return err
		}
		rec.PutPlan(plan)
		plan, err = rec.Plan(id)
		return err
	})
	return plan, err
}

// emitPlan records an event about a plan. A tenant sees it only if the plan names no other tenant.
func emitPlan(rec lifecycle.PlanRecord, plan fleet.Plan, as fleet.EventType, detail string) {
	event := fleet.Event{Type: as, Plan: plan.ID, Detail: detail}
	if len(plan.Tenants) == 1 {
		event.Session.Tenant = plan.Tenants[0]
	}
	rec.Emit(event)
}
