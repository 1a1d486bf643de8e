package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Pause puts the session's sandbox to sleep, archiving it first if its files
// could not be read afterwards. It never provisions, and is refused while a
// command or an upload keeps running.
func (s *Sessions) Pause(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) (fleet.Session, error) {
	return s.onSandbox(ctx, key, cause, func(l *sessionLock) error {
		return l.pause(func(*change) bool { return true })
	})
}

// Resume makes the session's sandbox run, and counts as use. It never provisions.
func (s *Sessions) Resume(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) (fleet.Session, error) {
	return s.onSandbox(ctx, key, cause, func(l *sessionLock) error {
		if err := l.session.CheckWork(); err != nil {
			return err
		}
		_, err := l.makeRunning(fleet.EventSandboxResumed, "", func(c *change) { c.Touch(fleet.ActivityResume) })
		if err == nil {
			s.renewals.renew(l.ctx, l.session, 0)
		}
		return err
	})
}

// Wake runs a paused sandbox for a limited time, for someone to look at it. That
// is not use: it pauses again afterwards, and its idle time runs on.
func (s *Sessions) Wake(
	ctx context.Context,
	key fleet.SessionKey,
	d time.Duration,
	cause fleet.Cause,
) (fleet.Session, error) {
	d = cmp.Or(d, fleet.DefaultWake)
	if d < 0 || d > fleet.MaxWake {
		return fleet.Session{}, errs.Invalid(
			"a wake lasts more than nothing and at most %s",
			phrase.Duration(fleet.MaxWake),
		)
	}
	return s.onSandbox(ctx, key, cause, func(l *sessionLock) error {
		if err := l.session.CheckWork(); err != nil {
			return err
		}
		if l.session.Ready() && l.session.WakeUntil.IsZero() {
			// Its owner may be using it: a wake must not schedule a pause.
			if running, err := s.isRunning(l.ctx, l.session); err != nil || running {
				return err
			}
		}
		_, err := l.makeRunning(fleet.EventSandboxWoken, "it pauses again after "+phrase.Duration(d), func(c *change) {
			if until := c.now.Add(d); until.After(c.session.WakeUntil) {
				c.session.WakeUntil = until
			}
		})
		if err == nil {
			s.renewals.renew(l.ctx, l.session, d)
		}
		return err
	})
}

// onSandbox runs fn under the lock, on a session that has a sandbox before and after.
func (s *Sessions) onSandbox(
	ctx context.Context,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*sessionLock) error,
) (fleet.Session, error) {
	if err := cause.Check(); err != nil {
		return fleet.Session{}, err
	}
	err := s.jobs.Detached(ctx, func(ctx context.Context) error {
		return s.withLockRetrying(ctx, key, cause, func(l *sessionLock) error {
			err := l.finishChange()
			if err == nil && l.session.IsBound() {
				err = fn(l)
			}
			if err == nil && !l.session.IsBound() {
				return fleet.NoLiveSandbox(key)
			}
			return err
		})
	})
	if err != nil {
		return fleet.Session{}, err
	}
	return s.db.Get(ctx, key)
}

// pause pauses the sandbox if due says so. It calls due inside the transaction that
// commits the intent, so that a use which arrives just before it wins.
func (l *sessionLock) pause(due func(*change) bool) error {
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return err
	}
	if prov.Pauser == nil {
		return prov.CannotPause()
	}
	wanted := false
	err = l.commit(func(c *change) error {
		wanted = due(c)
		if wanted {
			c.beginTransition(fleet.Pausing)
		}
		return nil
	})
	if err != nil || !wanted {
		return err
	}
	how := quieting{patience: quietWait, stop: stopNothing}
	if l.session.IsSuspended() {
		how = quieting{patience: time.Millisecond, stop: stopCallers}
	}
	err = l.quieten(how)
	if errors.Is(err, errStillBusy) {
		return fleet.SandboxBusy(l.session.Key, "is running a command or an upload").
			WithRemedy("Pause it when that has finished, or reclaim it.")
	}
	if err != nil {
		return err
	}
	remote, failure := l.pauseAtProvider(prov)
	if fleet.Interrupted(failure) || !l.session.IsBound() {
		return failure
	}
	err = l.commit(func(c *change) error {
		c.endTransition()
		c.recordPause(remote, failure)
		if failure == nil {
			c.session.WakeUntil = time.Time{}
		}
		return nil
	})
	return cmp.Or(err, failure)
}

// recordPause records how a pause of the session's sandbox went.
func (c *change) recordPause(remote sandbox.Remote, failure error) {
	switch row := c.bound(); {
	case failure != nil:
		if row.Problem.Message != failure.Error() {
			c.Emit(fleet.Event{Type: fleet.EventSandboxPauseFailed, Sandbox: row.Ref, Detail: failure.Error()})
		}
		row.Problem = background.NextProblem(row.Problem, failure, c.now, 5*time.Second, 10*time.Minute)
		row.Problem.Pausing = true
		row.Problem.Automatic = c.cause.Actor.Name == fleet.ActorPolicy
		c.put(row)
	case !remote.State.Usable():
		c.recordLoss(row, remote.State)
	case !c.notePause(remote):
		if !row.State.Asleep() {
			c.Emit(fleet.Event{Type: fleet.EventSandboxPaused, Sandbox: row.Ref})
		}
		row = c.bound()
		if !row.State.Asleep() || row.Problem.Pausing {
			row.Problem = fleet.Problem{}
		}
		c.putState(row, remote.State)
	}
}

// pauseAtProvider pauses the sandbox, and returns it as it is afterwards.
func (l *sessionLock) pauseAtProvider(prov *settings.Provider) (sandbox.Remote, error) {
	if l.cause.Actor.Name == fleet.ActorPolicy && prov.Caps.ReadsWhilePaused && !l.session.IsSuspended() {
		// With an archive to write, the transfer sets the pace instead.
		if err := prov.Bulk.Acquire(l.ctx, 1); err != nil {
			return sandbox.Remote{}, err
		}
		defer prov.Bulk.Release(1)
	}
	remote, err := prov.Get(l.ctx, l.session.Sandbox)
	if err != nil || remote.State != sandbox.StateRunning {
		return remote, err
	}
	if prov.Caps.ResumesFresh {
		_ = l.killCommands(quieting{}) // The pause ends them anyway. This way their records say why.
	}
	if !prov.Caps.ReadsWhilePaused {
		// A pause loses nothing, so it goes on without an archive. History says so.
		_, err := l.archive(l.session.Binding(), "before it was paused", false)
		if fleet.Interrupted(err) || !l.session.IsBound() {
			return remote, err
		}
	} else if l.session.Journaling().SetAside {
		l.sessions.checkpoints.saveStepsBriefly(l.ctx, l.session.Key)
	}
	switch err := prov.Pause(l.ctx, remote.ID); {
	case errors.Is(err, sandbox.ErrGone):
		remote.State = sandbox.StateGone
	case err != nil:
		return remote, err
	case !prov.Caps.ReadsWhilePaused:
		// Its files are in a snapshot now, and only the provider can say in which.
		if after, err := prov.Get(l.ctx, remote.ID); err != nil || after.State != sandbox.StateRunning {
			return after, err
		}
		fallthrough
	default:
		remote.State = sandbox.StatePaused
	}
	return remote, nil
}
