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
func (p *Commands) Get(ctx context.Context, key fleet.SessionKey, id fleet.CommandID) (fleet.CommandRun, error) {
	run, err := p.db.Command(ctx, id)
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && run.Session != key {
		_, err := p.db.Get(ctx, key)
		return fleet.CommandRun{}, cmp.Or[error](err, fleet.CommandNotFound(id))
	}
	return run, err
}

// Wait returns a command once it has ended, or as it is after a while.
func (p *Commands) Wait(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CommandID,
	limit time.Duration,
) (fleet.CommandRun, error) {
	for until := time.Now().Add(limit); ; {
		// This comes first, so that an end between the two is not slept through.
		var done <-chan struct{}
		if f, followed := p.followed.Load(id); followed {
			done = f.(*follower).done
		}
		run, err := p.Get(ctx, key, id)
		if err != nil || !run.Running() || time.Until(until) <= 0 {
			return run, err
		}
		if err := p.Adopt(ctx, run); err != nil {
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
func (p *Commands) Output(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	visit func(process.Chunk) error,
) (_ fleet.CommandRun, err error) {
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
			_, _ = p.attach(ctx, run, how, true, pass) // The record says how it ended.
		} else if first && p.now().Sub(run.Finished) < guestRemembers && how.From < run.Printed {
			_, _ = p.attachOnce(ctx, run, how, pass) // It has more than is kept.
		}
		run, err = p.Wait(ctx, run.Session, run.ID, pollEvery)
		if err == nil && how.From < run.Printed {
			err = p.keptOutput(ctx, run, pass)
		}
		if err = cmp.Or(stopped, err); err != nil {
			return run, err
		}
		if !run.Running() {
			return run, pass(process.Chunk{Offset: run.Printed})
		}
	}
}

func (p *Commands) keptOutput(ctx context.Context, run fleet.CommandRun, visit func(process.Chunk) error) error {
	chunks, err := p.db.Output(ctx, run.ID)
	for _, chunk := range chunks {
		err = cmp.Or(err, visit(chunk))
	}
	return err
}
