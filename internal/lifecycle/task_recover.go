package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// rebuild brings back a session that only its sandbox's labels remember.
func (t *Tasks) rebuild(ctx context.Context, task Task) error {
	_, err := t.db.commitUnder(ctx, task.Lease.held, task.Item.Session, task.Cause, func(c *change) error {
		if err := c.ItemMayBegin(); err != nil || c.known {
			return err
		}
		c.createSession(task.Item.Sandbox.Provider)
		for _, row := range c.sandboxes() {
			c.takeLabels(row)
		}
		c.session.User = cmp.Or(task.Item.User, c.session.User)
		c.session.Title = cmp.Or(task.Item.Title, c.session.Title)
		c.session.Saving.DetailsAt = undated
		c.Emit(fleet.Event{
			Type:    fleet.EventSessionRebuilt,
			Sandbox: task.Item.Sandbox,
			Detail:  "from its sandbox's labels",
		})
		return nil
	})
	return err
}

// bringBack gives the database an item's session: from its checkpoints if it has any, and else from its labels.
func (t *Tasks) bringBack(ctx context.Context, task Task) error {
	readStore := func() error {
		// The sandbox has the files, so a store that is down stops this only if it may know better.
		if err := t.importStored(ctx, task); err != nil && t.guard.doubt(ctx) != nil {
			return err
		}
		return nil
	}
	if err := readStore(); err != nil {
		return err
	}
	session, err := t.db.SessionIfAny(ctx, task.Item.Session)
	if err != nil {
		return err
	}
	if err := t.rebuild(ctx, task); err != nil || !session.Key.IsZero() {
		return err
	}
	return readStore() // A binding without a checkpoint is taken in only by a session that exists.
}

// Recover adopts the item's sandbox, unless a better one is among those that
// the plan has shown for the same session. A paused sandbox stays paused.
func (t *Tasks) Recover(ctx context.Context, task Task, shown []sandbox.Ref) error {
	if err := t.bringBack(ctx, task); err != nil {
		return err
	}
	err := t.sessions.withLockRetrying(ctx, task.Item.Session, task.Cause, func(l *sessionLock) error {
		if err := l.finishChange(); err != nil {
			return err
		}
		if err := l.saveWhatIsLeft(); err != nil {
			return err
		}
		if !l.session.IsBound() {
			found, err := l.confirm(slices.Clone(shown))
			if err != nil {
				return err
			}
			if found, err = l.withoutUnfilled(found); err != nil {
				return err
			}
			if len(found) == 0 {
				return Skipped("It is gone, is being removed, or was never filled with its session's files.")
			}
			if _, err := l.adopt(l.best(found), false); err != nil {
				return err
			}
		}
		if l.session.Binding() != task.Item.Sandbox {
			return Skipped(fmt.Sprintf("Its session has sandbox %s, so this one is a duplicate.", l.session.Sandbox))
		}
		return l.commit(func(c *change) error {
			c.FinishItem(fleet.ResultDone, "", "")
			return nil
		})
	})
	return skipIfEnded(err)
}

// RecoverStored brings back a session from the checkpoint store. It makes no sandbox:
// the session's next use restores it.
func (t *Tasks) RecoverStored(ctx context.Context, task Task) error {
	if err := t.importStored(ctx, task); err != nil {
		return err
	}
	_, err := t.db.commitUnder(ctx, task.Lease.held, task.Item.Session, task.Cause, func(c *change) error {
		if err := c.ItemPending(); err != nil {
			return err
		}
		if !c.known {
			return Skipped("The store no longer has anything that the database lacks.")
		}
		c.FinishItem(fleet.ResultDone, "", "")
		return nil
	})
	return err
}

// importStored takes in what the store knows of an item's session, and asks for the
// sandbox that it names. While the provider does not answer, that stays bound.
func (t *Tasks) importStored(ctx context.Context, task Task) error {
	_, err := t.db.commitUnder(ctx, task.Lease.held, task.Item.Session, task.Cause, (*change).ItemMayBegin)
	if err != nil {
		return err
	}
	if err := t.imports.importMissing(ctx, task.Item.Session, rebuildSaved, task.Cause); err != nil {
		return err
	}
	session, err := t.db.SessionIfAny(ctx, task.Item.Session)
	prov := t.settings.Configured(session.Provider)
	if prov != nil && session.IsBound() && session.Binding() != task.Item.Sandbox {
		_ = t.scans.recheck(ctx, prov, session.Sandbox) // The next scan asks again.
	}
	return err
}
