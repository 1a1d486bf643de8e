package work

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Input writes to a command's standard input or terminal. If last is set, it then closes that input.
func (c *Commands) Input(ctx context.Context, run fleet.CommandRun, data io.Reader, last bool) error {
	return c.control(ctx, run, func(host sandbox.Host) error { return host.Input(ctx, process.ID(run.ID), data, last) })
}

// Resize changes the size of a command's terminal.
func (c *Commands) Resize(ctx context.Context, run fleet.CommandRun, size process.Size) error {
	err := c.control(ctx, run, func(host sandbox.Host) error {
		return host.Resize(ctx, process.ID(run.ID), size)
	})
	if err != nil {
		return err
	}
	return c.edit(ctx, run, fleet.Cause{}, func(_ lifecycle.WorkRecord, run *fleet.CommandRun) { run.Size = size })
}

func checkSignal(signal process.Signal) error {
	known := []process.Signal{process.Interrupt, process.Terminate, process.Kill, process.TermThenKill}
	if !slices.Contains(known, signal) {
		return errs.Invalid("signal must be INT, TERM or KILL, not %.20q", signal)
	}
	return nil
}

// Signal sends INT or TERM to a command's process group. KILL and a stop take all that it started.
// It does not wait, and a command that has ended is left as it is.
func (c *Commands) Signal(ctx context.Context, run fleet.CommandRun, signal process.Signal, cause fleet.Cause) error {
	if err := cmp.Or(checkSignal(signal), cause.Check()); err != nil || !run.Running() {
		return err
	}
	var recording error
	err := c.control(ctx, run, func(host sandbox.Host) error {
		// The signal is recorded first, so that whoever records the command's end knows why it ended.
		recording = c.edit(ctx, run, cause, func(rec lifecycle.WorkRecord, run *fleet.CommandRun) {
			rec.RecordSignal(run, signal.String())
		})
		if recording != nil {
			return nil // It is no failure of the provider.
		}
		ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
		defer cancel()
		if signal == process.TermThenKill {
			return host.Stop(ctx, process.ID(run.ID), process.StopGrace)
		}
		return host.Signal(ctx, process.ID(run.ID), signal, process.CauseSignal)
	})
	return cmp.Or(recording, err)
}

// Printed returns the offset of a running command's next output.
func (c *Commands) Printed(ctx context.Context, run fleet.CommandRun) (offset int64, err error) {
	err = c.control(ctx, run, func(host sandbox.Host) error {
		status, err := host.Status(ctx, process.ID(run.ID))
		offset = max(status.Printed, 0)
		return err
	})
	return offset, err
}

// HangUp closes a terminal whose user is no longer allowed to use it.
func (c *Commands) HangUp(run fleet.CommandRun) error {
	ctx, cancel := context.WithTimeout(c.jobs.Context(), settings.KillTimeout)
	defer cancel()
	return c.control(ctx, run, func(host sandbox.Host) error {
		return host.Signal(ctx, process.ID(run.ID), process.Kill, process.CauseHangUp)
	})
}

// edit changes the record of a command that is still running.
func (c *Commands) edit(
	ctx context.Context,
	run fleet.CommandRun,
	cause fleet.Cause,
	edit func(lifecycle.WorkRecord, *fleet.CommandRun),
) error {
	return c.db.RecordWork(ctx, lifecycle.Lease{}, run.Session, cause, func(rec lifecycle.WorkRecord) error {
		rec.EditRunning(run.ID, func(run *fleet.CommandRun) { edit(rec, run) })
		return nil
	})
}

// control calls do with the host of a running command, and makes sure that this replica follows the command.
func (c *Commands) control(ctx context.Context, run fleet.CommandRun, do func(sandbox.Host) error) error {
	ended := errs.Errorf(errs.CodeConflict, "command %s is no longer running", run.ID)
	if !run.Running() {
		return ended
	}
	err := c.withHost(ctx, run.Session, func(ref sandbox.Ref, host sandbox.Host) error {
		if ref != run.Sandbox {
			return ended
		}
		if err := do(host); !errors.Is(err, process.ErrUnknown) {
			return err
		}
		return ended
	})
	adoptErr := c.Adopt(ctx, run) // This runs after a failure too, since a follower records what became of the command.
	return cmp.Or(err, adoptErr)
}

// Dial connects to a port on the loopback of the session's sandbox. It never
// provisions or wakes, and is not activity.
func (c *Commands) Dial(ctx context.Context, key fleet.SessionKey, port uint16) (conn net.Conn, err error) {
	err = c.withHost(ctx, key, func(_ sandbox.Ref, host sandbox.Host) (err error) {
		conn, err = host.Dial(ctx, port)
		return err
	})
	return conn, err
}

// withHost calls do if the session's sandbox is running, and puts its error in the session's terms.
func (c *Commands) withHost(ctx context.Context, key fleet.SessionKey, do func(sandbox.Ref, sandbox.Host) error) error {
	res, err := c.uses.Running(ctx, key)
	if err != nil {
		return err
	}
	host, err := c.settings.Host(res.Sandbox)
	if err != nil {
		return err
	}
	return c.uses.Explain(ctx, c.settings.Configured(res.Sandbox.Provider), key, res.Sandbox.ID, do(res.Sandbox, host))
}
