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
) (fleet.Executed, fleet.Resolution, error) {
	cmd.Shell = cmp.Or(cmd.Shell, sandbox.DefaultShell)
	var output sandbox.ExecOutput
	ended, res, err := c.runAndWait(ctx, key, cmd, actor, output.Add)
	if err != nil {
		return fleet.Executed{}, res, err
	}
	return fleet.Executed{ExecResult: output.Result(ended.exit), Run: ended.run}, res, nil
}

// ending is how a command ended, as its guest told it and as it is on record.
type ending struct {
	exit process.Exit
	run  fleet.CommandRun
}

func (c *Commands) runAndWait(
	ctx context.Context,
	key fleet.SessionKey,
	cmd sandbox.Command,
	actor fleet.Actor,
	visit func(process.Chunk) error,
) (ending, fleet.Resolution, error) {
	cmd, err := c.admit(ctx, key, cmd)
	if err != nil {
		return ending{}, fleet.Resolution{}, err
	}
	u, err := c.uses.Begin(ctx, key, fleet.ActivityExec, actor)
	if err != nil {
		return ending{}, fleet.Resolution{}, err
	}
	defer u.Finish()
	f, _ := c.claim(c.newRun(key, u.Resolution().Sandbox, u.Actor(), cmd))
	defer f.close()
	if err := f.start(u, cmd.Spec()); err != nil {
		return ending{}, fleet.Resolution{}, f.failStart(u, err)
	}
	exit, err := f.await(u, visit)
	if err != nil {
		return ending{}, fleet.Resolution{}, err
	}
	err = u.Acknowledge(func(rec lifecycle.WorkRecord) {
		f.recordExit(rec, exit)
	})
	if err != nil {
		return ending{}, fleet.Resolution{}, f.fail(err)
	}
	f.release()
	return ending{exit: exit, run: f.finalRecord(ctx)}, u.Resolution(), nil
}

func (f *follower) await(u *lifecycle.Use, visit func(process.Chunk) error) (process.Exit, error) {
	w := settings.Watch(u.Context(), f.run.Timeout+settings.ChangeTimeout)
	exit, err := f.follow(w.Context, visit)
	err = w.End(err)
	if err == nil {
		return exit, nil
	}
	f.giveUp(err, true)
	if errors.Is(err, process.ErrUnknown) && u.Context().Err() == nil {
		return exit, errs.Errorf(errs.CodeCommandLost, "the command was lost: %s", whyLost(err)).
			WithRemedy("It may have run in part. Check before you repeat it.")
	}
	return exit, u.Failure(err)
}

// finalRecord reads the command's record only if another replica was the one to end it.
func (f *follower) finalRecord(ctx context.Context) fleet.CommandRun {
	if f.recorded.ID != "" {
		return f.recorded
	}
	if run, err := f.commands.db.Command(ctx, f.run.ID); err == nil {
		return run
	}
	return f.run // The result matters more than who stopped it.
}
