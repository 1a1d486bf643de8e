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

// interrupted reports whether work failed only because something else got there first.
func interrupted(err error) bool {
	return errors.Is(err, errInterrupted) || errors.Is(err, fleet.ErrLeaseLost)
}
