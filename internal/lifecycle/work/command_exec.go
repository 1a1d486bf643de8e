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

// Exec resolves the session, starts a command and waits for it. The session counts
// as active meanwhile. If the caller hangs up, the command is killed.
func (c *Commands) Exec(
	ctx context.Context,
	key fleet.SessionKey,
	cmd sandbox.Command,
	actor fleet.Actor,
) (sandbox.ExecResult, fleet.Resolution, error) {
	cmd.Shell = cmp.Or(cmd.Shell, sandbox.DefaultShell)
	cmd, err := c.admit(ctx, key, cmd)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	u, err := c.uses.Begin(ctx, key, fleet.ActivityExec, actor)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	defer u.Finish()
	f, _ := c.claim(c.newRun(key, u.Resolution().Sandbox, u.Actor(), cmd))
	defer f.close()
	if err := f.start(u, cmd.Spec()); err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, f.failStart(u, err)
	}
	result, err := f.await(u)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	exit := process.Exit{Code: result.ExitCode, Cause: result.Cause}
	err = u.Acknowledge(func(rec lifecycle.WorkRecord) {
		f.recordExit(rec, exit)
	})
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, f.fail(err)
	}
	f.release()
	return result, u.Resolution(), nil
}

func (f *follower) await(u *lifecycle.Use) (sandbox.ExecResult, error) {
	w := settings.Watch(u.Context(), f.run.Timeout+settings.ChangeTimeout)
	var output sandbox.ExecOutput
	exit, err := f.follow(w.Context, output.Add)
	err = w.End(err)
	if err == nil {
		return output.Result(exit), nil
	}
	f.giveUp(err, true)
	if errors.Is(err, process.ErrUnknown) && u.Context().Err() == nil {
		return sandbox.ExecResult{}, errs.Errorf(errs.CodeCommandLost, "the command was lost: %s", whyLost(err)).
			WithRemedy("It may have run in part. Check before you repeat it.")
	}
	return sandbox.ExecResult{}, u.Failure(err)
}
