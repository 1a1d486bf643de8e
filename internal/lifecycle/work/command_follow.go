package work

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// keptOutput is how many bytes are kept of each end of each stream. keptRecording is the same for a terminal.
	keptOutput    = 64 << 10
	keptRecording = 1 << 20

	lostWithGuest   = "its sandbox restarted, or the guest program in it was killed"
	lostWithSandbox = "its sandbox vanished"
)

// follower collects a command's output, and records its end. Every replica may
// have one for the same command: the first to see the end records it.
type follower struct {
	commands *Commands
	run      fleet.CommandRun
	// use is nil while the caller of Exec holds a use for the command.
	use *lifecycle.Use
	// seen means that the guest is known to have had the process.
	seen   bool
	kept   process.Log
	offset int64
	done   chan struct{}
	// recorded is the command as this follower ended it, if it did.
	recorded fleet.CommandRun
	// outcome is what the journal said at the command's end.
	outcome *journal.Outcome
}

// claim returns a new follower. It reports false if this replica already has one for the command.
func (c *Commands) claim(run fleet.CommandRun) (*follower, bool) {
	f := &follower{
		commands: c,
		run:      run,
		kept:     process.Log{Head: keptOutput, Tail: keptOutput},
		done:     make(chan struct{}),
	}
	if run.Terminal {
		f.kept = process.Log{Head: keptRecording, Tail: keptRecording}
	}
	_, taken := c.followed.LoadOrStore(run.ID, f)
	return f, !taken
}

func (f *follower) close() {
	f.commands.followed.Delete(f.run.ID)
	close(f.done)
}

// Adopt follows a running command, whichever replica started it.
func (c *Commands) Adopt(ctx context.Context, run fleet.CommandRun) error {
	if _, followed := c.followed.Load(run.ID); followed || !run.Running() {
		return nil
	}
	session, err := c.db.Get(ctx, run.Session)
	if err != nil || frozen(session, run) {
		return err
	}
	if f, claimed := c.claim(run); claimed {
		f.takeOver(session.Epoch)()
	}
	return nil
}

// frozen reports whether the command's sandbox is paused, with no change under way.
func frozen(session fleet.Session, run fleet.CommandRun) bool {
	paused := session.SandboxState == sandbox.StatePaused && session.Doing == ""
	return paused && session.Binding() == run.Sandbox
}

// takeOver makes the command this replica's work, which goes on once follow is called.
func (f *follower) takeOver(epoch int64) (follow func()) {
	c := f.commands
	f.use = c.uses.TakeOver(f.run, epoch)
	return func() {
		c.jobs.Spawn(func(context.Context) error {
			defer f.close()
			defer f.use.Finish()
			exit, err := f.follow(f.use.Context(), nil)
			if err != nil {
				f.giveUp(err, false)
			} else if f.commit(func(rec lifecycle.WorkRecord) { f.recordExit(rec, exit) }) == nil {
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
	how := process.Follow{Paced: f.run.Cell != nil} // A result with a gap in it is of no use.
	exit, err := f.commands.attach(ctx, f.run, how, f.seen, func(chunk process.Chunk) error {
		f.keep(chunk)
		if also != nil {
			return also(chunk)
		}
		return nil
	})
	if err != nil {
		return f.commands.explainStop(ctx, f.run, err)
	}
	f.outcome = exit.Journal
	return exit, nil
}

// attach follows a process through outages, until it ends or its sandbox is paused,
// gone or given up. Unless seen is set, a young process that the guest does not know may still be starting.
func (c *Commands) attach(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	seen bool,
	visit func(process.Chunk) error,
) (process.Exit, error) {
	var stopped error
	for try := 0; ; try++ {
		exit, err := c.attachOnce(ctx, run, how, func(chunk process.Chunk) error {
			how.From = chunk.End()
			seen = true
			try = 0
			stopped = visit(chunk)
			return stopped
		})
		switch {
		case err == nil || stopped != nil || errors.Is(err, fleet.ErrInterrupted):
			return exit, err
		case errors.Is(err, process.ErrUnknown) && (seen || c.now().Sub(run.Started) > startTimeout):
			return exit, err
		case errors.Is(err, sandbox.ErrGone), errors.Is(err, sandbox.ErrPaused) && try > 2:
			c.scans.RecheckSoon(run.Sandbox)
			return exit, err
		case errors.Is(err, errRestarting):
			try = 0
		}
		delay := background.Backoff(try, 20*time.Millisecond, 2*time.Second)
		if err := background.Sleep(ctx, delay); err != nil {
			return exit, err
		}
	}
}

// errRestarting is a pause under way, which may be over in a moment or called off.
var errRestarting = errors.New("the sandbox is being paused")

func (c *Commands) attachOnce(
	ctx context.Context,
	run fleet.CommandRun,
	how process.Follow,
	visit func(process.Chunk) error,
) (process.Exit, error) {
	session, err := c.db.Get(ctx, run.Session)
	if err != nil {
		return process.Exit{}, err
	}
	host, err := c.settings.Host(run.Sandbox)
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
	c := f.commands
	session, err := c.db.Get(c.jobs.Context(), f.run.Session)
	if err != nil {
		return
	}
	record := func(rec lifecycle.WorkRecord) { f.update(rec, func(*fleet.CommandRun) {}) }
	row, _ := c.db.Sandbox(c.jobs.Context(), f.run.Sandbox)
	switch {
	case givenUp(session, f.run) && removedOnPurpose(session, row):
		exit, _ := f.kill(process.CauseRemoved)
		record = func(rec lifecycle.WorkRecord) { f.recordExit(rec, exit) }
	case givenUp(session, f.run) || errors.Is(why, sandbox.ErrGone):
		record = func(rec lifecycle.WorkRecord) { f.recordLoss(rec, lostWithSandbox) }
	case errors.Is(why, process.ErrUnknown):
		record = func(rec lifecycle.WorkRecord) { f.recordLoss(rec, whyLost(why)) }
	case callerLeft:
		if exit, err := f.kill(process.CauseHangUp); err == nil {
			defer f.release()
			record = func(rec lifecycle.WorkRecord) { f.recordExit(rec, exit) }
		}
	}
	_ = f.commit(record)
}

func removedOnPurpose(session fleet.Session, row fleet.Sandbox) bool {
	lost := row.Removal.Loss == fleet.LossVanished || row.Removal.Loss == fleet.LossRolledBack
	removalRequested := row.Removal.Cause != fleet.Cause{} && !lost
	return session.IsEnded() || session.Doing == fleet.Restoring || removalRequested
}

// kill kills the process and returns how it ended, which may have been by itself. With an
// error, it returns the exit that the process will have had once its sandbox is deleted.
func (f *follower) kill(cause process.Cause) (process.Exit, error) {
	ctx, cancel := context.WithTimeout(f.commands.jobs.Context(), settings.KillTimeout)
	defer cancel()
	id := process.ID(f.run.ID)
	killed := process.Exit{Code: process.KilledCode, Cause: cause}
	host, err := f.commands.settings.Host(f.run.Sandbox)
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
	f.outcome = exit.Journal
	return exit, nil
}

// release has the command's changes saved, and lets the guest forget the process. If the call
// fails, the guest forgets it later anyway.
func (f *follower) release() {
	f.commands.checkpoints.SaveOutcome(f.run.Session, f.outcome)
	f.releaseProcess()
}

func (f *follower) releaseProcess() {
	host, err := f.commands.settings.Host(f.run.Sandbox)
	if err != nil {
		return
	}
	f.commands.jobs.Spawn(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, settings.KillTimeout)
		defer cancel()
		return host.Release(ctx, process.ID(f.run.ID))
	})
}
