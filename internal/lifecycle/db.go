package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// DB is the database, as the engine's packages use it. Only the core can open a transaction on a session.
type DB struct {
	fleet.Reader
	store    fleet.Store
	settings *settings.Current
	inFlight *inFlight
	now      func() time.Time
}

// Get returns a session, ended or not.
func (d *DB) Get(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	session, err := d.Session(ctx, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return fleet.Session{}, fleet.SessionNotFound(key)
	}
	return session, cmp.Or(err, d.loadTemplateOf(ctx, session))
}

// SessionIfAny is Get, but returns a zero session if the key is zero or unknown.
func (d *DB) SessionIfAny(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	if key.IsZero() {
		return fleet.Session{}, nil
	}
	session, err := d.Session(ctx, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return session, nil
	}
	return session, err
}

// Lease is exclusive use of a name, across replicas. A transaction under it fails once it has
// passed on. The zero Lease is none.
type Lease struct{ held fleet.Lease }

// WithLease waits for a name, and runs fn with a context that ends if the lease is lost.
func (d *DB) WithLease(ctx context.Context, name string, fn func(context.Context, Lease) error) error {
	return withLease(ctx, d.store.Lease, name, func(ctx context.Context, held fleet.Lease) error {
		return fn(ctx, Lease{held})
	})
}

// IfLeaseFree is WithLease, but returns [fleet.ErrLeaseHeld] instead of waiting.
func (d *DB) IfLeaseFree(ctx context.Context, name string, fn func(context.Context, Lease) error) error {
	return withLease(ctx, d.store.TryLease, name, func(ctx context.Context, held fleet.Lease) error {
		return fn(ctx, Lease{held})
	})
}

// RecordWork commits what fn records of a session's commands and setup.
func (d *DB) RecordWork(
	ctx context.Context,
	lease Lease,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(WorkRecord) error,
) error {
	_, err := d.commitUnder(ctx, lease.held, key, cause, func(c *change) error { return fn(c) })
	return err
}

// RecordPlan commits what fn records of plans. The key may be zero.
func (d *DB) RecordPlan(
	ctx context.Context,
	lease Lease,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(PlanRecord) error,
) error {
	_, err := d.commitUnder(ctx, lease.held, key, cause, func(c *change) error { return fn(c) })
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
