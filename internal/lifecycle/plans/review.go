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

	plans  *Plans
	policy *Policy
	// countedSeq is the latest event when the missing sessions were last counted.
	countedSeq atomic.Int64
}

// NewReviews returns the Reviews of an engine.
func NewReviews(core *lifecycle.Core, plans *Plans, policy *Policy) *Reviews {
	return &Reviews{
		db:              core.DB,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		deployment:      core.Deployment,
		now:             core.Now,
		plans:           plans,
		policy:          policy,
	}
}

// CheckAtStart looks for signs that the database has gone back in time. It must come before
// the first scan, which would hide how long the server was off. Later calls do nothing.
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
	answering, err := r.policy.answering(ctx)
	if err != nil {
		return held, err
	}
	due, err := r.policy.draftDue(ctx, answering)
	if err != nil {
		return held, err
	}
	held.Due = len(due.items)
	err = errors.Join(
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
		fleet.Each(r.policy.checkpoints.Expired(ctx), func(fleet.Checkpoint) { held.Expiring++ }),
	)
	return held, err
}

// Release lets deletions go on, after cancelling the held plans if asked to. It waits
// until the whole store has been read.
func (r *Reviews) Release(ctx context.Context, cancelPlans bool, cause fleet.Cause) error {
	if err := cause.RequireReason(); err != nil {
		return err
	}
	err := r.jobs.Detached(ctx, func(ctx context.Context) error { return r.importAll(ctx, r.db.WithLease) })
	if err != nil {
		return errs.Unavailable("read the checkpoint store, whose holds must be back before anything is deleted", err)
	}
	held, err := r.PendingDeletions(ctx)
	if err != nil {
		return err
	}
	if cancelPlans {
		for _, plan := range held.Plans {
			if _, err := r.plans.Cancel(ctx, fleet.AllTenants(), plan.ID, cause); err != nil {
				return err
			}
		}
	}
	return r.db.RecordPlan(ctx, lifecycle.Lease{}, fleet.SessionKey{}, cause, func(rec lifecycle.PlanRecord) error {
		in := rec.Installation()
		if !held.Open() || in.StoreUnread || !in.Review.Since.Equal(held.Since) {
			return errs.Errorf(errs.CodeConflict, "that review is not open").
				WithRemedy("Someone may have released it already.")
		}
		in.Review = fleet.Review{}
		rec.Emit(fleet.Event{Type: fleet.EventReviewReleased})
		rec.PutInstallation(in)
		return nil
	})
}
