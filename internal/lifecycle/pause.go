package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Limits on waking a sandbox for a look.
const (
	DefaultWake = 15 * time.Minute
	MaxWake     = 4 * time.Hour
)

// drainFor is how long a pause waits for commands and uploads to finish.
const drainFor = 5 * time.Second

// Pause puts the session's sandbox to sleep, archiving it first if its files
// could not be read afterwards. It never provisions, and is refused while a
// command or an upload keeps running.
func (s *Service) Pause(ctx context.Context, key SessionKey, cause Cause) (Session, error) {
	return s.onSandbox(ctx, key, cause, func(t *turn) error {
		return t.pause(func(*change) bool { return true })
	})
}

// Resume makes the session's sandbox run, and counts as use. It never provisions.
func (s *Service) Resume(ctx context.Context, key SessionKey, cause Cause) (Session, error) {
	return s.onSandbox(ctx, key, cause, func(t *turn) error {
		_, err := t.revive(EventSandboxResumed, "", func(c *change) { c.touch(ActivityResume) })
		if err == nil {
			s.renew(t.ctx, t.session, 0)
		}
		return err
	})
}

// Wake runs a paused sandbox for a limited time, for someone to look at it. That
// is not use: it pauses again afterwards, and its idle time runs on.
func (s *Service) Wake(ctx context.Context, key SessionKey, d time.Duration, cause Cause) (Session, error) {
	if d = cmp.Or(d, DefaultWake); d < 0 || d > MaxWake {
		return Session{}, Invalid("a wake lasts more than nothing and at most %s", shortDuration(MaxWake))
	}
	return s.onSandbox(ctx, key, cause, func(t *turn) error {
		if t.session.ready() && t.session.WakeUntil.IsZero() {
			// Its owner may be using it: a wake must not schedule a pause.
			if running, err := s.isRunning(t.ctx, t.session); err != nil || running {
				return err
			}
		}
		_, err := t.revive(EventSandboxWoken, "it pauses again after "+shortDuration(d), func(c *change) {
			if until := c.now.Add(d); until.After(c.session.WakeUntil) {
				c.session.WakeUntil = until
			}
		})
		if err == nil {
			s.renew(t.ctx, t.session, d)
		}
		return err
	})
}

// onSandbox runs fn in a turn, on a session that has a sandbox before and after.
func (s *Service) onSandbox(ctx context.Context, key SessionKey, cause Cause, fn func(*turn) error) (Session, error) {
	if err := cause.check(); err != nil {
		return Session{}, err
	}
	err := s.detached(ctx, func(ctx context.Context) error {
		return s.takeTurn(ctx, key, cause, func(t *turn) error {
			err := t.finishRestore()
			if err == nil && t.session.IsBound() {
				err = fn(t)
			}
			if err == nil && !t.session.IsBound() {
				return NoLiveSandbox(key)
			}
			return err
		})
	})
	if err != nil {
		return Session{}, err
	}
	return s.Session(ctx, key)
}

// pause asks due inside the transaction that commits the intent, so that use
// which arrives just before it wins.
func (t *turn) pause(due func(*change) bool) error {
	b, err := t.s.backend(t.session.Provider)
	if err != nil {
		return err
	}
	if b.pauser == nil {
		return b.cannotPause()
	}
	wanted := false
	err = t.commit(func(c *change) error {
		if wanted = due(c); wanted {
			c.begin(Pausing)
		}
		return nil
	})
	if err != nil || !wanted {
		return err
	}
	if err := t.drain(); err != nil {
		return err
	}
	state, failure := t.putToSleep(b)
	if overtaken(failure) || !t.session.IsBound() {
		return failure
	}
	err = t.commit(func(c *change) error {
		c.rest()
		row := c.bound()
		switch {
		case failure != nil:
			if row.Problem.Message != failure.Error() {
				c.emit(Event{Type: EventSandboxPauseFailed, Sandbox: row.Ref, Detail: failure.Error()})
			}
			row.Problem = row.Problem.after(failure, c.now, 5*time.Second, 10*time.Minute)
			c.put(row)
		case !state.Usable():
			c.lose(row, state)
		default:
			if !row.State.Asleep() {
				c.emit(Event{Type: EventSandboxPaused, Sandbox: row.Ref})
				row.Problem = Problem{}
			}
			c.session.WakeUntil = time.Time{}
			c.putState(row, state)
		}
		return nil
	})
	return cmp.Or(err, failure)
}

// drain lets work that has begun finish, then takes the workspace from its users.
func (t *turn) drain() error {
	key := t.session.Key
	const step = 20 * time.Millisecond
	for waited := time.Duration(0); waited < drainFor && t.s.busy(key); waited += step {
		if err := sleep(t.ctx, step); err != nil {
			return err
		}
	}
	busy := false
	err := t.commit(func(c *change) error {
		if busy = t.s.busy(key) || c.now.Before(c.session.BusyUntil); busy {
			c.rest()
		} else {
			c.session.Epoch++
		}
		return nil
	})
	if err == nil && busy {
		return sandboxBusy(key, "is running a command or an upload").WithRemedy("Pause it when that has finished, or reclaim it.")
	}
	return err
}

// putToSleep returns the state that the sandbox is in afterwards.
func (t *turn) putToSleep(b *backend) (State, error) {
	remote, err := b.get(t.ctx, t.session.Sandbox)
	if err != nil || remote.State != StateRunning {
		return remote.State, err
	}
	if !b.caps.ReadsWhilePaused {
		// A pause loses nothing, so it goes on without an archive. History says so.
		if _, err := t.archiveBound("before it was paused"); overtaken(err) || !t.session.IsBound() {
			return StateGone, err
		}
	}
	if err := b.pause(t.ctx, remote.ID); !errors.Is(err, ErrSandboxGone) {
		return StatePaused, err
	}
	return StateGone, nil
}
