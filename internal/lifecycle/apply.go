package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"
)

// transfersAtOnce bounds the archives and restores of one plan, which are
// limited by disks rather than by the provider's latency.
const transfersAtOnce = 4

// Plan returns a plan that the scope covers.
func (s *Service) Plan(ctx context.Context, scope Scope, id PlanID) (Plan, error) {
	if CheckID("plan", string(id)) != nil {
		return Plan{}, PlanNotFound(id)
	}
	plan, err := s.store.Plan(ctx, id)
	if errors.Is(err, ErrNoRecord) || err == nil && !scope.HasPlan(plan) {
		return Plan{}, PlanNotFound(id)
	}
	return plan, err
}

// changePlan commits fn's changes to a plan, and returns the plan afterwards.
func (s *Service) changePlan(ctx context.Context, scope Scope, id PlanID, cause Cause, fn func(*change, *Plan) error) (Plan, error) {
	if _, err := s.Plan(ctx, scope, id); err != nil {
		return Plan{}, err
	}
	var plan Plan
	_, err := s.commit(ctx, s.store, SessionKey{}, cause, func(c *change) (err error) {
		if plan, err = c.tx.Plan(id); err != nil {
			return err
		}
		if err := fn(c, &plan); err != nil {
			return err
		}
		c.note(c.tx.PutPlan(plan))
		plan, err = c.tx.Plan(id)
		return err
	})
	return plan, err
}

// emitPlan shows an event to a tenant only if the plan is all that tenant's.
func (c *change) emitPlan(plan Plan, as EventType, detail string) {
	event := Event{Type: as, Plan: plan.ID, Detail: detail}
	if len(plan.Tenants) == 1 {
		event.Session.Tenant = plan.Tenants[0]
	}
	c.emit(event)
}

// ApplyPlan starts a draft, or retries the failed items of a plan that is done.
// The plan runs in the background, and carries on after a restart.
func (s *Service) ApplyPlan(ctx context.Context, scope Scope, id PlanID, archive bool, cause Cause) (Plan, error) {
	if err := cause.requireReason(); err != nil {
		return Plan{}, err
	}
	plan, err := s.changePlan(ctx, scope, id, cause, func(c *change, plan *Plan) error {
		return c.apply(plan, archive)
	})
	if err == nil {
		s.startPlan(id)
	}
	return plan, err
}

func (c *change) apply(plan *Plan, archive bool) error {
	n := plan.Tally.Pending
	switch {
	case plan.CanRetry():
		n = plan.Tally.Failed
		c.note(c.tx.SetResults(plan.ID, ResultFailed, ResultPending, ""))
	case plan.State != PlanDraft:
		return Errorf(CodeConflict, "plan %s is %s, and cannot be applied", plan.ID, plan.State).WithRemedy("Preview a new plan.")
	}
	plan.State, plan.Applied, plan.Finished = PlanRunning, c.now, time.Time{}
	plan.AppliedBy, plan.Reason, plan.Archive = c.cause.Actor, c.cause.Reason, archive
	detail := fmt.Sprintf("%s %s", plan.Action, english.Plural(n, "sandbox", "sandboxes"))
	if plan.Action.Deletes() && !archive {
		detail += ", keeping no archive"
	}
	c.emitPlan(*plan, EventPlanApplied, detail)
	if undone, err := c.tx.Plan(plan.Undoes); plan.Undoes != "" && err == nil {
		undone.UndoneBy = plan.ID
		c.note(c.tx.PutPlan(undone))
	}
	return nil
}

// CancelPlan skips every item that has not begun. Those under way finish.
func (s *Service) CancelPlan(ctx context.Context, scope Scope, id PlanID, cause Cause) (Plan, error) {
	if err := cause.check(); err != nil {
		return Plan{}, err
	}
	return s.changePlan(ctx, scope, id, cause, func(c *change, plan *Plan) error {
		switch plan.State {
		case PlanDone:
			return Errorf(CodeConflict, "plan %s is done, and cannot be cancelled", id).WithRemedy("Undo it instead.")
		case PlanDraft, PlanRunning:
			plan.State, plan.Finished = PlanCancelled, c.now
			c.note(c.tx.SetResults(id, ResultPending, ResultSkipped, "The plan was cancelled."))
			c.emitPlan(*plan, EventPlanCancelled, "")
		}
		return nil
	})
}

func (s *Service) startPlan(id PlanID) <-chan error {
	name := "plan/" + string(id)
	return s.startJob(name, func(ctx context.Context) error {
		return holding(ctx, s.store.TryLease, name, func(ctx context.Context, lease Lease) error {
			return s.runPlan(ctx, lease, id)
		})
	})
}

// run is a plan being carried out by the replica that holds its lease.
type run struct {
	s     *Service
	lease Lease
	plan  Plan
	// shown holds a recover plan's sandboxes: only those may be adopted.
	shown map[SessionKey][]SandboxRef
}

func (s *Service) runPlan(ctx context.Context, lease Lease, id PlanID) error {
	plan, err := s.store.Plan(ctx, id)
	if err != nil || plan.State != PlanRunning {
		return err
	}
	r := &run{s: s, lease: lease, plan: plan, shown: map[SessionKey][]SandboxRef{}}
	var items []PlanItem
	for item, err := range s.store.ItemsOf(ctx, id, ResultPending) {
		if err != nil {
			return err
		}
		items = append(items, item)
		if plan.Action == ActionRecover {
			r.shown[item.Session] = append(r.shown[item.Session], item.Sandbox)
		}
	}
	if err := r.runItems(ctx, items); err != nil {
		return err
	}
	_, err = s.commit(ctx, lease, SessionKey{}, Cause{Actor: plan.AppliedBy}, func(c *change) error {
		plan, err := c.tx.Plan(id)
		if err != nil || plan.State != PlanRunning || plan.Tally.Pending > 0 {
			return err
		}
		plan.State, plan.Finished = PlanDone, c.now
		c.emitPlan(plan, EventPlanFinished, fmt.Sprintf("%d done, %d skipped, %d failed", plan.Tally.Done, plan.Tally.Skipped, plan.Tally.Failed))
		return c.tx.PutPlan(plan)
	})
	return err
}

// errPlanStopped ends a run whose plan was cancelled.
var errPlanStopped = errors.New("the plan is no longer running")

// runItems gives each provider its own workers, so that a slow one holds up no other.
func (r *run) runItems(ctx context.Context, items []PlanItem) error {
	byProvider := map[ProviderName][][]PlanItem{}
	for _, chain := range chains(items) {
		name := chain[0].Sandbox.Provider
		byProvider[name] = append(byProvider[name], chain)
	}
	var providers errgroup.Group
	for name, chains := range byProvider {
		providers.Go(func() error {
			// The group's context only stops the feed: items under way finish.
			workers, feeding := errgroup.WithContext(ctx)
			workers.SetLimit(r.workers(name))
			for _, chain := range chains {
				if feeding.Err() != nil {
					break
				}
				workers.Go(func() error {
					for _, item := range chain {
						if err := r.runItem(ctx, item); err != nil {
							return err
						}
					}
					return nil
				})
			}
			return workers.Wait()
		})
	}
	err := providers.Wait()
	return unless(errors.Is(err, errPlanStopped), err)
}

// chains groups the items that must run in order. A session's own sandbox goes
// after its duplicates, which would otherwise turn recoverable and be skipped.
func chains(items []PlanItem) [][]PlanItem {
	var all [][]PlanItem
	bound := map[SessionKey]int{}
	for _, item := range items {
		if item.Class == ClassBound {
			bound[item.Session] = len(all)
			all = append(all, []PlanItem{item})
		}
	}
	for _, item := range items {
		switch i, shares := bound[item.Session]; {
		case item.Class == ClassBound:
		case shares:
			all[i] = slices.Insert(all[i], 0, item)
		default:
			all = append(all, []PlanItem{item})
		}
	}
	return all
}

func (r *run) workers(name ProviderName) int {
	b := r.s.configured(name)
	if b == nil || r.plan.Action == ActionRestore || r.plan.Action.Deletes() && r.plan.Archive {
		return transfersAtOnce
	}
	// Twice the provider's limit keeps it busy while other items commit.
	return 2 * b.caps.Concurrency
}
