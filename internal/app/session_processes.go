package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// Leftovers measures the processes that have outlived the command. It never wakes the sandbox.
func (c Command) Leftovers(ctx context.Context) ([]process.Info, error) {
	session, err := c.session.Get(ctx)
	if err != nil || c.Running() || session.Binding() != c.Sandbox {
		return nil, err
	}
	usage, err := c.session.Measure(ctx)
	return usage.LeftBy(c.ID), err
}

// SignalProcess signals a process that a command left behind, for a caller who could have signalled that command.
func (s Session) SignalProcess(ctx context.Context, which process.Identity, signal process.Signal, reason string) error {
	cause, err := s.causeOfSignal(reason)
	if err != nil {
		return err
	}
	found, err := s.engine().Commands.Leftover(ctx, s.key, which)
	if err != nil {
		return err
	}
	// What a terminal left is for admins, as the terminal was.
	_, err = s.Command(ctx, fleet.CommandID(found.Origin))
	if err != nil && errs.CodeOf(err) != errs.CodeCommandNotFound {
		return err
	}
	if err := s.engine().Commands.SignalLeftover(ctx, found, signal, cause); err != nil {
		return err
	}
	_, _ = s.engine().Monitor.Measure(ctx, s.key) // The next page must not list it. If this fails, that lists none.
	return nil
}

// causeOfSignal checks the right to signal. A caller who could not have started a command must give a reason.
func (s Session) causeOfSignal(reason string) (fleet.Cause, error) {
	cause := s.caller.cause(reason)
	if err := s.Require(auth.Signal); err != nil || s.caller.Can(auth.Work) {
		return cause, err
	}
	return cause, cause.RequireReason()
}
