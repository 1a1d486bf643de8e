package work

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Leftover finds a process that has outlived its command. If which has no start, it is
// the process that has that id now. It never wakes the sandbox.
func (c *Commands) Leftover(
	ctx context.Context,
	key fleet.SessionKey,
	which process.Identity,
) (found fleet.Leftover, _ error) {
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	err := c.withHost(ctx, key, func(ref sandbox.Ref, host sandbox.Host) error {
		info, err := host.Process(ctx, which.PID)
		isAnother := err == nil && which.Started != 0 && which.Started != info.Started
		if isAnother || errors.Is(err, process.ErrUnknown) {
			return fleet.ProcessNotFound(which.PID)
		}
		found = fleet.Leftover{Info: info, Session: key, Sandbox: ref}
		return err
	})
	if err == nil && !found.Leftover {
		err = errs.Errorf(errs.CodeConflict, "process %d belongs to command %s, which still runs", which.PID, found.Origin).
			WithRemedy("Signal the command instead.")
	}
	return found, err
}

// SignalLeftover sends INT or TERM to the process alone. KILL and a stop take those below it
// too, and return when they are gone.
func (c *Commands) SignalLeftover(ctx context.Context, p fleet.Leftover, signal process.Signal, cause fleet.Cause) error {
	if err := cmp.Or(checkSignal(signal), cause.Check()); err != nil {
		return err
	}
	err := c.db.RecordWork(ctx, lifecycle.Lease{}, p.Session, cause, func(rec lifecycle.WorkRecord) error {
		if rec.Session().Binding() != p.Sandbox {
			return fleet.ProcessNotFound(p.PID)
		}
		rec.RecordProcessSignal(p.Info, signal.String())
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	return c.withHost(ctx, p.Session, func(ref sandbox.Ref, host sandbox.Host) error {
		if ref != p.Sandbox {
			return fleet.ProcessNotFound(p.PID)
		}
		survivors, err := host.SignalProcess(ctx, p.Identity, signal, process.StopGrace)
		switch {
		case errors.Is(err, process.ErrUnknown):
			return nil // It has just ended by itself.
		case survivors > 0:
			return fleet.ProcessSurvived(p.PID)
		}
		return err
	})
}
