package plans

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// draft is a plan that is being put together.
type draft struct {
	fleet.Plan
	items   []fleet.PlanItem
	tenants map[fleet.Tenant]bool
}

func (p *Plans) newDraft(action fleet.Action, summary string, actor fleet.Actor) *draft {
	return &draft{
		tenants: map[fleet.Tenant]bool{},
		Plan: fleet.Plan{
			ID:        ident.New[fleet.PlanID]("p-"),
			Action:    action,
			State:     fleet.PlanDraft,
			Summary:   summary,
			Created:   p.now(),
			CreatedBy: actor.Name,
			Archive:   true,
		},
	}
}

func (d *draft) involve(tenant fleet.Tenant) {
	if tenant != "" && !d.tenants[tenant] {
		d.tenants[tenant] = true
		d.Tenants = append(d.Tenants, tenant)
	}
}

func (d *draft) warn(warning string) {
	d.Warnings = append(d.Warnings, warning)
}

func (d *draft) add(item fleet.PlanItem, decided decision) {
	item.Plan = d.ID
	item.N = len(d.items) + 1
	item.Why = decided.why
	item.Result = fleet.ResultPending
	if !decided.take {
		item.LeftOut = true
		item.Result = fleet.ResultSkipped
	} else if d.Action.Deletes() {
		d.SavesPerHour += item.CostPerHour
	}
	d.involve(item.Session.Tenant)
	d.items = append(d.items, item)
}

func (p *Plans) itemFor(row fleet.Sandbox, session fleet.Session) fleet.PlanItem {
	item := fleet.PlanItem{
		Sandbox:    row.Ref,
		Session:    row.Session,
		Class:      row.Class,
		State:      row.State,
		User:       cmp.Or(session.User, row.User),
		Title:      cmp.Or(session.Title, row.Title),
		LastActive: session.LastActive,
	}
	if row.State == sandbox.StateRunning {
		item.CostPerHour = p.settings.Load().Price(row.Ref.Provider, session.Profile)
	}
	return item
}

// itemsAtOnce bounds the items that one transaction writes.
const itemsAtOnce = 1000

// saveDraft writes the items in batches, so that a large plan holds up no other
// write for long. Until the last, the plan stands as cancelled, so that a crash
// cannot leave half a draft to apply.
func (p *Plans) saveDraft(
	ctx context.Context,
	d *draft,
	cause fleet.Cause,
	also func(lifecycle.PlanRecord) error,
) (fleet.Plan, error) {
	slices.Sort(d.Tenants)
	partial := d.Plan
	partial.State = fleet.PlanCancelled
	partial.Braked = false
	partial.Finished = d.Created
	steps := []func(lifecycle.PlanRecord) error{func(rec lifecycle.PlanRecord) error {
		rec.PutPlan(partial)
		return nil
	}}
	for batch := range slices.Chunk(d.items, itemsAtOnce) {
		steps = append(steps, func(rec lifecycle.PlanRecord) error {
			for _, item := range batch {
				rec.PutPlanItem(item)
			}
			return nil
		})
	}
	steps = append(steps, func(rec lifecycle.PlanRecord) error {
		rec.PutPlan(d.Plan)
		return also(rec)
	})
	for _, step := range steps {
		if err := p.db.RecordPlan(ctx, lifecycle.Lease{}, fleet.SessionKey{}, cause, step); err != nil {
			return fleet.Plan{}, err
		}
	}
	return p.db.Plan(ctx, d.ID)
}
