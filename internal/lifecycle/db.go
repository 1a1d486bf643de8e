package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// session returns a session, ended or not.
func (e *core) session(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	session, err := e.store.Session(ctx, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return fleet.Session{}, fleet.SessionNotFound(key)
	}
	return session, err
}

// sessionIfAny returns a zero session for a sandbox that has none.
func (e *core) sessionIfAny(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	if key.IsZero() {
		return fleet.Session{}, nil
	}
	session, err := e.store.Session(ctx, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return session, nil
	}
	return session, err
}

// Lease is exclusive use of a name, across replicas. A transaction under it fails once it has
// passed on. The zero Lease is none.
type Lease struct{ held fleet.Lease }

// WithLease waits for a name, and runs fn with a context that ends if the lease is lost.
func (e *core) WithLease(ctx context.Context, name string, fn func(context.Context, Lease) error) error {
	return withLease(ctx, e.store.Lease, name, func(ctx context.Context, held fleet.Lease) error { return fn(ctx, Lease{held}) })
}

// IfLeaseFree is WithLease, but returns [fleet.ErrLeaseHeld] instead of waiting.
func (e *core) IfLeaseFree(ctx context.Context, name string, fn func(context.Context, Lease) error) error {
	return withLease(ctx, e.store.TryLease, name, func(ctx context.Context, held fleet.Lease) error { return fn(ctx, Lease{held}) })
}

func (e *core) under(lease Lease) fleet.Updater {
	if lease.held == nil {
		return e.store
	}
	return lease.held
}

// RecordWork commits what fn records of a session's commands and setup.
func (e *core) RecordWork(ctx context.Context, lease Lease, key fleet.SessionKey, cause fleet.Cause, fn func(WorkRecord) error) error {
	_, err := e.commit(ctx, e.under(lease), key, cause, func(c *change) error { return fn(c) })
	return err
}

// RecordPlan commits what fn records of plans. The key may be zero.
func (e *core) RecordPlan(ctx context.Context, lease Lease, key fleet.SessionKey, cause fleet.Cause, fn func(PlanRecord) error) error {
	_, err := e.commit(ctx, e.under(lease), key, cause, func(c *change) error { return fn(c) })
	return err
}

type leaseFunc func(ctx context.Context, name string) (fleet.Lease, error)

func sessionLease(key fleet.SessionKey) string { return "session/" + key.String() }

func sandboxLease(ref sandbox.Ref) string { return "sandbox/" + ref.String() }

// withLease runs fn under a lease, with a context that ends if the lease is lost.
func withLease(ctx context.Context, take leaseFunc, name string, fn func(context.Context, fleet.Lease) error) error {
	lease, err := take(ctx, name)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-lease.Lost():
			cancel(fleet.ErrLeaseLost)
		case <-ctx.Done():
		}
	}()
	return fn(ctx, lease)
}
