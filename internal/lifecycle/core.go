package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// core is what every part of the engine shares: its settings, its store and
// providers, and the goroutines that work in the background.
type core struct {
	deployment fleet.Deployment
	store      fleet.Store
	archiver   fleet.Archiver
	sealer     fleet.Sealer
	settings   atomic.Pointer[settings]
	log        *slog.Logger
	now        func() time.Time
	settle     time.Duration

	guard        *rollbackGuard
	recentChecks recentChecks
	work         workInFlight
	jobs         jobs

	// ctx outlives every caller, so that one who hangs up leaves nothing half done.
	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex
	running sync.WaitGroup
}

// unless returns err, or nil if that error was expected.
func unless(excused bool, err error) error {
	if excused {
		return nil
	}
	return err
}

// sessionIfAny returns a zero session for a sandbox that has none.
func (e *core) sessionIfAny(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	if key.IsZero() {
		return fleet.Session{}, nil
	}
	session, err := e.store.Session(ctx, key)
	return session, unless(errors.Is(err, fleet.ErrNoRecord), err)
}

func bySystem() fleet.Cause { return fleet.Cause{Actor: fleet.Actor{Name: fleet.ActorSystem}} }

var errClosed = errs.Errorf(errs.CodeProviderUnavailable, "the server is shutting down").WithRemedy("Try again in a moment.")

// spawn runs fn in the background, unless the engine is closing. The channel
// gives its result.
func (e *core) spawn(fn func(context.Context) error) <-chan error {
	done := make(chan error, 1)
	e.closing.Lock()
	defer e.closing.Unlock()
	if e.ctx.Err() != nil {
		done <- errClosed
		return done
	}
	e.running.Go(func() {
		err := fn(e.ctx)
		if err != nil && e.ctx.Err() != nil {
			err = errClosed
		}
		done <- err
	})
	return done
}

// detached runs fn to its end, but waits for it only as long as ctx lasts.
func (e *core) detached(ctx context.Context, fn func(context.Context) error) error {
	return await(ctx, e.spawn(fn))
}

func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// session returns a session, ended or not.
func (e *core) session(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	session, err := e.store.Session(ctx, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return fleet.Session{}, fleet.SessionNotFound(key)
	}
	return session, err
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

// interrupted reports whether work failed only because something else got there first.
func interrupted(err error) bool {
	return errors.Is(err, errInterrupted) || errors.Is(err, fleet.ErrLeaseLost)
}
