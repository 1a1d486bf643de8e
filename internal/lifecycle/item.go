package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// skipped is an item's reason for doing nothing.
type skipped string

func (s skipped) Error() string { return string(s) }

// errConcluded means that the item already has its result.
var errConcluded = errors.New("the item is no longer pending")

func (r *run) cause(item PlanItem) Cause {
	return Cause{Actor: r.plan.AppliedBy, Reason: r.plan.Reason, Plan: item.Plan, Item: item.N}
}

// runItem acts on one item. Success is recorded by the transaction that
// completes the change, so that a crash cannot part the two. Whatever is still
// pending afterwards is concluded here.
func (r *run) runItem(ctx context.Context, item PlanItem) error {
	var failure error
	switch {
	case r.plan.Action == ActionRecover:
		failure = r.recover(ctx, item)
	case r.plan.Action == ActionRestore:
		failure = r.restore(ctx, item)
	case item.Sandbox.IsZero():
		failure = r.stopCreate(ctx, item)
	default:
		failure = r.delete(ctx, item)
	}
	if failure == nil || errors.Is(failure, errPlanStopped) {
		return failure
	}
	_, err := r.s.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemPending(); err != nil {
			return unless(errors.Is(err, errConcluded), err)
		}
		if why, ok := errors.AsType[skipped](failure); ok {
			c.skip(item.Sandbox, string(why))
			return nil
		}
		c.conclude(ResultFailed, failure.Error(), "")
		c.emit(Event{Type: EventPlanItemFailed, Sandbox: item.Sandbox, Detail: failure.Error()})
		return nil
	})
	return err
}

// itemPending guards every transaction that begins an item, so that nothing
// begins after a cancel, and nothing twice.
func (c *change) itemPending() error {
	item, err := c.tx.PlanItem(c.cause.Plan, c.cause.Item)
	if err != nil || item.Result == ResultPending {
		return err
	}
	if plan, err := c.tx.Plan(c.cause.Plan); err == nil && plan.State != PlanRunning {
		return errPlanStopped
	}
	return errConcluded
}

func (r *run) delete(ctx context.Context, item PlanItem) error {
	s, ref := r.s, item.Sandbox
	b, err := s.backend(ref.Provider)
	if err != nil {
		return err
	}
	remote, err := b.getInBulk(ctx, ref.ID)
	if err != nil {
		return err
	}
	var row Sandbox
	gone := false
	_, err = s.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemPending(); err != nil {
			return err
		}
		var found bool
		row, found = c.sandbox(ref)
		if gone = !found || row.State == StateGone || remote.State == StateGone && row.Removal.Phase != PhaseDeleting; gone {
			if found {
				c.lose(row, StateGone)
			}
			return nil
		}
		loss, err := r.recheck(c, b, item, row, remote)
		if err == nil {
			c.condemn(row, r.plan.Archive, loss)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case gone:
		return skipped("It was already gone.")
	case !r.plan.Archive:
		return s.deleteDoomed(ctx, row)
	}
	if err := s.remove(ctx, s.store.Lease, ref); err != nil {
		return err
	}
	// This counts only if the removal gave the item no result of its own.
	return skipped("Something else took over its removal.")
}

// recheck decides, in the transaction that condemns it, that the sandbox is
// still what the preview showed.
func (r *run) recheck(c *change, b *backend, item PlanItem, row Sandbox, remote Remote) (Loss, error) {
	if row.Removal.Phase == PhaseDeleting || row.Removal.Cause.Plan == item.Plan {
		return row.Removal.Loss, nil
	}
	_, ours := r.s.deployment.Owner(remote.Labels)
	switch {
	case r.s.sessionOf(b, remote.Labels) != row.Session || ours == (row.Class == ClassForeign):
		return "", skipped("Its labels no longer name this session.")
	case row.Class == ClassBound && item.Class != ClassBound:
		return "", skipped("Its session has adopted it since the preview.")
	case row.Class != item.Class:
		return "", skipped(fmt.Sprintf("It was %s at the preview, and is %s now.", item.Class, row.Class))
	case r.plan.Action == ActionReap && row.Class == ClassBound && c.session.LastActive.After(item.LastActive):
		return "", skipped("Its session has been used since the preview.")
	}
	v := r.s.judge(r.plan.Action, row, c.session, true, c.now)
	if !v.take {
		return "", skipped(v.why)
	}
	return v.loss, nil
}

func (r *run) stopCreate(ctx context.Context, item PlanItem) error {
	_, err := r.s.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemPending(); err != nil {
			return err
		}
		if v := judgeStuckCreate(c.session, c.now); !v.take {
			return skipped(v.why)
		}
		c.dropAttempt()
		c.rest()
		c.session.Epoch++
		c.emit(Event{Type: EventSandboxCreateFailed, Sandbox: item.Sandbox, Detail: "the create was called off"})
		c.conclude(ResultDone, "", "")
		return nil
	})
	return err
}

// rebuild brings back a session that only its sandbox's labels remember.
func (r *run) rebuild(ctx context.Context, item PlanItem) error {
	_, err := r.s.commit(ctx, r.lease, item.Session, r.cause(item), func(c *change) error {
		if err := c.itemPending(); err != nil || c.known {
			return err
		}
		c.open(item.Sandbox.Provider)
		for _, row := range c.sandboxes() {
			c.session.User, c.session.Title = cmp.Or(c.session.User, row.User), cmp.Or(c.session.Title, row.Title)
		}
		c.session.User, c.session.Title = cmp.Or(item.User, c.session.User), cmp.Or(item.Title, c.session.Title)
		c.emit(Event{Type: EventSessionRebuilt, Sandbox: item.Sandbox})
		return nil
	})
	return err
}

// recover adopts the item's sandbox, unless the plan holds a better one for the
// same session. A paused sandbox stays paused.
func (r *run) recover(ctx context.Context, item PlanItem) error {
	if err := r.rebuild(ctx, item); err != nil {
		return err
	}
	err := r.s.takeTurn(ctx, item.Session, r.cause(item), func(t *turn) error {
		if err := cmp.Or(t.finishRestore(), t.salvage()); err != nil {
			return err
		}
		if !t.session.IsBound() {
			found, err := t.confirm(slices.Clone(r.shown[item.Session]))
			if err != nil {
				return err
			}
			if len(found) == 0 {
				return skipped("It is gone, or is being removed.")
			}
			if _, err := t.adopt(t.best(found), false); err != nil {
				return err
			}
		}
		if t.session.Binding() != item.Sandbox {
			return skipped(fmt.Sprintf("Its session has sandbox %s, so this one is a duplicate.", t.session.Sandbox))
		}
		return t.commit(func(c *change) error {
			c.conclude(ResultDone, "", "")
			return nil
		})
	})
	return skipIfEnded(err)
}

func skipIfEnded(err error) error {
	if CodeOf(err) == CodeSessionEnded {
		return skipped("Its session has ended since the preview.")
	}
	return err
}

func (r *run) restore(ctx context.Context, item PlanItem) error {
	if err := r.rebuild(ctx, item); err != nil {
		return err
	}
	_, err := r.s.restore(ctx, item.Session, item.Archive, r.cause(item), func(c *change) error {
		if err := c.itemPending(); err != nil {
			return err
		}
		if c.session.IsBound() && c.session.LastActive.After(item.LastActive) {
			return skipped("Its session has been used since the preview. Restore the archive from the session's page.")
		}
		return nil
	})
	return skipIfEnded(err)
}
