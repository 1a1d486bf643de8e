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

// Input writes to a command's standard input or terminal, and with last ends that.
func (p *Commands) Input(ctx context.Context, run fleet.CommandRun, data io.Reader, last bool) error {
	return p.control(ctx, run, func(host sandbox.Host) error { return host.Input(ctx, process.ID(run.ID), data, last) })
}

// Resize changes the size of a command's terminal.
func (p *Commands) Resize(ctx context.Context, run fleet.CommandRun, size process.Size) error {
	if err := p.control(ctx, run, func(host sandbox.Host) error {
		return host.Resize(ctx, process.ID(run.ID), size)
	}); err != nil {
		return err
	}
	return p.edit(ctx, run, fleet.Cause{}, func(_ lifecycle.WorkRecord, run *fleet.CommandRun) { run.Size = size })
}

// Signal signals a command's process group. One that has ended is left as it is.
func (p *Commands) Signal(ctx context.Context, run fleet.CommandRun, signal process.Signal, cause fleet.Cause) error {
	if !slices.Contains([]process.Signal{process.Interrupt, process.Terminate, process.Kill}, signal) {
		return errs.Invalid("signal must be INT, TERM or KILL, not %.20q", signal)
	}
	if err := cause.Check(); err != nil || !run.Running() {
		return err
	}
	var recording error
	err := p.control(ctx, run, func(host sandbox.Host) error {
		// First, so that whoever records the end knows why.
		recording = p.edit(ctx, run, cause, func(c lifecycle.WorkRecord, run *fleet.CommandRun) {
			c.RecordSignal(run, string(signal))
		})
		if recording != nil {
			return nil // It is no failure of the provider.
		}
		ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
		defer cancel()
		return host.Signal(ctx, process.ID(run.ID), signal, process.CauseSignal)
	})
	return cmp.Or(recording, err)
}

// Printed returns the offset of a running command's next output.
func (p *Commands) Printed(ctx context.Context, run fleet.CommandRun) (offset int64, err error) {
	err = p.control(ctx, run, func(host sandbox.Host) error {
		status, err := host.Status(ctx, process.ID(run.ID))
		offset = max(status.Printed, 0)
		return err
	})
	return offset, err
}

// HangUp closes a terminal whose person may no longer use it.
func (p *Commands) HangUp(run fleet.CommandRun) error {
	ctx, cancel := context.WithTimeout(p.jobs.Context(), settings.KillTimeout)
	defer cancel()
	return p.control(ctx, run, func(host sandbox.Host) error {
		return host.Signal(ctx, process.ID(run.ID), process.Kill, process.CauseHangUp)
	})
}

// edit changes the record of a command that is still running.
func (p *Commands) edit(
	ctx context.Context,
	run fleet.CommandRun,
	cause fleet.Cause,
	edit func(lifecycle.WorkRecord, *fleet.CommandRun),
) error {
	return p.db.RecordWork(ctx, lifecycle.Lease{}, run.Session, cause, func(c lifecycle.WorkRecord) error {
		c.EditRunning(run.ID, func(run *fleet.CommandRun) { edit(c, run) })
		return nil
	})
}

func (p *Commands) control(ctx context.Context, run fleet.CommandRun, do func(sandbox.Host) error) error {
	ended := errs.Errorf(errs.CodeConflict, "command %s is no longer running", run.ID)
	if !run.Running() {
		return ended
	}
	err := p.withHost(ctx, run.Session, func(ref sandbox.Ref, host sandbox.Host) error {
		if ref != run.Sandbox {
			return ended
		}
		if err := do(host); !errors.Is(err, process.ErrUnknown) {
			return err
		}
		return ended
	})
	return cmp.Or(err, p.Adopt(ctx, run))
}

// Dial connects to a port on the loopback of the session's sandbox. It never
// provisions or wakes, and is not activity.
func (p *Commands) Dial(ctx context.Context, key fleet.SessionKey, port uint16) (conn net.Conn, err error) {
	err = p.withHost(ctx, key, func(_ sandbox.Ref, host sandbox.Host) (err error) {
		conn, err = host.Dial(ctx, port)
		return err
	})
	return conn, err
}

// withHost calls do if the session's sandbox is running, and puts its error in the session's terms.
func (p *Commands) withHost(ctx context.Context, key fleet.SessionKey, do func(sandbox.Ref, sandbox.Host) error) error {
	res, err := p.uses.Running(ctx, key)
	if err != nil {
		return err
	}
	host, err := p.settings.Host(res.Sandbox)
	if err != nil {
		return err
	}
	return p.uses.Explain(ctx, p.settings.Configured(res.Sandbox.Provider), key, res.Sandbox.ID, do(res.Sandbox, host))
}
