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

// lookAgain commits what remains, and drops the name that it looked for.
func (k erasureCheck) lookAgain(ctx context.Context) error {
	p := k.plans
	plan, err := p.db.Plan(ctx, k.plan.ID)
	if err != nil || !plan.Erasure.Looked.IsZero() {
		return err
	}
	unchecked, err := k.checkProviders(ctx, reachOf(plan).Scope())
	if err != nil {
		return err
	}
	items, err := p.allItems(ctx, plan.ID)
	if err != nil {
		return err
	}
	found, err := k.findRemaining(ctx, plan, items)
	if err != nil {
		return err
	}
	unchecked = append(unchecked, found.Warnings...)
	if plan.Erasure.OfUser && !plan.Erasure.KeepsNames && len(k.names.All()) == 0 {
		unchecked = append(unchecked, nameLost)
	}
	if err := k.listRemaining(ctx, len(items), found.items); err != nil {
		return err
	}
	if k.hasNames {
		if err := k.replaceMentions(ctx, slices.Concat(items, found.items)); err != nil {
			return err
		}
	}
	return k.editPlan(ctx, func(c lifecycle.PlanRecord, plan *fleet.Plan) {
		erasure := &plan.Erasure
		erasure.Looked = c.Now()
		erasure.User = ""
		erasure.Expected = nil
		erasure.Unchecked = append(erasure.Unchecked, unchecked...)
	})
}

// checkProviders scans them, and names those that did not answer.
func (k erasureCheck) checkProviders(ctx context.Context, scope fleet.Scope) (unchecked []string, _ error) {
	p := k.plans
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
func (k erasureCheck) findRemaining(ctx context.Context, plan fleet.Plan, items []fleet.PlanItem) (*draft, error) {
	p := k.plans
	v := &erasurePreview{p, p.newDraft(fleet.ActionErase, "", fleet.BySystem().Actor), map[fleet.SessionKey]bool{}}
	for _, item := range items {
		v.seen[item.Session] = item.Result != fleet.ResultDone
	}
	var sel fleet.Selection
	switch users := k.names.All(); {
	case plan.Erasure.Open && !plan.Erasure.OfUser:
	case plan.Erasure.Open && len(users) > 0:
		sel.User = users[0]
	default:
		sel.Sessions = []fleet.SessionKey{}
		for _, item := range k.previewed {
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
	err = errors.Join(v.addRecorded(ctx, picked), v.addUnrecorded(ctx, picked))
	if errs.CodeOf(err) == errs.CodeTooLarge {
		v.Warnings = append(v.Warnings, fmt.Sprintf("More sessions remain than the %d that are listed.", len(v.items)))
	} else if err != nil {
		return nil, err
	}
	for i := range v.items {
		v.items[i].Why = "It was made, or was found, after the preview. Erase again to remove it."
	}
	// The forks of an erased session now name its pseudonym, which its item has.
	for _, item := range items {
		if item.Result != fleet.ResultDone {
			continue
		}
		if err := v.addForksOf(ctx, item.Session); err != nil {
			return nil, err
		}
	}
	for i := range v.items {
		v.items[i].LeftOut, v.items[i].Result = true, fleet.ResultSkipped
	}
	return v.draft, nil
}

// listRemaining adds sessions to the plan as items that are left out, after the count that it has.
func (k erasureCheck) listRemaining(ctx context.Context, count int, remaining []fleet.PlanItem) error {
	for batch := range slices.Chunk(remaining, itemsAtOnce) {
		err := k.editPlan(ctx, func(c lifecycle.PlanRecord, plan *fleet.Plan) {
			for _, item := range batch {
				count++
				item.Plan = plan.ID
				item.N = count
				c.PutPlanItem(item)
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
func (k erasureCheck) replaceMentions(ctx context.Context, items []fleet.PlanItem) error {
	plan, err := k.plans.db.Plan(ctx, k.plan.ID)
	if err != nil {
		return err
	}
	cancelled := plan.State == fleet.PlanCancelled
	search := mentionSearch{plans: k.plans, plan: plan, items: items, names: k.names, replace: !cancelled}
	mentions, unchecked, err := search.run(ctx)
	if err != nil {
		return err
	}
	return k.editPlan(ctx, func(_ lifecycle.PlanRecord, plan *fleet.Plan) {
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
	err := r.plans.db.RecordPlan(ctx, r.lease, fleet.SessionKey{}, cause, func(c lifecycle.PlanRecord) error {
		plan, err := c.Plan(r.plan.ID)
		if err != nil {
			return err
		}
		edit(c, &plan)
		c.PutPlan(plan)
		return nil
	})
	return err
}
