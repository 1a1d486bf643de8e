package app

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// glance is how long a look at the output of a command that still runs may take.
const glance = 200 * time.Millisecond

// Glance returns an output that gives what comes at once, and does not wait for a running command's end.
func (c Command) Glance(follow Output) Output {
	if !c.Running() {
		return follow
	}
	return func(ctx context.Context, from int64, visit func(process.Chunk) error) (fleet.CommandRun, error) {
		ctx, cancel := context.WithTimeout(ctx, glance)
		defer cancel()
		if run, err := follow(ctx, from, visit); ctx.Err() == nil {
			return run, err
		}
		return c.CommandRun, nil
	}
}

var errCaughtUp = errors.New("caught up with the output")

// SoFar is like [Command.Glance], but gives all that the command has printed by now.
func (c Command) SoFar(follow Output) Output {
	if !c.Running() {
		return follow
	}
	return func(ctx context.Context, from int64, visit func(process.Chunk) error) (fleet.CommandRun, error) {
		printed, err := c.Printed(ctx)
		if err != nil || printed <= from {
			// It has just ended, or its sandbox is out of reach. What is stored of it can still be read.
			return c.Glance(follow)(ctx, from, visit)
		}
		run, err := follow(ctx, from, func(chunk process.Chunk) error {
			if err := visit(chunk); err != nil || chunk.End() < printed {
				return err
			}
			return errCaughtUp
		})
		if errors.Is(err, errCaughtUp) {
			return c.CommandRun, nil
		}
		return run, err
	}
}

// Printed returns the offset of a running command's next output.
func (c Command) Printed(ctx context.Context) (int64, error) {
	return c.session.engine().Commands.Printed(ctx, c.CommandRun)
}
