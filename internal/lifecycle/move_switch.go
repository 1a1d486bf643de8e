package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// A switch holds new calls while it waits for those under way. If they outlast its
	// patience it lets the others through, and tries again with more.
	firstPatience = 2 * time.Second
	lastPatience  = 30 * time.Second
	// announceWithin is how long a use that began before the move may go unrecorded.
	announceWithin = 2 * HeartbeatEvery
)

// awaitCommands waits, without holding any call, until no command has run for longer than patience.
func (m *mover) awaitCommands(patience time.Duration) error {
	isLong := func(run fleet.CommandRun) bool { return !run.Background && m.now().Sub(run.Started) > patience }
	pace := background.Pace{First: movePoll, Most: 2 * time.Second}
	return background.Until(m.ctx, pace, func() (bool, error) {
		session, err := m.db.Get(m.ctx, m.key)
		if err != nil || session.SandboxState != sandbox.StateRunning {
			return true, err
		}
		runs, err := m.db.RunningIn(m.ctx, m.key)
		if err != nil {
			return false, err
		}
		long := slices.IndexFunc(runs, isLong)
		if long < 0 || m.opts.StopCommands {
			return true, background.Sleep(m.ctx, m.move.Began.Add(announceWithin).Sub(m.now()))
		}
		if _, err := m.report("it waits for command " + string(runs[long].ID) + " to end"); err != nil {
			return false, err
		}
		m.renewals.keepRunning(m.ctx, m.to, m.move.Sandbox, settings.TransferTimeout)
		return false, nil
	})
}

// switchOver holds the session's calls, copies the last difference, and binds the new sandbox.
func (m *mover) switchOver(patience time.Duration) error {
	var old sandbox.Ref
	held := false
	err := m.sessions.withLockRetrying(m.ctx, m.key, m.move.Cause, func(l *sessionLock) error {
		if held { // The new sandbox may have half of the last difference.
			return errs.Errorf(errs.CodeSandboxBusy, "the move was interrupted at its last step")
		}
		began := time.Now()
		if err := m.holdCalls(l, patience); err != nil {
			return err
		}
		old = l.session.Binding()
		held = true
		return m.copyRestAndBind(l, began)
	})
	if err != nil {
		return err
	}
	// Reads that began in the old sandbox get a moment to finish. A failed delete is retried in the background.
	if background.Sleep(m.ctx, deleteGrace) == nil {
		_ = m.removals.run(m.ctx, m.db.store.Lease, old)
	}
	return nil
}

// holdCalls takes the workspace from its users, once none is at work in it.
func (m *mover) holdCalls(l *sessionLock, patience time.Duration) error {
	if err := l.finishChange(); err != nil {
		return err
	}
	err := l.commit(func(c *change) error {
		if err := m.recheck(c); err != nil {
			return err
		}
		if c.session.Doing != "" {
			return errStillBusy
		}
		c.beginTransition(fleet.Moving)
		return nil
	})
	if err != nil {
		return err
	}
	// Commands in the background stop too, or they would write on after the last copy.
	how := quieting{patience: patience, stop: stopBackground}
	if m.opts.StopCommands {
		how.stop = stopCommands
	}
	return l.quieten(how)
}

func (m *mover) copyRestAndBind(l *sessionLock, heldSince time.Time) (err error) {
	old := l.session.Binding()
	asleep := l.session.SandboxState.Asleep()
	if from := m.settings.Configured(old.Provider); from != nil && from.MustWakeToRead(l.session.SandboxState) {
		defer func() {
			if err != nil && l.ctx.Err() == nil {
				// It was woken for the archive. Should this fail, a scan sees it running.
				_ = from.Pause(l.ctx, old.ID)
			}
		}()
	}
	if from := m.settings.Configured(old.Provider); from != nil && !asleep {
		from.Halt(l.ctx, old.ID) // What commands left running would write on after the last copy.
	}
	// The store is not read back while calls wait, since the new sandbox is compared with the archive.
	last, err := l.save(old, fleet.CauseArchive, "before it was moved", saveOptions{})
	if err != nil || last.ID == "" {
		return cmp.Or(err, errMoveCalledOff)
	}
	if _, err := m.advance(l.ctx, last); err != nil {
		return err
	}
	remote, err := m.settleTarget(l.ctx, asleep)
	if err != nil {
		return err
	}
	err = l.commit(func(c *change) error {
		if err := m.recheck(c); err != nil {
			return err
		}
		return m.bind(c, remote, last, time.Since(heldSince))
	})
	if err == nil {
		m.renewals.renew(l.ctx, l.session, 0)
	}
	return err
}

// settleTarget checks that the new sandbox still runs, and puts it to sleep if the old one slept.
func (m *mover) settleTarget(ctx context.Context, asleep bool) (sandbox.Remote, error) {
	remote, err := m.to.Get(ctx, m.move.Sandbox)
	switch {
	case err == nil && remote.State != sandbox.StateRunning:
		return remote, errs.Errorf(errs.CodeProviderUnavailable, "the new sandbox on %s is %s", m.to.Name, remote.State)
	case err != nil || !asleep || m.to.Pauser == nil:
		return remote, err
	}
	if err := m.to.Pause(ctx, remote.ID); err != nil {
		return remote, err
	}
	remote, err = m.to.Get(ctx, remote.ID)
	if remote.State == sandbox.StateRunning {
		remote.State = sandbox.StatePaused // The provider's word may lag behind its pause.
	}
	if err == nil && !remote.State.Usable() {
		err = errs.Errorf(errs.CodeProviderUnavailable, "the new sandbox on %s is %s", m.to.Name, remote.State)
	}
	return remote, err
}

// bind is the one step at which the session changes sandboxes. It is not activity.
func (m *mover) bind(c *change, remote sandbox.Remote, last fleet.Checkpoint, held time.Duration) error {
	s := &c.session
	wakeUntil := s.WakeUntil
	s.Move = fleet.Move{}
	if err := c.finishFill(m.move.Target(), remote.State, last.ID, fleet.Moving); err != nil {
		return err
	}
	s.WakeUntil = wakeUntil
	s.Setup = m.setup
	s.RestoreFrom = last.ID
	s.MovedIn = s.Generation
	s.PendingOutcome = cmp.Or(s.PendingOutcome, fleet.Moved)
	c.notePause(remote)
	if remote.State.Asleep() {
		c.Emit(fleet.Event{Type: fleet.EventSandboxPaused, Sandbox: s.Binding()})
	}

	detail := "calls were held for " + held.Round(time.Millisecond).String()
	if last.LeftOutCount > 0 {
		paths := english.Plural(int(last.LeftOutCount), "path was", "paths were")
		detail += fmt.Sprintf(", and %s left out, such as %s", paths, last.LeftOut[0].Path)
	}
	c.takeRoute(m.route, detail)
	m.finish(c, detail, last.ID)
	return nil
}
