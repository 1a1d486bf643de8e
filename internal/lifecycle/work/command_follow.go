package work

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// keptOutput is kept of each end of each stream, and keptRecording of a terminal.
	keptOutput    = 64 << 10
	keptRecording = 1 << 20

	lostWithGuest   = "its sandbox restarted, or the guest program in it was killed"
	lostWithSandbox = "its sandbox vanished"
)

// follower collects a command's output, and records its end. Every replica may
// have one for the same command: the first to see the end records it.
type follower struct {
	p   *Commands
	run fleet.CommandRun
	// use is nil while the caller of Exec stands for the command.
	use *lifecycle.Use
	// seen means that the guest is known to have had the process.
	seen   bool
	kept   process.Log
	offset int64
	done   chan struct{}
}

// claim returns a new follower, unless this replica has one for the command.
func (p *Commands) claim(run fleet.CommandRun) (*follower, bool) {
	f := &follower{p: p, run: run, kept: process.Log{Head: keptOutput, Tail: keptOutput}, done: make(chan struct{})}
	if run.Terminal {
		f.kept = process.Log{Head: keptRecording, Tail: keptRecording}
	}
	_, taken := p.followed.LoadOrStore(run.ID, f)
	return f, !taken
}

func (f *follower) close() {
	f.p.followed.Delete(f.run.ID)
	close(f.done)
}

// Adopt follows a running command, whichever replica started it.
func (p *Commands) Adopt(ctx context.Context, run fleet.CommandRun) error {
	if _, followed := p.followed.Load(run.ID); followed || !run.Running() {
		return nil
	}
	session, err := p.db.Get(ctx, run.Session)
	if err != nil || frozen(session, run) {
		return err
	}
	if f, claimed := p.claim(run); claimed {
		f.takeOver(session.Epoch)()
	}
	return nil
}

func frozen(session fleet.Session, run fleet.CommandRun) bool {
	return session.Binding() == run.Sandbox && session.SandboxState == sandbox.StatePaused && session.Doing == ""
}

// takeOver makes the command this replica's work, which goes on once follow is called.
func (f *follower) takeOver(epoch int64) (follow func()) {
	p := f.p
	f.use = p.uses.TakeOver(f.run, epoch)
	return func() {
		p.jobs.Spawn(func(context.Context) error {
			defer f.close()
			defer f.use.Finish()
			exit, err := f.follow(f.use.Context(), nil)
			if err != nil {
				f.giveUp(err, false)
			} else if f.commit(func(c lifecycle.WorkRecord) { f.recordExit(c, exit) }) == nil {
				f.release()
			}
			return nil // What was not recorded is adopted again.
		})
	}
}

func (f *follower) keep(chunk process.Chunk) {
	f.kept.Append(chunk)
	f.seen = true
	f.offset = chunk.End()
}

func (f *follower) follow(ctx context.Context, also func(process.Chunk) error) (process.Exit, error) {
	exit, err := f.p.attach(ctx, f.run, process.Follow{}, f.seen, func(chunk process.Chunk) error {
		f.keep(chunk)
		if also != nil {
			return also(chunk)
		}
		return nil
	})
	if err != nil {
		return f.p.explainStop(ctx, f.run, err)
	}
	return exit, nil
}

// attach follows a process through outages, until it ends or its sandbox is paused,
// gone or given up. Unless it was seen, a young process may yet be starting.
func (p *Commands) attach(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	seen bool,
	visit func(process.Chunk) error,
) (process.Exit, error) {
	var stopped error
	for try := 0; ; try++ {
		exit, err := p.attachOnce(ctx, run, how, func(chunk process.Chunk) error {
			how.From = chunk.End()
			seen = true
			try = 0
			stopped = visit(chunk)
			return stopped
		})
		switch {
		case err == nil || stopped != nil || errors.Is(err, fleet.ErrInterrupted):
			return exit, err
		case errors.Is(err, process.ErrUnknown) && (seen || p.now().Sub(run.Started) > startTimeout):
			return exit, err
		case errors.Is(err, sandbox.ErrGone), errors.Is(err, sandbox.ErrPaused) && try > 2:
			p.scans.RecheckSoon(run.Sandbox)
			return exit, err
		case errors.Is(err, errRestarting):
			try = 0
		}
		if err := background.Sleep(ctx, background.Backoff(try, 20*time.Millisecond, 2*time.Second)); err != nil {
			return exit, err
		}
	}
}

// errRestarting is a pause under way, which may be over in a moment or called off.
var errRestarting = errors.New("the sandbox is being paused")

func (p *Commands) attachOnce(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	visit func(process.Chunk) error,
) (process.Exit, error) {
	session, err := p.db.Get(ctx, run.Session)
	if err != nil {
		return process.Exit{}, err
	}
	host, err := p.settings.Host(run.Sandbox)
	switch {
	case givenUp(session, run):
		return process.Exit{}, fleet.ErrInterrupted
	case err != nil:
		return process.Exit{}, err
	case session.SandboxState == sandbox.StateStopped:
		return process.Exit{}, process.ErrUnknown
	case frozen(session, run):
		return process.Exit{}, sandbox.ErrPaused
	}
	exit, err := host.Follow(ctx, process.ID(run.ID), how, visit)
	if session.Doing == fleet.Pausing && errors.Is(err, sandbox.ErrPaused) {
		err = errRestarting
	}
	return exit, err
}

// givenUp reports whether the command's sandbox is no longer its session's, or soon will not be.
func givenUp(session fleet.Session, run fleet.CommandRun) bool {
	return session.Binding() != run.Sandbox || session.Doing == fleet.Removing || session.Doing == fleet.Restoring
}

// giveUp records what became of a command that could not be followed to its end.
// One that lives on is adopted again.
func (f *follower) giveUp(why error, callerLeft bool) {
	p := f.p
	session, err := p.db.Get(p.jobs.Context(), f.run.Session)
	if err != nil {
		return
	}
	record := func(c lifecycle.WorkRecord) { f.update(c, func(*fleet.CommandRun) {}) }
	switch row, _ := p.db.Sandbox(p.jobs.Context(), f.run.Sandbox); {
	case givenUp(session, f.run) && removedOnPurpose(session, row):
		exit, _ := f.kill(process.CauseRemoved)
		record = func(c lifecycle.WorkRecord) { f.recordExit(c, exit) }
	case givenUp(session, f.run) || errors.Is(why, sandbox.ErrGone):
		record = func(c lifecycle.WorkRecord) { f.recordLoss(c, lostWithSandbox) }
	case errors.Is(why, process.ErrUnknown):
		record = func(c lifecycle.WorkRecord) { f.recordLoss(c, whyLost(why)) }
	case callerLeft:
		if exit, err := f.kill(process.CauseHangUp); err == nil {
			defer f.release()
			record = func(c lifecycle.WorkRecord) { f.recordExit(c, exit) }
		}
	}
	_ = f.commit(record)
}

func removedOnPurpose(session fleet.Session, row fleet.Sandbox) bool {
	lost := row.Removal.Loss == fleet.LossVanished || row.Removal.Loss == fleet.LossRolledBack
	return session.IsEnded() || session.Doing == fleet.Restoring || row.Removal.Cause != fleet.Cause{} && !lost
}

// kill returns how the process ended, which may have been by itself. With an
// error, that is how it will have ended if its sandbox is deleted.
func (f *follower) kill(cause process.Cause) (process.Exit, error) {
	ctx, cancel := context.WithTimeout(f.p.jobs.Context(), settings.KillTimeout)
	defer cancel()
	id := process.ID(f.run.ID)
	killed := process.Exit{Code: process.KilledCode, Cause: cause}
	host, err := f.p.settings.Host(f.run.Sandbox)
	if err != nil {
		return killed, err
	}
	if err := host.Signal(ctx, id, process.Kill, cause); err != nil {
		return killed, err
	}
	exit, err := host.Follow(ctx, id, process.Follow{From: f.offset}, func(chunk process.Chunk) error {
		f.keep(chunk)
		return nil
	})
	if err != nil {
		return killed, err
	}
	return exit, nil
}

// release lets the guest forget the process. If that fails, it does so in time.
func (f *follower) release() {
	if host, err := f.p.settings.Host(f.run.Sandbox); err == nil {
		f.p.jobs.Spawn(func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, settings.KillTimeout)
			defer cancel()
			return host.Release(ctx, process.ID(f.run.ID))
		})
	}
}
