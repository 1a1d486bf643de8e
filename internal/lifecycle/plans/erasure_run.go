package plans

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// prepareErasure returns the reason for applying an erasure, without the names that it removes.
func (p *Plans) prepareErasure(ctx context.Context, plan fleet.Plan, reason string) (string, error) {
	items, err := p.allItems(ctx, plan.ID)
	if err != nil {
		return "", err
	}
	names, err := p.namesOf(ctx, plan, items)
	reason, _ = names.Redact(reason)
	return reason, err
}

// restartErasure is part of each application. Whoever applies a plan may have fewer tenants than its author.
func restartErasure(plan *fleet.Plan, caller fleet.Scope) {
	plan.Erasure.Reach = reachOf(*plan).Within(caller)
	plan.Erasure.Looked = time.Time{}
	plan.Erasure.Scrubbed = time.Time{}
	plan.Erasure.Unchecked = nil
}

// runErasure erases the sessions, looks again for what remains, and scrubs the database.
func (r *planRun) runErasure(ctx context.Context, pending []fleet.PlanItem) error {
	p := r.plans
	// From here on, a database from before is known to be old, however far the erasure gets.
	if err := p.guard.Compare(ctx, ""); err != nil {
		return err
	}
	check, err := r.beginErasure(ctx)
	if err != nil {
		return err
	}
	if err := r.runItems(ctx, pending); err != nil {
		return err
	}
	failure := p.db.RedactPlansOfErased(ctx)
	if failure == nil {
		failure = check.lookAgain(ctx)
	}
	if failure == nil {
		failure = p.db.Scrub(ctx)
	}
	err = r.editPlan(ctx, func(c lifecycle.PlanRecord, plan *fleet.Plan) {
		if failure != nil {
			plan.Erasure.Problem = failure.Error()
			return
		}
		plan.Erasure.Problem = ""
		plan.Erasure.Scrubbed = c.Now()
		detail := english.Plural(plan.Erasure.Erased.Sessions, "session", "") + ", with " + plan.Erasure.Erased.String()
		if remains := plan.ErasureRemains(); remains != "" {
			detail += "; it is incomplete, and its receipt lists " + remains
		}
		emitPlan(c, *plan, fleet.EventErasureFinished, detail)
	})
	return cmp.Or(err, failure)
}

// beginErasure does all that needs the items' keys and users, which they lose as they are done.
func (r *planRun) beginErasure(ctx context.Context) (erasureCheck, error) {
	p := r.plans
	items, err := p.allItems(ctx, r.plan.ID)
	if err != nil {
		return erasureCheck{}, err
	}
	names, err := p.namesOf(ctx, r.plan, items)
	if err != nil {
		return erasureCheck{}, err
	}
	check := erasureCheck{planRun: r, previewed: items, names: names}
	check.hasNames = r.plan.Tally.Done == 0 || r.plan.Erasure.OfUser && len(names.All()) > 0
	if !r.plan.Erasure.Looked.IsZero() {
		return check, nil
	}
	ids := fleet.ErasedIDs{}
	for _, item := range items {
		if item.Result == fleet.ResultPending {
			ids[item.Session.ID] = append(ids[item.Session.ID], item.Session.Tenant)
		}
	}
	if err := p.db.RedactExports(ctx, ids, reachOf(r.plan)); err != nil {
		return check, err
	}
	// The plan does not keep these names, so a crash would lose them.
	if check.hasNames && r.plan.Erasure.User == "" {
		err = check.replaceMentions(ctx, items)
	}
	return check, err
}

func (r *planRun) erase(ctx context.Context, item fleet.PlanItem) error {
	return r.plans.erasures.Erase(ctx, lifecycle.Erasure{
		Key:      item.Session,
		Cause:    r.cause(item),
		Lease:    r.lease,
		Provider: item.Sandbox.Provider,
		Remember: true,
		Begin:    func(c lifecycle.PlanRecord) error { return r.beginErasing(c, item) },
		Finish: func(c lifecycle.PlanRecord) {
			var held fleet.Holdings
			c.UpdateItem(c.Cause(), func(item *fleet.PlanItem) { held = item.Holdings })
			c.FinishItem(fleet.ResultDone, "It had "+held.String()+".", "")
			c.Emit(fleet.Event{Type: fleet.EventSessionErased, Detail: held.String()})
			if plan, err := c.Plan(item.Plan); err == nil {
				plan.Erasure.Erased = plan.Erasure.Erased.Plus(held)
				c.PutPlan(plan)
			}
		},
	})
}

// beginErasing decides that the session is still the one that the preview showed.
func (r *planRun) beginErasing(c lifecycle.PlanRecord, previewed fleet.PlanItem) error {
	item, err := c.PlanItem(previewed.Plan, previewed.N)
	if err != nil {
		return err
	}
	held := c.Holdings()
	if err := c.ItemMayBegin(); err != nil && (!item.Begun || errors.Is(err, fleet.ErrUnderReview)) {
		return err
	}
	switch decided := decideErasure(c.Session(), held, c.Now()); {
	case !decided.take:
		return lifecycle.Skipped(decided.why)
	case item.Erased():
		return lifecycle.Skipped(erasedSince)
	case c.Session().Created.IsZero():
	case r.plan.Erasure.OfUser && item.Class != fleet.ClassUnrecorded && !fleet.SameUser(c.Session().User, item.User):
		return lifecycle.Skipped("It belongs to another user now.")
	}
	// A second try finds less than there was.
	item.Begun = true
	item.Holdings = cmp.Or(item.Holdings, held)
	c.PutPlanItem(item)
	return nil
}
