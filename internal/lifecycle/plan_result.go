package lifecycle

import (
	"cmp"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// updateItem changes the plan item behind a cause, if there is one.
func (c *change) updateItem(cause fleet.Cause, update func(*fleet.PlanItem)) {
	if cause.Plan == "" {
		return
	}
	item, err := c.tx.PlanItem(cause.Plan, cause.Item)
	if errors.Is(err, fleet.ErrNoRecord) {
		return // A delete can be retried for longer than its plan is kept.
	}
	c.check(err)
	update(&item)
	c.check(c.tx.PutPlanItem(item))
}

// finishItem records the result of the plan item that caused the change, if one did.
func (c *change) finishItem(result fleet.Result, detail string, archive fleet.CheckpointID) {
	c.updateItem(c.cause, func(item *fleet.PlanItem) {
		item.Result, item.Begun, item.Detail, item.Archive = result, false, detail, cmp.Or(archive, item.Archive)
	})
}

// beginItem puts the change's item out of a cancel's reach.
func (c *change) beginItem() {
	c.updateItem(c.cause, func(item *fleet.PlanItem) { item.Begun = true })
}

// markRestored credits a restore to the deletion that saved its archive.
func (c *change) markRestored(archive fleet.CheckpointID) {
	plans, err := c.tx.MarkRestored(archive)
	c.check(err)
	for _, id := range plans {
		c.markUndone(id)
	}
}

// markUndone points a plan to the one behind the change, if there are both.
func (c *change) markUndone(id fleet.PlanID) {
	if plan, err := c.tx.Plan(id); err == nil && c.cause.Plan != "" {
		plan.UndoneBy = c.cause.Plan
		c.check(c.tx.PutPlan(plan))
	}
}

// skipItem records the change's plan item as skipped.
func (c *change) skipItem(ref sandbox.Ref, why string) {
	c.finishItem(fleet.ResultSkipped, why, "")
	c.emit(fleet.Event{Type: fleet.EventPlanItemSkipped, Sandbox: ref, Detail: why})
}

// itemPending refuses an item that has its result, so that nothing is done twice.
func (c *change) itemPending() error {
	item, err := c.tx.PlanItem(c.cause.Plan, c.cause.Item)
	if err != nil || item.Result == fleet.ResultPending {
		return err
	}
	return errItemFinished
}

// itemMayBegin refuses an item that is finished, or whose plan is cancelled or held.
func (c *change) itemMayBegin() error {
	if err := c.itemPending(); err != nil {
		return err
	}
	plan, err := c.tx.Plan(c.cause.Plan)
	switch {
	case err != nil:
		return err
	case plan.State != fleet.PlanRunning:
		return skipped(planCancelled)
	case c.installation().Review.Holds(plan):
		return errUnderReview
	}
	return nil
}
