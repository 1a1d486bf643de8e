package plans

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// reapDue makes a plan of all that is due, so that automatic cleanup has the
// same checks, record and undo as an admin's. It returns the sessions whose own
// sandbox it is reaping.
func (p *Policy) reapDue(
	ctx context.Context,
	answering map[sandbox.ProviderName]bool,
	started *background.Started,
) (map[fleet.SessionKey]bool, error) {
	if running, err := p.automaticPlan(ctx, fleet.PlanRunning); err != nil || running.ID != "" {
		return nil, err
	}
	d, err := p.draftDue(ctx, answering)
	if err != nil {
		return nil, err
	}
	all, err := p.db.FleetSize(ctx)
	if err != nil {
		return nil, err
	}
	waiting, err := p.automaticPlan(ctx, fleet.PlanDraft)
	if err != nil {
		return nil, err
	}
	in, err := p.db.Installation(ctx)
	if err != nil {
		return nil, err
	}
	d.Braked = p.settings.Policy().Brake.Trips(len(d.items), all)
	if d.Braked {
		// A draft that an admin may be reading is never swapped for another.
		if waiting.ID == "" && !p.now().Before(in.BrakeQuietUntil) {
			_, err = p.plans.saveDraft(ctx, d, fleet.ByPolicy(""), func(rec lifecycle.PlanRecord) error {
				detail := fmt.Sprintf("it would have deleted %d of %d sandboxes", len(d.items), all)
				emitPlan(rec, fleet.Plan{ID: d.ID}, fleet.EventPlanBraked, detail)
				return nil
			})
		}
		return nil, err
	}
	if !in.BrakeQuietUntil.IsZero() && allAnswer(answering) {
		endQuiet := func(rec lifecycle.PlanRecord) error {
			quietBrake(rec, time.Time{})
			return nil
		}
		err := p.db.RecordPlan(ctx, lifecycle.Lease{}, fleet.SessionKey{}, fleet.BySystem(), endQuiet)
		if err != nil {
			return nil, err
		}
	}
	if waiting.ID != "" && allAnswer(answering) {
		cause := fleet.ByPolicy("what is due is no longer an unusual share of the fleet")
		if _, err := p.plans.Cancel(ctx, fleet.AllTenants(), waiting.ID, cause); err != nil {
			return nil, err
		}
	}
	if len(d.items) == 0 {
		return nil, nil
	}
	_, err = p.plans.saveDraft(ctx, d, fleet.ByPolicy("automatic cleanup"), func(rec lifecycle.PlanRecord) error {
		d.Tally.Pending = len(d.items)
		err := applyPlan(rec, &d.Plan, true)
		rec.PutPlan(d.Plan)
		return err
	})
	if err != nil {
		return nil, err
	}
	started.Add(p.plans.Start(d.ID))
	reaping := map[fleet.SessionKey]bool{}
	for _, item := range d.items {
		reaping[item.Session] = reaping[item.Session] || item.Class == fleet.ClassBound
	}
	return reaping, nil
}

func allAnswer(answering map[sandbox.ProviderName]bool) bool {
	return !slices.Contains(slices.Collect(maps.Values(answering)), false)
}

// automaticPlan returns policy's plan in a state, or a zero plan.
func (p *Policy) automaticPlan(ctx context.Context, state fleet.PlanState) (fleet.Plan, error) {
	for plan, err := range p.db.PlansIn(ctx, state) {
		if err != nil || plan.Automatic {
			return plan, err
		}
	}
	return fleet.Plan{}, nil
}

func (p *Policy) draftDue(ctx context.Context, answering map[sandbox.ProviderName]bool) (*draft, error) {
	d := p.plans.newDraft(fleet.ActionReap, "all that policy finds due", fleet.Actor{Name: fleet.ActorPolicy})
	d.Automatic = true
	consider := func(row fleet.Sandbox, session fleet.Session) {
		mustWait := !answering[row.Ref.Provider] || row.Unfinished() || d.Created.Before(row.Problem.RetryAt)
		if mustWait || len(d.items) == fleet.MaxPlanItems {
			return
		}
		if decided := p.plans.decide(fleet.ActionReap, row, session, false, d.Created); decided.take {
			d.add(p.plans.itemFor(row, session), decided)
		}
	}
	unbound := []fleet.Class{fleet.ClassOrphan, fleet.ClassDuplicate}
	for _, class := range unbound {
		for row, err := range p.db.MatchingSandboxes(ctx, fleet.AllTenants(), fleet.SandboxFilter{Class: class}) {
			if err != nil {
				return nil, err
			}
			policy := p.settings.Policy()
			if !policy.For(row.Session.Tenant).AutoReap || d.Created.Before(policy.ReapableAt(row)) {
				continue
			}
			session, err := p.db.SessionIfAny(ctx, row.Session)
			if err != nil {
				return nil, err
			}
			consider(row, session)
		}
	}
	shortest := p.settings.Policy().Shortest(func(r fleet.Rules) time.Duration { return r.ReapAfter })
	if shortest == 0 {
		return d, nil
	}
	bound := []fleet.SessionState{fleet.SessionRunning, fleet.SessionPaused}
	for _, state := range bound {
		for session, err := range p.db.IdleSessions(ctx, state, d.Created.Add(-shortest)) {
			if err != nil {
				return nil, err
			}
			if !session.Idle(p.settings.Policy().For(session.Key.Tenant).ReapAfter, d.Created) {
				continue
			}
			row, err := p.db.Sandbox(ctx, session.Binding())
			if err != nil {
				return nil, err
			}
			if row.Class == fleet.ClassBound {
				consider(row, session)
			}
		}
	}
	return d, nil
}
