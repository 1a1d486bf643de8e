package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Exec resolves the session, starts a command and waits for it. The session counts
// as active meanwhile. A caller who hangs up takes the command along.
func (p *Processes) Exec(ctx context.Context, key fleet.SessionKey, cmd sandbox.Command, actor fleet.Actor) (sandbox.ExecResult, fleet.Resolution, error) {
	cmd.Shell = cmp.Or(cmd.Shell, sandbox.DefaultShell)
	cmd, err := p.admit(ctx, key, cmd, cmd.Shell != sandbox.DefaultShell)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	u, err := p.uses.start(ctx, key, fleet.ActivityExec, actor, p.sessions.resolveShared)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	defer u.finish()
	f, _ := p.claim(p.newRun(key, u.res.Sandbox, u.cause.Actor, cmd))
	defer f.close()
	result, err := f.exec(u, cmd)
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, err
	}
	exit := process.Exit{Code: result.ExitCode, Cause: result.Cause}
	err = u.acknowledge(func(c *change) {
		u.reportOutcome(c)
		f.recordExit(c, exit)
	})
	if err != nil {
		return sandbox.ExecResult{}, fleet.Resolution{}, f.fail(err)
	}
	f.release()
	return result, u.res, nil
}

// exec does without the guest where there is none, or none yet.
func (f *follower) exec(u *use, cmd sandbox.Command) (sandbox.ExecResult, error) {
	hosts, plain := u.provider.Hosts, cmd.Shell == sandbox.DefaultShell
	var err error
	if hosts == nil || plain && !hosts.Ready() {
		f.run.Hosted = false
		err = u.recordStart(f.run)
	} else if err = f.start(u, cmd.Spec()); err == nil {
		return f.await(u)
	} else if plain && errs.CodeOf(err) == errs.CodeUnsupported {
		f.run.Hosted = false
		err = u.commit(func(c *change) { c.check(c.tx.PutCommand(f.run)) })
	} else {
		return sandbox.ExecResult{}, f.failStart(u, err)
	}
	if err != nil {
		return sandbox.ExecResult{}, err
	}
	return f.execDirectly(u, cmd)
}

func (f *follower) await(u *use) (sandbox.ExecResult, error) {
	ctx, cancel := context.WithTimeout(u.ctx, f.run.Timeout+changeTimeout)
	defer cancel()
	var output sandbox.ExecOutput
	exit, err := f.follow(ctx, output.Add)
	if err == nil {
		return output.Result(exit), nil
	}
	f.giveUp(err, true)
	if errors.Is(err, process.ErrUnknown) && u.ctx.Err() == nil {
		return sandbox.ExecResult{}, errs.Errorf(errs.CodeCommandLost, "the command was lost: %s", lostWithGuest).
			WithRemedy("It may have run in part. Check before you repeat it.")
	}
	return sandbox.ExecResult{}, u.failure(err)
}

func (f *follower) execDirectly(u *use, cmd sandbox.Command) (sandbox.ExecResult, error) {
	cmd.AwaitResume = u.awaitResume
	result, err := u.workspace.Exec(u.ctx, cmd)
	if err != nil {
		return result, f.fail(u.failure(err))
	}
	if result.TimedOut {
		result.Cause = process.CauseTimeout
	}
	secrets := cmd.Spec().Secrets().Finder()
	for i, data := range [][]byte{result.Stdout, result.StdoutTail, result.Stderr, result.StderrTail} {
		for part := range slices.Chunk(data, process.MaxChunk) {
			f.keep(process.Chunk{Offset: f.offset, Stream: []process.Stream{process.Stdout, process.Stderr}[i/2], Data: part, Secrets: secrets.Find(part)})
		}
		if i%2 == 0 && len(data) == sandbox.MaxOutput && result.Truncated {
			f.offset++ // How much is missing is not known, but that some is must show.
		}
	}
	return result, nil
}
