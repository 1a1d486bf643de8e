// Package background runs the engine's goroutines. They outlive their callers, so that one
// who hangs up leaves nothing half done, and they all end when the engine closes.
package background

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/span"
)

// ErrClosed is what work returns when the engine closes under it.
var ErrClosed = errs.Errorf(errs.CodeProviderUnavailable, "the server is shutting down").
	WithRemedy("Try again in a moment.")

// Runner starts work in the background. Close it when done.
type Runner struct {
	log  *slog.Logger
	now  func() time.Time
	jobs jobs

	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex
	running sync.WaitGroup
}

// New returns a runner whose jobs wait out their failures by the clock given.
func New(log *slog.Logger, now func() time.Time) *Runner {
	r := &Runner{log: log, now: now}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Context ends when the runner closes.
func (r *Runner) Context() context.Context { return r.ctx }

// Close stops all work, and waits for it.
func (r *Runner) Close() {
	r.closing.Lock()
	r.cancel()
	r.closing.Unlock()
	r.running.Wait()
}

// Spawn runs fn in the background, unless the runner is closing. The channel gives its result.
func (r *Runner) Spawn(fn func(context.Context) error) <-chan error {
	done := make(chan error, 1)
	r.closing.Lock()
	defer r.closing.Unlock()
	if r.ctx.Err() != nil {
		done <- ErrClosed
		return done
	}
	r.running.Go(func() {
		err := fn(r.ctx)
		if err != nil && r.ctx.Err() != nil {
			err = ErrClosed
		}
		done <- err
	})
	return done
}

// SpawnFor is [Runner.Spawn] within a caller's trace.
func (r *Runner) SpawnFor(caller context.Context, fn func(context.Context) error) <-chan error {
	return r.Spawn(func(ctx context.Context) error { return fn(span.Carry(caller, ctx)) })
}

// Detached runs fn to its end, but waits for it only as long as ctx lasts.
func (r *Runner) Detached(ctx context.Context, fn func(context.Context) error) error {
	return Await(ctx, r.SpawnFor(ctx, fn))
}
