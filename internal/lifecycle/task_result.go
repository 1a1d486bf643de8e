package lifecycle

import (
	"cmp"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Skipped is an item's reason for doing nothing.
type Skipped string

func (s Skipped) Error() string { return string(s) }

// ErrItemFinished means that the item already has its result.
var ErrItemFinished = errors.New("the item is no longer pending")

// PlanCancelled is the detail of an item that was skipped because its plan was cancelled.
const PlanCancelled = "The plan was cancelled."

// takenOver is the detail of an item that began a removal which something else finished.
const takenOver = "Something else took over its removal."

// UpdateItem changes the plan item behind a cause, if there is one.
func (c *change) UpdateItem(cause fleet.Cause, update func(*fleet.PlanItem)) {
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

// FinishItem records the result of the plan item that caused the change, if one did.
func (c *change) FinishItem(result fleet.Result, detail string, archive fleet.CheckpointID) {
	c.UpdateItem(c.cause, func(item *fleet.PlanItem) {
		item.Result = result
		item.Begun = false
		item.Detail = detail
		item.Archive = cmp.Or(archive, item.Archive)
	})
}

// beginItem puts the change's item out of a cancel's reach.
func (c *change) beginItem() {
	c.UpdateItem(c.cause, func(item *fleet.PlanItem) { item.Begun = true })
}

// markRestored credits a restore to the deletion that saved its archive.
func (c *change) markRestored(archive fleet.CheckpointID) {
	plans, err := c.tx.MarkRestored(archive)
	c.check(err)
	for _, id := range plans {
		c.markUndone(id)
	}
}

// markUndone records that a plan was undone by the plan behind this change, if both exist.
func (c *change) markUndone(id fleet.PlanID) {
	if plan, err := c.tx.Plan(id); c.found(err) && c.cause.Plan != "" {
		plan.UndoneBy = c.cause.Plan
		c.check(c.tx.PutPlan(plan))
	}
}

// SkipItem records the change's plan item as skipped.
func (c *change) SkipItem(ref sandbox.Ref, why string) {
	c.FinishItem(fleet.ResultSkipped, why, "")
	c.Emit(fleet.Event{Type: fleet.EventPlanItemSkipped, Sandbox: ref, Detail: why})
}

// ItemPending refuses an item that has its result, so that nothing is done twice.
func (c *change) ItemPending() error {
	item, err := c.tx.PlanItem(c.cause.Plan, c.cause.Item)
	if err != nil || item.Result == fleet.ResultPending {
		return err
	}
	return ErrItemFinished
}

// ItemMayBegin refuses an item that is finished, or whose plan is cancelled or held.
func (c *change) ItemMayBegin() error {
	if err := c.ItemPending(); err != nil {
		return err
	}
	plan, err := c.tx.Plan(c.cause.Plan)
	switch {
	case err != nil:
		return err
	case plan.State != fleet.PlanRunning:
		return Skipped(PlanCancelled)
	case c.Installation().Review.Holds(plan):
		return fleet.ErrUnderReview
	}
	return nil
}

// noteStateBeforeRemoval tells the change's item what an undo must bring back, which may have changed
// since the preview. A sandbox that was only woken for a look counts as paused.
func (c *change) noteStateBeforeRemoval(row fleet.Sandbox) {
	if row.Unfinished() {
		return // This is a second try, and the first may have woken the sandbox to read it.
	}
	state := row.State
	if row.Ref == c.session.Binding() && !c.session.WakeUntil.IsZero() {
		state = sandbox.StatePaused
	}
	c.UpdateItem(c.cause, func(item *fleet.PlanItem) { item.State = state })
}

// pauseIfUndoingPaused is part of the transaction that binds a restored sandbox. One that stands in for
// a paused sandbox counts as woken until now: it is paused even after a crash, unless it is used first.
func (c *change) pauseIfUndoingPaused() {
	prov := c.settings.Provider(c.session.Provider)
	if c.cause.Plan == "" || prov == nil || prov.Pauser == nil {
		return
	}
	item, err := c.tx.PlanItem(c.cause.Plan, c.cause.Item)
	if c.found(err) && item.Undoes != 0 && item.State.Asleep() {
		c.session.WakeUntil = c.now
	}
}

func skipIfEnded(err error) error {
	if errs.CodeOf(err) == errs.CodeSessionEnded {
		return Skipped("Its session has ended since the preview.")
	}
	return err
}
