package background

import (
	"context"
	"errors"
	"time"
)

// Pace says how often [Until] looks: after First, and then twice as long each time, up to Most.
type Pace struct {
	First time.Duration
	Most  time.Duration
	// Patience, if set, is how long the wait may take in all.
	Patience time.Duration
}

// ErrOutOfPatience ends a wait whose [Pace.Patience] has passed.
var ErrOutOfPatience = errors.New("the wait took too long")

// Until is the engine's one way to wait for a condition. What is waited for may be done by
// another replica, which only the database shows, so it asks done again and again.
func Until(ctx context.Context, pace Pace, done func() (bool, error)) error {
	began := time.Now()
	for try := 0; ; try++ {
		if finished, err := done(); finished || err != nil {
			return err
		}
		pause := Backoff(try, pace.First, max(pace.Most, pace.First))
		if pace.Patience > 0 {
			left := pace.Patience - time.Since(began)
			if left <= 0 {
				return ErrOutOfPatience
			}
			pause = min(pause, left)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// AWhile is [Until] for a caller who goes on whether or not the condition came about.
func AWhile(ctx context.Context, pace Pace, done func() (bool, error)) error {
	if err := Until(ctx, pace, done); !errors.Is(err, ErrOutOfPatience) {
		return err
	}
	return nil
}

// Await returns the result of spawned work, or why ctx ended first.
func Await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Sleep returns an error only if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Backoff doubles from first with each failure, up to most.
func Backoff(failures int, first, most time.Duration) time.Duration {
	return min(first<<min(failures, 16), most)
}
