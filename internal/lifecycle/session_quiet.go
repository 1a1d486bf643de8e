package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// quietWait is how long a pause or a rewind waits for commands and uploads to finish.
const quietWait = 5 * time.Second

var errStillBusy = errors.New("the session is still in use")

// quieting says what a pause, a rewind or a move does about the work under way.
type quieting struct {
	// patience is how long that work may take to end by itself.
	patience time.Duration
	stop     stopping
	// permit, if set, may refuse to have some commands killed. None of them then is.
	permit func([]fleet.CommandRun) error
}

// stopping is how much of a session's work is ended for it.
type stopping int

const (
	// stopNothing lets commands in the background go on.
	stopNothing stopping = iota
	// stopCallers refuses the calls that are under way, and kills nothing.
	stopCallers
	// stopBackground kills those, once all other work has ended by itself.
	stopBackground
	// stopCommands kills every command that outlasts the patience, but lets uploads finish.
	stopCommands
	// stopEverything kills commands at once, and refuses uploads that outlast the patience.
	stopEverything
)

// quieten is the one way to take a workspace from its users. The caller has begun a transition,
// so no new work starts. If work remains that may not be stopped, quieten ends that transition
// and returns errStillBusy.
func (l *sessionLock) quieten(how quieting) error {
	db := l.sessions.db
	if how.stop == stopEverything {
		// This comes first, so that their callers hear how they ended.
		if err := l.killCommands(how); err != nil {
			return err
		}
	}
	idle, err := db.awaitIdle(l.ctx, l.session.Key, how.patience, func(fleet.Session) bool { return true })
	if err != nil {
		return err
	}
	// A refusal must come while the workspace is still its users'.
	if how.stop == stopCommands || (how.stop == stopBackground && idle) || how.permit != nil {
		if err := l.killCommands(how); err != nil {
			return err
		}
	}
	busy := false
	err = l.commit(func(c *change) error {
		counts := func(by fleet.Activity) bool { return how.stop != stopCommands || by != fleet.ActivityExec }
		busy = how.stop != stopEverything && how.stop != stopCallers && db.inUse(c.session, counts)
		if busy {
			c.endTransition()
		} else {
			c.takeWorkspace()
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case busy:
		return errStillBusy
	case how.stop == stopEverything:
		return l.killCommands(how) // One may have been just starting.
	}
	return nil
}

// inUse reports whether any replica is doing work of a kind that counts.
func (d *DB) inUse(session fleet.Session, counts func(fleet.Activity) bool) bool {
	here := func(w *flight) bool { return counts(w.activity) }
	recorded := func(use fleet.Use) bool { return d.now().Before(use.Until) && counts(use.By) }
	return slices.ContainsFunc(d.inFlight.uses(session.Key), here) || slices.ContainsFunc(session.Uses, recorded)
}

// awaitIdle waits, while it matters, for the session's commands and uploads to end on every replica.
func (d *DB) awaitIdle(
	ctx context.Context,
	key fleet.SessionKey,
	patience time.Duration,
	matters func(fleet.Session) bool,
) (idle bool, err error) {
	pace := background.Pace{First: 2 * time.Millisecond, Most: 50 * time.Millisecond, Patience: patience}
	err = background.AWhile(ctx, pace, func() (bool, error) {
		session, err := d.SessionIfAny(ctx, key)
		idle = err == nil && !d.inUse(session, func(fleet.Activity) bool { return true })
		return idle || !matters(session), err
	})
	return idle, err
}

// awaitInterrupted gives the work that a sandbox was taken from time to die. A file that it
// moves during a save could be missed in both places.
func (d *DB) awaitInterrupted(ctx context.Context, key fleet.SessionKey, id sandbox.ID) error {
	_, err := d.awaitIdle(ctx, key, busyFor+HeartbeatEvery, func(session fleet.Session) bool {
		return session.LastSandbox == id && session.Doing != fleet.Pausing
	})
	return err
}

// killCommands kills all that the guest runs.
func (l *sessionLock) killCommands(how quieting) error {
	return l.killChosen(func(running []fleet.CommandRun) ([]fleet.CommandRun, error) {
		if how.permit == nil {
			return running, nil
		}
		return running, how.permit(running)
	})
}

// killChosen kills some of the running commands, and waits a little for the ends to be recorded.
func (l *sessionLock) killChosen(choose func(running []fleet.CommandRun) ([]fleet.CommandRun, error)) error {
	if l.session.SandboxState != sandbox.StateRunning {
		return nil
	}
	killed := map[fleet.CommandID]bool{}
	pace := background.Pace{First: 10 * time.Millisecond, Patience: settings.KillTimeout}
	return background.AWhile(l.ctx, pace, func() (bool, error) {
		running, err := l.sessions.db.RunningIn(l.ctx, l.session.Key)
		if err != nil {
			return false, err
		}
		running, err = choose(slices.DeleteFunc(running, func(run fleet.CommandRun) bool {
			return run.Sandbox != l.session.Binding()
		}))
		if err != nil {
			return false, err
		}
		for _, run := range running {
			if !killed[run.ID] {
				killed[run.ID] = true
				err = cmp.Or(err, l.kill(run))
			}
		}
		return len(running) == 0, err
	})
}

var stoppedFor = map[fleet.Transition]string{
	fleet.Rewinding: "a rewind",
	fleet.Moving:    "a move",
	fleet.Pausing:   "a pause",
}

func (l *sessionLock) kill(run fleet.CommandRun) error {
	host, err := l.sessions.settings.Host(run.Sandbox)
	if err != nil {
		return err
	}
	err = l.commit(func(c *change) error {
		c.EditRunning(run.ID, func(run *fleet.CommandRun) {
			c.RecordSignal(run, "KILL, for "+stoppedFor[c.session.Doing])
		})
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.ctx, settings.CallTimeout)
	defer cancel()
	err = host.Signal(ctx, process.ID(run.ID), process.Kill, process.CauseSignal)
	if err != nil && !errors.Is(err, process.ErrUnknown) {
		return errs.Unavailable("stop a command", err)
	}
	return nil
}
