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

// restartErasure resets an erasure each time it is applied. The caller may have fewer tenants than its author.
func restartErasure(plan *fleet.Plan, caller fleet.Scope) {
	plan.Erasure.Reach = reachOf(*plan).Within(caller)
	plan.Erasure.Looked = time.Time{}
	plan.Erasure.Scrubbed = time.Time{}
	plan.Erasure.Unchecked = nil
}

// runErasure erases the sessions, looks again for what remains, and scrubs the database.
func (r *planRun) runErasure(ctx context.Context, pending []fleet.PlanItem) error {
	p := r.plans
	// After this, a backup from before the erasure is recognised as old, however far the erasure gets.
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
	err = r.editPlan(ctx, func(rec lifecycle.PlanRecord, plan *fleet.Plan) {
		if failure != nil {
			plan.Erasure.Problem = failure.Error()
			return
		}
		plan.Erasure.Problem = ""
		plan.Erasure.Scrubbed = rec.Now()
		detail := english.Plural(plan.Erasure.Erased.Sessions, "session", "") + ", with " + plan.Erasure.Erased.String()
		if remains := plan.ErasureRemains(); remains != "" {
			detail += "; it is incomplete, and its receipt lists " + remains
		}
		emitPlan(rec, *plan, fleet.EventErasureFinished, detail)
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
	userIsNamed := r.plan.Erasure.OfUser && len(names.All()) > 0
	check.hasNames = r.plan.Tally.Done == 0 || userIsNamed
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
		Begin:    func(rec lifecycle.PlanRecord) error { return r.beginErasing(rec, item) },
		Finish: func(rec lifecycle.PlanRecord) {
			var held fleet.Holdings
			rec.UpdateItem(rec.Cause(), func(item *fleet.PlanItem) { held = item.Holdings })
			rec.FinishItem(fleet.ResultDone, "It had "+held.String()+".", "")
			rec.Emit(fleet.Event{Type: fleet.EventSessionErased, Detail: held.String()})
			if plan, err := rec.Plan(item.Plan); err == nil {
				plan.Erasure.Erased = plan.Erasure.Erased.Plus(held)
				rec.PutPlan(plan)
			}
		},
	})
}

// beginErasing decides that the session is still the one that the preview showed.
func (r *planRun) beginErasing(rec lifecycle.PlanRecord, previewed fleet.PlanItem) error {
	item, err := rec.PlanItem(previewed.Plan, previewed.N)
	if err != nil {
		return err
	}
	held := rec.Holdings()
	if err := rec.ItemMayBegin(); err != nil && (!item.Begun || errors.Is(err, fleet.ErrUnderReview)) {
		return err
	}
	decided := decideErasure(rec.Session(), held, rec.Now())
	ofRecordedUser := r.plan.Erasure.OfUser && item.Class != fleet.ClassUnrecorded
	switch {
	case !decided.take:
		return lifecycle.Skipped(decided.why)
	case item.Erased():
		return lifecycle.Skipped(erasedSince)
	case rec.Session().Created.IsZero():
	case ofRecordedUser && !fleet.SameUser(rec.Session().User, item.User):
		return lifecycle.Skipped("It belongs to another user now.")
	}
	// The first try's holdings are kept, because a second try finds less than there was.
	item.Begun = true
	item.Holdings = cmp.Or(item.Holdings, held)
	rec.PutPlanItem(item)
	return nil
}
