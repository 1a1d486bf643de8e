package plans

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// transfersAtOnce bounds the archives and restores of one plan, which are
// limited by disks rather than by the provider's latency.
const transfersAtOnce = 4

// movesAtOnce bounds a plan's moves on one provider. Most only wait, for a turn to copy or for a command.
const movesAtOnce = 32

// Start carries out an applied plan in the background, unless another replica is doing so.
func (p *Plans) Start(id fleet.PlanID) <-chan error {
	name := "plan/" + string(id)
	return p.jobs.Start(name, func(ctx context.Context) error {
		return p.db.IfLeaseFree(ctx, name, func(ctx context.Context, lease lifecycle.Lease) error {
			return p.run(ctx, lease, id)
		})
	})
}

// planRun is a plan being carried out by the replica that holds its lease.
type planRun struct {
	plans *Plans
	lease lifecycle.Lease
	plan  fleet.Plan
	// shown holds a recover plan's sandboxes: only those may be adopted.
	shown map[fleet.SessionKey][]sandbox.Ref
	// copies bounds the moves that are filling a sandbox.
	copies *semaphore.Weighted
}

func (p *Plans) run(ctx context.Context, lease lifecycle.Lease, id fleet.PlanID) error {
	plan, err := p.db.Plan(ctx, id)
	if err != nil || plan.Applied.IsZero() || plan.State == fleet.PlanDone {
		return err
	}
	// Without the archive storage no deletion is safe, but a recovery still is.
	review, err := p.guard.Review(ctx)
	unchecked := err != nil && plan.Action.NeedsTrust()
	if unchecked || review.Holds(plan) {
		return err
	}
	r := &planRun{
		plans:  p,
		lease:  lease,
		plan:   plan,
		shown:  map[fleet.SessionKey][]sandbox.Ref{},
		copies: semaphore.NewWeighted(transfersAtOnce),
	}
	var items []fleet.PlanItem
	for item, err := range p.db.ItemsOf(ctx, id, fleet.ResultPending) {
		if err != nil {
			return err
		}
		items = append(items, item)
		if plan.Action == fleet.ActionRecover {
			r.shown[item.Session] = append(r.shown[item.Session], item.Sandbox)
		}
	}
	carryOut := r.runItems
	if plan.Action == fleet.ActionErase {
		carryOut = r.runErasure
	}
	if err := carryOut(ctx, items); err != nil {
		return err
	}
	return r.finish(ctx)
}

// finish marks the plan as done, unless it was cancelled or has items pending.
func (r *planRun) finish(ctx context.Context) error {
	cause := fleet.Cause{Actor: r.plan.Latest().By}
	return r.plans.db.RecordPlan(ctx, r.lease, fleet.SessionKey{}, cause, func(rec lifecycle.PlanRecord) error {
		plan, err := rec.Plan(r.plan.ID)
		if err != nil || plan.State != fleet.PlanRunning || plan.Tally.Pending > 0 {
			return err
		}
		plan.State = fleet.PlanDone
		plan.Finished = rec.Now()
		detail := fmt.Sprintf("%d done, %d skipped, %d failed", plan.Tally.Done, plan.Tally.Skipped, plan.Tally.Failed)
		emitPlan(rec, plan, fleet.EventPlanFinished, detail)
		rec.PutPlan(plan)
		return nil
	})
}

// errPlanStopped ends a run whose plan was cancelled. Items under way finish.
var errPlanStopped = errors.New("the plan is no longer running")

// runItems gives each provider its own workers, so that a slow one holds up no other.
func (r *planRun) runItems(ctx context.Context, items []fleet.PlanItem) error {
	byProvider := map[sandbox.ProviderName][][]fleet.PlanItem{}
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
	if errors.Is(err, errPlanStopped) {
		return nil
	}
	return err
}

// chains groups the items that must run in order. A session's own sandbox goes
// after its duplicates, which would otherwise turn recoverable and be skipped.
func chains(items []fleet.PlanItem) [][]fleet.PlanItem {
	var all [][]fleet.PlanItem
	bound := map[fleet.SessionKey]int{}
	for _, item := range items {
		if item.Class == fleet.ClassBound {
			bound[item.Session] = len(all)
			all = append(all, []fleet.PlanItem{item})
		}
	}
	for _, item := range items {
		switch i, shares := bound[item.Session]; {
		case item.Class == fleet.ClassBound:
		case shares:
			all[i] = slices.Insert(all[i], 0, item)
		default:
			all = append(all, []fleet.PlanItem{item})
		}
	}
	return all
}

func (r *planRun) workers(name sandbox.ProviderName) int {
	if r.plan.Action == fleet.ActionMove {
		return movesAtOnce
	}
	prov := r.plans.settings.Configured(name)
	archives := r.plan.Action.Deletes() && r.plan.Latest().Archive
	if prov == nil || r.plan.Action == fleet.ActionRestore || archives {
		return transfersAtOnce
	}
	// Twice the provider's limit keeps it busy while other items commit.
	return 2 * prov.Caps.Concurrency
}
