package lifecycle

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Reviews shows and releases what is held after the database has gone back in time.
type Reviews struct {
	*core
	plans *Plans
	rules *Policy
	// countedSeq is the latest event when the missing sessions were last counted.
	countedSeq atomic.Int64
}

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
	if err := r.detached(ctx, func(ctx context.Context) error { return r.importAll(ctx, r.WithLease) }); err != nil {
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
	err = r.RecordPlan(ctx, Lease{}, fleet.SessionKey{}, cause, func(c PlanRecord) error {
		in := c.Installation()
		if !held.Open() || in.StoreUnread || !in.Review.Since.Equal(held.Since) {
			return errs.Errorf(errs.CodeConflict, "that review is not open").WithRemedy("Someone may have released it already.")
		}
		in.Review = fleet.Review{}
		c.Emit(fleet.Event{Type: fleet.EventReviewReleased})
		c.PutInstallation(in)
		return nil
	})
	return err
}
