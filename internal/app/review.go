package app

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
)

// newDatabaseFor is how long a database may still be a mistake for an older one.
const newDatabaseFor = 24 * time.Hour

// Installation says whether deletions are held, and whether the brake is quiet.
func (f Fleet) Installation(ctx context.Context) (fleet.Installation, error) {
	return with(f.caller, auth.See, func() (fleet.Installation, error) {
		return f.caller.app.engine.Reviews.Installation(ctx)
	})
}

// PendingDeletions returns what releasing the open review would set going, in all tenants.
func (f Fleet) PendingDeletions(ctx context.Context) (fleet.PendingDeletions, error) {
	return with(f.caller, auth.Manage, func() (fleet.PendingDeletions, error) {
		return f.caller.app.engine.Reviews.PendingDeletions(ctx)
	})
}

// Release ends the open review.
func (f Fleet) Release(ctx context.Context, cancelPlans bool, reason string) error {
	if err := f.caller.Require(auth.Manage); err != nil {
		return err
	}
	return f.caller.app.engine.Reviews.Release(ctx, cancelPlans, f.caller.cause(reason))
}

// Predecessors returns the other deployments on our providers while this database is
// new or empty. One of them may be this installation, from before it lost its database.
func (f Fleet) Predecessors(ctx context.Context) ([]fleet.OtherDeployment, error) {
	if !f.caller.Can(auth.Manage) {
		return nil, nil
	}
	installation, err := f.Installation(ctx)
	if err != nil {
		return nil, err
	}
	size, err := f.caller.app.db.FleetSize(ctx)
	if err != nil {
		return nil, err
	}
	established := size > 0 && f.caller.Now().Sub(installation.Created) > newDatabaseFor
	if established {
		return nil, nil
	}
	others, err := f.caller.app.db.OtherDeployments(ctx)
	return slices.DeleteFunc(others, func(other fleet.OtherDeployment) bool {
		return other.Name == selftest.Deployment
	}), err
}

// HeldUntil returns the end of the hold on a sandbox's session, or zero.
func (f Fleet) HeldUntil(ctx context.Context, row fleet.Sandbox) (time.Time, error) {
	if row.Class != fleet.ClassOrphan && row.Class != fleet.ClassDuplicate {
		return time.Time{}, nil
	}
	handle, err := f.caller.Session(row.Session)
	if err != nil {
		return time.Time{}, err
	}
	session, err := handle.Get(ctx)
	if err != nil || !session.Hold.Active(f.caller.Now()) {
		return time.Time{}, err
	}
	return session.Hold.Until, nil
}
