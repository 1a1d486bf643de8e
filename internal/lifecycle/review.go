package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Reviews shows and releases what is held after the database has gone back in time.
type Reviews struct {
	*core
	saves *Saves
	plans *Plans
	rules *Policy
	// countedSeq is the latest event when the missing sessions were last counted.
	countedSeq atomic.Int64
}

var errUnderReview = errs.Errorf(errs.CodeConflict, "nothing is deleted for now, because the database may have gone back in time").
	WithRemedy("An admin of all tenants can review what is held on the overview, and release it.")

// CheckAtStart must come before the first scan, which would hide how long the
// server was off. Later calls do nothing.
func (r *Reviews) CheckAtStart(ctx context.Context) error { return r.guard.checkAtStart(ctx) }

// Installation returns the database's record of itself.
func (r *Reviews) Installation(ctx context.Context) (fleet.Installation, error) {
	return r.store.Installation(ctx)
}

// Held returns what a release would set going. It is zero if no review is open.
func (r *Reviews) Held(ctx context.Context) (fleet.Held, error) {
	in, err := r.store.Installation(ctx)
	if err != nil || !in.Review.Open() {
		return fleet.Held{}, err
	}
	held := fleet.Held{Review: in.Review}
	answering, err := r.rules.answering(ctx)
	if err != nil {
		return held, err
	}
	due, err := r.rules.draftDue(ctx, answering)
	if err != nil {
		return held, err
	}
	held.Due = len(due.items)
	return held, errors.Join(
		each(r.store.UnfinishedPlans(ctx), func(plan fleet.Plan) {
			if in.Review.Holds(plan) {
				held.Plans = append(held.Plans, plan)
			}
		}),
		each(r.store.UnfinishedSandboxes(ctx), func(row fleet.Sandbox) {
			if row.Removal.Phase != fleet.PhaseFilling {
				held.Removals++
			}
		}),
		each(r.rules.saves.expired(ctx), func(fleet.Checkpoint) { held.Expiring++ }),
	)
}

// Release lets deletions go on, after cancelling the held plans if asked to. It waits
// until the whole store has been read.
func (r *Reviews) Release(ctx context.Context, cancelPlans bool, cause fleet.Cause) error {
	if err := cause.RequireReason(); err != nil {
		return err
	}
	if err := r.detached(ctx, func(ctx context.Context) error { return r.importAll(ctx, r.store.Lease) }); err != nil {
		return unavailable("read the checkpoint store, whose holds must be back before anything is deleted", err)
	}
	held, err := r.Held(ctx)
	if err != nil {
		return err
	}
	for _, plan := range held.Plans {
		if cancelPlans {
			if _, err := r.plans.Cancel(ctx, fleet.AllTenants(), plan.ID, cause); err != nil {
				return err
			}
		}
	}
	_, err = r.commit(ctx, r.store, fleet.SessionKey{}, cause, func(c *change) error {
		in := c.installation()
		if !held.Open() || in.StoreUnread || !in.Review.Since.Equal(held.Since) {
			return errs.Errorf(errs.CodeConflict, "that review is not open").WithRemedy("Someone may have released it already.")
		}
		in.Review = fleet.Review{}
		c.emit(fleet.Event{Type: fleet.EventReviewReleased})
		return c.tx.PutInstallation(in)
	})
	return err
}

const wentBack = "the database went back to a time when it was under way"

// settleAfterRestore gives up the creates, restores, moves and rewinds that the database shows under
// way. They may have finished long ago, and their sandboxes may now hold work.
func (t *rollbackGuard) settleAfterRestore(ctx context.Context) (err error) {
	walkErr := each(t.store.UnfinishedSessions(ctx), func(session fleet.Session) {
		_, failure := t.commit(ctx, t.store, session.Key, bySystem(), func(c *change) error {
			if c.session.Rewind.Checkpoint != "" {
				c.forgetRewind()
			}
			if c.session.Attempt == "" && c.session.Doing != fleet.Restoring && !c.session.Move.UnderWay() {
				return nil
			}
			for _, row := range c.sandboxes() {
				if row.Removal.Phase == fleet.PhaseFilling {
					row.Removal = fleet.Removal{}
					c.put(row)
				}
			}
			if c.session.Doing == fleet.Restoring {
				c.emit(fleet.Event{Type: fleet.EventRestoreFailed, Archive: c.session.Restoring, Detail: wentBack})
				c.endTransition()
			}
			c.abandonMove(wentBack)
			c.dropAttempt()
			c.session.Epoch++
			return nil
		})
		err = cmp.Or(err, failure)
	})
	return errors.Join(err, walkErr, each(t.store.UnfinishedCheckpoints(ctx), func(archive fleet.Checkpoint) {
		// One that cannot be read now is left to the sweep, which tries again.
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if archive.Saving() {
			_, _ = t.keepIfWhole(ctx, t.store, archive, true)
		}
	}))
}

// forgetRewind gives up a rewind that a restored database shows under way. The files must be saved again, but
// that is not dated as work, which would outrank what the store knows of later sandboxes.
func (c *change) forgetRewind() {
	s := &c.session
	c.emit(fleet.Event{
		Type:    fleet.EventRewindFailed,
		Archive: s.Rewind.Saved,
		Reason:  s.Rewind.Cause.Reason,
		Detail:  wentBack + "; it may have been finished since",
	})
	s.Saving.UnsavedSince = cmp.Or(s.Saving.UnsavedSince, c.now)
	s.Epoch++
	c.endRewind()
}

func (c *change) installation() fleet.Installation {
	in, err := c.tx.Installation()
	c.check(err)
	return in
}
