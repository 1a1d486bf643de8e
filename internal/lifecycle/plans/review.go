package plans

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// Reviews shows and releases what is held after the database has gone back in time.
type Reviews struct {
	db              *lifecycle.DB
	jobs            *background.Runner
	checkpointStore lifecycle.CheckpointStore
	guard           *lifecycle.RollbackGuard
	imports         *lifecycle.Imports
	deployment      fleet.Deployment
	now             func() time.Time

	plans *Plans
	rules *Policy
	// countedSeq is the latest event when the missing sessions were last counted.
	countedSeq atomic.Int64
}

// NewReviews returns the reviews of a core.
func NewReviews(core *lifecycle.Core, plans *Plans, rules *Policy) *Reviews {
	return &Reviews{
		db:              core.DB,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		deployment:      core.Deployment,
		now:             core.Now,
		plans:           plans,
		rules:           rules,
	}
}

// CheckAtStart must come before the first scan, which would hide how long the
// server was off. Later calls do nothing.
func (r *Reviews) CheckAtStart(ctx context.Context) error { return r.guard.CheckAtStart(ctx) }

// Installation returns the database's record of itself.
func (r *Reviews) Installation(ctx context.Context) (fleet.Installation, error) {
	return r.db.Installation(ctx)
}

// PendingDeletions returns what a release would set going. It is zero if no review is open.
func (r *Reviews) PendingDeletions(ctx context.Context) (fleet.PendingDeletions, error) {
	in, err := r.db.Installation(ctx)
	if err != nil || !in.Review.Open() {
		return fleet.PendingDeletions{}, err
	}
	held := fleet.PendingDeletions{Review: in.Review}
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
		fleet.Each(r.db.UnfinishedPlans(ctx), func(plan fleet.Plan) {
			if in.Review.Holds(plan) {
				held.Plans = append(held.Plans, plan)
			}
		}),
		fleet.Each(r.db.UnfinishedSandboxes(ctx), func(row fleet.Sandbox) {
			if row.Removal.Phase != fleet.PhaseFilling {
				held.Removals++
			}
		}),
		fleet.Each(r.rules.checkpoints.Expired(ctx), func(fleet.Checkpoint) { held.Expiring++ }),
	)
}

// Release lets deletions go on, after cancelling the held plans if asked to. It waits
// until the whole store has been read.
func (r *Reviews) Release(ctx context.Context, cancelPlans bool, cause fleet.Cause) error {
	if err := cause.RequireReason(); err != nil {
		return err
	}
	if err := r.jobs.Detached(ctx, func(ctx context.Context) error {
		return r.importAll(ctx, r.db.WithLease)
	}); err != nil {
		return errs.Unavailable("read the checkpoint store, whose holds must be back before anything is deleted", err)
	}
	held, err := r.PendingDeletions(ctx)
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
	err = r.db.RecordPlan(ctx, lifecycle.Lease{}, fleet.SessionKey{}, cause, func(c lifecycle.PlanRecord) error {
		in := c.Installation()
		if !held.Open() || in.StoreUnread || !in.Review.Since.Equal(held.Since) {
			return errs.Errorf(errs.CodeConflict, "that review is not open").
				WithRemedy("Someone may have released it already.")
		}
		in.Review = fleet.Review{}
		c.Emit(fleet.Event{Type: fleet.EventReviewReleased})
		c.PutInstallation(in)
		return nil
	})
	return err
}
