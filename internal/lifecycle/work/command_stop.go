package work

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// stoppedError means that a command went with its whole sandbox, for a reason that the provider gave.
type stoppedError struct{ stop sandbox.Stop }

func (e stoppedError) Error() string { return e.stop.Reason }
func (e stoppedError) Unwrap() error { return process.ErrUnknown }

// explainStop asks the provider about a command that can no longer be followed, since a guest cannot
// report its own end. A sandbox that was killed for memory gives the command that result.
func (c *Commands) explainStop(ctx context.Context, run fleet.CommandRun, failure error) (process.Exit, error) {
	prov := c.settings.Configured(run.Sandbox.Provider)
	if prov == nil || !errors.Is(failure, process.ErrUnknown) && !errors.Is(failure, sandbox.ErrPaused) {
		return process.Exit{}, failure
	}
	remote, err := prov.Get(ctx, run.Sandbox.ID)
	if err != nil || !remote.Stop.Since(run.Started) {
		return process.Exit{}, failure
	}
	c.uses.Distrust(run.Session)
	if remote.Stop.OutOfMemory {
		return process.Exit{Code: process.KilledCode, Cause: process.CauseOutOfMemory}, nil
	}
	return process.Exit{}, stoppedError{remote.Stop}
}

// whyLost says what became of a command that its guest does not know.
func whyLost(err error) string {
	if stopped, ok := errors.AsType[stoppedError](err); ok {
		return stopped.Error()
	}
	return lostWithGuest
}
