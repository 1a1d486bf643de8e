package work

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

const (
	// pollEvery is how soon a waiter learns of what another replica has recorded.
	pollEvery = 500 * time.Millisecond
	// guestRemembers is how long a guest keeps the output of a command that has ended.
	guestRemembers = time.Minute
)

// Get returns one of a session's commands.
func (c *Commands) Get(ctx context.Context, key fleet.SessionKey, id fleet.CommandID) (fleet.CommandRun, error) {
	run, err := c.db.Command(ctx, id)
	ofAnotherSession := err == nil && run.Session != key
	if errors.Is(err, fleet.ErrNoRecord) || ofAnotherSession {
		_, err := c.db.Get(ctx, key)
		return fleet.CommandRun{}, cmp.Or[error](err, fleet.CommandNotFound(id))
	}
	return run, err
}

// Wait returns a command once it has ended, or as it stands when limit has passed.
func (c *Commands) Wait(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CommandID,
	limit time.Duration,
) (fleet.CommandRun, error) {
	until := time.Now().Add(limit)
	for {
		// The follower is looked up before the record is read, so that an end between the two is not missed.
		var done <-chan struct{}
		if f, followed := c.followed.Load(id); followed {
			done = f.(*follower).done
		}
		run, err := c.Get(ctx, key, id)
		if err != nil || !run.Running() || time.Until(until) <= 0 {
			return run, err
		}
		if err := c.Adopt(ctx, run); err != nil {
			return run, err
		}
		select {
		case <-done:
		case <-time.After(min(pollEvery, time.Until(until))):
		case <-ctx.Done():
			return run, context.Cause(ctx)
		}
	}
}

// Output visits a command's output from an offset on, and returns the command once
// it has ended. What is missing shows as a jump in the offsets, for which the last
// chunk may be empty. It waits through a pause, and never wakes the sandbox.
func (c *Commands) Output(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	visit func(process.Chunk) error,
) (_ fleet.CommandRun, err error) {
	leave, err := c.readers.enter(run.Session)
	if err != nil {
		return run, err
	}
	defer leave()
	var stopped error
	pass := func(chunk process.Chunk) error {
		if stopped == nil && chunk.End() > how.From {
			stopped = visit(chunk.From(how.From))
			how.From = chunk.End()
		}
		return stopped
	}
	for first := true; ; first = false {
		if run.Running() {
			_, _ = c.attach(ctx, run, how, true, pass) // The record says how it ended.
		} else if first && c.now().Sub(run.Finished) < guestRemembers && how.From < run.Printed {
			_, _ = c.attachOnce(ctx, run, how, pass) // The guest has more output than the database keeps.
		}
		run, err = c.Wait(ctx, run.Session, run.ID, pollEvery)
		if err == nil && how.From < run.Printed {
			err = c.keptOutput(ctx, run, pass)
		}
		if err = cmp.Or(stopped, err); err != nil {
			return run, err
		}
		if !run.Running() {
			return run, pass(process.Chunk{Offset: run.Printed})
		}
	}
}

func (c *Commands) keptOutput(ctx context.Context, run fleet.CommandRun, visit func(process.Chunk) error) error {
	chunks, err := c.db.Output(ctx, run.ID)
	for _, chunk := range chunks {
		err = cmp.Or(err, visit(chunk))
	}
	return err
}
