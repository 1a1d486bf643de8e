package plans

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// erasureCheck looks again for all that an erasure was to remove. What it finds goes into the receipt.
type erasureCheck struct {
	*planRun
	// previewed are the items as they were when this run began, with the keys and users of those pending.
	previewed []fleet.PlanItem
	names     fleet.Names
	// hasNames is false if a crash has lost the names of users whose sessions were already erased.
	hasNames bool
}

const nameLost = "Another erasure removed the user's name first, so this one could not look for it again."

var errLateSandbox = errors.New("a sandbox that arrived after its session was erased is still being deleted")

// lookAgain records what the erasure has left behind, and then drops the user's name from the plan.
func (c erasureCheck) lookAgain(ctx context.Context) error {
	p := c.plans
	plan, err := p.db.Plan(ctx, c.plan.ID)
	if err != nil || !plan.Erasure.Looked.IsZero() {
		return err
	}
	unchecked, err := c.checkProviders(ctx, reachOf(plan).Scope())
	if err != nil {
		return err
	}
	items, err := p.allItems(ctx, plan.ID)
	if err != nil {
		return err
	}
	found, err := c.findRemaining(ctx, plan, items)
	if err != nil {
		return err
	}
	unchecked = append(unchecked, found.Warnings...)
	if plan.Erasure.OfUser && !plan.Erasure.KeepsNames && len(c.names.All()) == 0 {
		unchecked = append(unchecked, nameLost)
	}
	if err := c.listRemaining(ctx, len(items), found.items); err != nil {
		return err
	}
	if c.hasNames {
		if err := c.replaceMentions(ctx, slices.Concat(items, found.items)); err != nil {
			return err
		}
	}
	return c.editPlan(ctx, func(rec lifecycle.PlanRecord, plan *fleet.Plan) {
		erasure := &plan.Erasure
		erasure.Looked = rec.Now()
		erasure.User = ""
		erasure.Expected = nil
		erasure.Unchecked = append(erasure.Unchecked, unchecked...)
	})
}

// checkProviders scans the providers, and returns a warning for each that did not answer.
// It also finishes the removal of sandboxes that arrived after their session was erased.
func (c erasureCheck) checkProviders(ctx context.Context, scope fleet.Scope) (unchecked []string, _ error) {
	p := c.plans
	warnings, err := p.scanForPreview(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, prov := range p.settings.Providers() {
		if warning := warnings[prov.Name]; warning != "" && prov.Limit.VisibleTo(scope) {
			unchecked = append(unchecked, warning)
		}
	}
	for row, err := range p.db.UnfinishedSandboxes(ctx) {
		if err != nil {
			return nil, err
		}
		if !row.Session.Erased() || !scope.Has(row.Session.Tenant) {
			continue
		}
		if err := p.tasks.FinishRemoval(ctx, row.Ref); err != nil {
			return nil, err
		}
		if row, err := p.db.Sandbox(ctx, row.Ref); err != nil || row.Unfinished() {
			return nil, errors.Join(errLateSandbox, err)
		}
	}
	return unchecked, p.erasures.AwaitCutOffForks(ctx, scope)
}

// findRemaining makes the preview again. It returns the sessions that the plan does not account for.
func (c erasureCheck) findRemaining(ctx context.Context, plan fleet.Plan, items []fleet.PlanItem) (*draft, error) {
	p := c.plans
	e := p.newErasurePreview(p.newDraft(fleet.ActionErase, "", fleet.BySystem().Actor))
	for _, item := range items {
		e.seen[item.Session] = item.Result != fleet.ResultDone
	}
	var sel fleet.Selection
	switch users := c.names.All(); {
	case plan.Erasure.Open && !plan.Erasure.OfUser:
	case plan.Erasure.Open && len(users) > 0:
		sel.User = users[0]
	default:
		sel.Sessions = []fleet.SessionKey{}
		for _, item := range c.previewed {
			sel.Sessions = append(sel.Sessions, item.Session)
		}
	}
	picked, err := p.newSelector(ctx, reachOf(plan).Scope(), sel)
	if err != nil {
		return nil, err
	}
	if tenants := picked.scope.Tenants; len(tenants) == 1 {
		picked.Tenant = tenants[0] // The store is then listed for that tenant alone.
	}
	err = errors.Join(e.addRecorded(ctx, picked), e.addUnrecorded(ctx, picked))
	if errs.CodeOf(err) == errs.CodeTooLarge {
		e.warn(fmt.Sprintf("More sessions remain than the %d that are listed.", len(e.items)))
	} else if err != nil {
		return nil, err
	}
	for i := range e.items {
		e.items[i].Why = "It was made, or was found, after the preview. Erase again to remove it."
	}
	// The forks of an erased session now name its pseudonym, which its item has.
	for _, item := range items {
		if item.Result != fleet.ResultDone {
			continue
		}
		if err := e.addForksOf(ctx, item.Session); err != nil {
			return nil, err
		}
	}
	for i := range e.items {
		e.items[i].LeftOut = true
		e.items[i].Result = fleet.ResultSkipped
	}
	return e.draft, nil
}

// listRemaining adds sessions to the plan as items that are left out. The plan has count items so far.
func (c erasureCheck) listRemaining(ctx context.Context, count int, remaining []fleet.PlanItem) error {
	for batch := range slices.Chunk(remaining, itemsAtOnce) {
		err := c.editPlan(ctx, func(rec lifecycle.PlanRecord, plan *fleet.Plan) {
			for _, item := range batch {
				count++
				item.Plan = plan.ID
				item.N = count
				rec.PutPlanItem(item)
				involve(plan, item.Session.Tenant)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// replaceMentions searches the text around the erased sessions, and commits what it did and what it left.
func (c erasureCheck) replaceMentions(ctx context.Context, items []fleet.PlanItem) error {
	plan, err := c.plans.db.Plan(ctx, c.plan.ID)
	if err != nil {
		return err
	}
	cancelled := plan.State == fleet.PlanCancelled
	search := mentionSearch{plans: c.plans, plan: plan, items: items, names: c.names, replace: !cancelled}
	mentions, unchecked, err := search.run(ctx)
	if err != nil {
		return err
	}
	return c.editPlan(ctx, func(_ lifecycle.PlanRecord, plan *fleet.Plan) {
		// What an earlier search replaced cannot be found again.
		all := plan.Erasure.Mentions.Replaced()
		for _, mention := range mentions {
			if cancelled && mention.Fate == fleet.FateReplaced {
				mention.Fate = fleet.FateCancelled
			}
			all.Add(mention)
			involve(plan, mention.Tenant)
		}
		plan.Erasure.Mentions = all
		plan.Erasure.Unchecked = unchecked
	})
}

// involve hides a plan from callers who lack a tenant that it now names. One with no tenants is hidden already.
func involve(plan *fleet.Plan, tenant fleet.Tenant) {
	if tenant != "" && len(plan.Tenants) > 0 && !slices.Contains(plan.Tenants, tenant) {
		plan.Tenants = append(slices.Clone(plan.Tenants), tenant)
		slices.Sort(plan.Tenants)
	}
}

func (r *planRun) editPlan(ctx context.Context, edit func(lifecycle.PlanRecord, *fleet.Plan)) error {
	cause := fleet.Cause{Actor: r.plan.Latest().By, Reason: r.plan.Latest().Reason}
	return r.plans.db.RecordPlan(ctx, r.lease, fleet.SessionKey{}, cause, func(rec lifecycle.PlanRecord) error {
		plan, err := rec.Plan(r.plan.ID)
		if err != nil {
			return err
		}
		edit(rec, &plan)
		rec.PutPlan(plan)
		return nil
	})
}
