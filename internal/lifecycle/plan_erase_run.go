package lifecycle

import (
	"cmp"
	"context"
	"errors"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
)

// mentionsIn returns the names that an erasure has yet to remove.
func (p *Plans) mentionsIn(ctx context.Context, plan fleet.Plan) (fleet.Mentions, error) {
	mentions := fleet.Mentions{Tenants: plan.Tenants, Erased: map[fleet.SessionID][]fleet.Tenant{}}
	var names []string
	err := each(p.store.ItemsOf(ctx, plan.ID, ""), func(item fleet.PlanItem) {
		if item.LeftOut {
			mentions.Spared = append(mentions.Spared, item.Session)
			return
		}
		mentions.Erased[item.Session.ID] = append(mentions.Erased[item.Session.ID], item.Session.Tenant)
		if !plan.Erasure.KeepsNames {
			names = append(names, item.User)
		}
	})
	mentions.Redactor = fleet.NewRedactor(names)
	return mentions, err
}

// runErasure removes the names first, while its items still have them, so that a crash loses none.
func (r *planRun) runErasure(ctx context.Context, items []fleet.PlanItem) error {
	p := r.plans
	// From here on, a database from before is known to be old, however far the erasure gets.
	if err := p.guard.compare(ctx, ""); err != nil {
		return err
	}
	mentions, err := p.mentionsIn(ctx, r.plan)
	if err == nil {
		err = p.store.RedactMentions(ctx, mentions)
	}
	if err == nil {
		err = r.runItems(ctx, items)
	}
	if err != nil {
		return err
	}
	failure := cmp.Or(p.store.RedactPlansOfErased(ctx), p.store.Compact(ctx))
	_, err = p.commit(ctx, r.lease, fleet.SessionKey{}, fleet.Cause{Actor: r.plan.Latest().By, Reason: r.plan.Latest().Reason}, func(c *change) error {
		plan, err := c.tx.Plan(r.plan.ID)
		if failure != nil {
			plan.Erasure.Problem = failure.Error()
		} else {
			plan.Erasure.Problem, plan.Erasure.Compacted = "", c.now
			c.emitPlan(plan, fleet.EventErasureFinished, english.Plural(plan.Erasure.Erased.Sessions, "session", "")+", with "+plan.Erasure.Erased.String())
		}
		return cmp.Or(err, c.tx.PutPlan(plan))
	})
	return cmp.Or(err, failure)
}

func (r *planRun) erase(ctx context.Context, item fleet.PlanItem) error {
	return r.plans.erasures.erase(ctx, erasure{
		key: item.Session, cause: r.cause(item), via: r.lease, remember: true,
		begin: func(c *change) error { return r.beginErasing(c, item) },
		finish: func(c *change) {
			var held fleet.Holdings
			c.updateItem(c.cause, func(item *fleet.PlanItem) { held = item.Holdings })
			c.finishItem(fleet.ResultDone, "It had "+held.String()+".", "")
			c.emit(fleet.Event{Type: fleet.EventSessionErased, Detail: held.String()})
			plan, err := c.tx.Plan(item.Plan)
			plan.Erasure.Erased = plan.Erasure.Erased.Plus(held)
			c.check(cmp.Or(err, c.tx.PutPlan(plan)))
		},
	})
}

// beginErasing decides that the session is still the one that the preview showed.
func (r *planRun) beginErasing(c *change, previewed fleet.PlanItem) error {
	item, itemErr := c.tx.PlanItem(previewed.Plan, previewed.N)
	held, err := c.tx.Holdings(previewed.Session)
	if err := cmp.Or(itemErr, err); err != nil {
		return err
	}
	if err := c.itemMayBegin(); err != nil && (!item.Begun || errors.Is(err, errUnderReview)) {
		return err
	}
	switch decided := decideErasure(c.session, held, c.now); {
	case !decided.take:
		return skipped(decided.why)
	case item.Erased():
		return skipped(erasedSince)
	case !c.known:
		c.createSession(item.Sandbox.Provider)
	case r.plan.Erasure.OfUser && item.Class != fleet.ClassUnrecorded && !sameUser(c.session.User, item.User):
		return skipped("It belongs to another user now.")
	}
	// A second try finds less than there was.
	item.Begun, item.Holdings = true, cmp.Or(item.Holdings, held)
	return c.tx.PutPlanItem(item)
}
