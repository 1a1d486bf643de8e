package lifecycle

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	// trustCheckFor is how long Resolve believes that a sandbox was running.
	trustCheckFor = time.Second
	// touchEvery spares a burst of resolves a write each.
	touchEvery = 100 * time.Millisecond
)

// Resolve returns the session's running sandbox: it reuses, resumes, recovers or
// creates one. Concurrent calls for one session share the work, which goes on
// even if they all hang up.
func (s *Service) Resolve(ctx context.Context, key SessionKey, actor Actor) (Resolution, error) {
	for range maxTries {
		session, err := s.Session(ctx, key)
		if err != nil {
			return Resolution{}, err
		}
		res := session.resolution(Reused)
		if !s.checks.trusts(session, s.now()) {
			if res, err = s.share(ctx, key, actor); err != nil {
				return Resolution{}, err
			}
		} else if session.Untold == "" && session.WakeUntil.IsZero() && s.now().Sub(session.LastActive) < touchEvery {
			return res, nil
		}
		_, err = s.commit(ctx, s.store, key, Cause{Actor: actor}, func(c *change) error {
			if !c.session.stands(res) {
				return errInterrupted
			}
			if !c.session.WakeUntil.IsZero() || c.now.Sub(c.session.LastActive) >= touchEvery {
				c.touch(ActivityResolve)
			}
			c.tell(&res)
			return nil
		})
		if !overtaken(err) {
			return res, err
		}
	}
	return Resolution{}, sandboxBusy(key, "keeps changing")
}

func (s Session) resolution(outcome Outcome) Resolution {
	res := Resolution{Outcome: outcome, Sandbox: s.Binding(), epoch: s.Epoch}
	if s.Untold != "" {
		res.Outcome, res.RestoredFrom = s.Untold, s.RestoredFrom
	}
	return res
}

// ready reports whether the session's sandbox takes work, as far as the database knows.
func (s Session) ready() bool {
	return s.IsBound() && !s.Watched && s.Doing == "" && s.SandboxState == StateRunning
}

// stands reports whether work may still start on what a resolve returned.
func (s Session) stands(res Resolution) bool {
	return s.ready() && s.Epoch == res.epoch && s.Binding() == res.Sandbox
}

// tell marks the session's news as delivered, by a reply that is about to succeed.
func (c *change) tell(res *Resolution) {
	if c.session.Untold != "" {
		*res = c.session.resolution(res.Outcome)
		c.session.Untold, c.session.RestoredFrom = "", time.Time{}
	}
}

// share joins or starts the one check of a session that this process has under way.
func (s *Service) share(ctx context.Context, key SessionKey, actor Actor) (Resolution, error) {
	flight := s.resolves.DoChan(key.String(), func() (any, error) {
		var res Resolution
		err := <-s.spawn(func(ctx context.Context) (err error) {
			res, err = s.ensure(ctx, key, Cause{Actor: actor})
			return err
		})
		return res, err
	})
	select {
	case result := <-flight:
		return result.Val.(Resolution), result.Err
	case <-ctx.Done():
		return Resolution{}, context.Cause(ctx)
	}
}

// ensure gets the session a running sandbox. The warm path takes no turn and
// writes nothing.
func (s *Service) ensure(ctx context.Context, key SessionKey, cause Cause) (Resolution, error) {
	session, err := s.Session(ctx, key)
	if err != nil {
		return Resolution{}, err
	}
	if err := session.usable(); err != nil {
		return Resolution{}, err
	}
	asked, outcome := s.now(), Reused
	warm, err := s.isRunning(ctx, session)
	if err != nil {
		return Resolution{}, err
	}
	if !warm {
		if err := s.spareFromIdleReap(ctx, session, cause); err != nil {
			return Resolution{}, err
		}
		err = s.takeTurn(ctx, key, cause, func(t *turn) (err error) {
			outcome, err = t.ensure()
			session = t.session
			return err
		})
		if errors.Is(err, errCreateCalledOff) {
			return Resolution{}, s.explainInterruption(ctx, key)
		} else if err != nil {
			return Resolution{}, err
		}
		asked = s.now()
	}
	s.renew(ctx, session, 0)
	s.checks.record(session, asked)
	return session.resolution(outcome), nil
}

func (s *Service) isRunning(ctx context.Context, session Session) (bool, error) {
	if !session.ready() {
		return false, nil
	}
	b, err := s.backend(session.Provider)
	if err != nil {
		return false, err
	}
	remote, err := b.get(ctx, session.Sandbox)
	return remote.State == StateRunning, err
}

// spareFromIdleReap calls off a reap whose premise, idleness, has just ended.
func (s *Service) spareFromIdleReap(ctx context.Context, session Session, cause Cause) error {
	if session.Doing != Removing {
		return nil
	}
	_, err := s.commit(ctx, s.store, session.Key, cause, func(c *change) error {
		if c.session.Doing != Removing {
			return nil
		}
		if row := c.bound(); row.Removal.Loss == LossIdle {
			c.touch(ActivityResolve)
			c.spare(row, "Its session was used again.")
		}
		return nil
	})
	return err
}

func (t *turn) ensure() (Outcome, error) {
	if err := t.finishRestore(); err != nil {
		return "", err
	}
	if t.session.IsBound() {
		if outcome, err := t.revive(EventSandboxResumed, "", func(c *change) { c.touch(ActivityResolve) }); err != nil || t.session.IsBound() {
			return outcome, err
		}
	}
	return t.provision()
}

// revive makes the bound sandbox run, and commits also with that. If the
// provider says that it never will, revive releases the binding instead.
func (t *turn) revive(as EventType, detail string, also func(*change)) (Outcome, error) {
	b, err := t.s.backend(t.session.Provider)
	if err != nil {
		return "", err
	}
	remote, err := b.get(t.ctx, t.session.Sandbox)
	if err != nil {
		return "", err
	}
	outcome := Reused
	if remote.State.Asleep() {
		outcome = Resumed
		if err := b.resume(t.ctx, remote.ID); errors.Is(err, ErrSandboxGone) {
			remote.State = StateGone
		} else if err != nil {
			return "", err
		}
	}
	return outcome, t.commit(func(c *change) error {
		row := c.bound()
		if !remote.State.Usable() {
			c.lose(row, remote.State)
			return nil
		}
		if c.session.Doing == Pausing {
			c.rest() // A pause that a crash cut short is not worth finishing now.
		}
		if outcome == Resumed || row.State != StateRunning || as == EventSandboxWoken {
			c.emit(Event{Type: as, Sandbox: row.Ref, Detail: detail})
		}
		c.putState(row, StateRunning)
		also(c)
		return nil
	})
}

// explainInterruption says why work in a session was not acknowledged.
func (s *Service) explainInterruption(ctx context.Context, key SessionKey) error {
	session, err := s.Session(ctx, key)
	if err != nil {
		return err
	}
	if err := session.usable(); err != nil {
		return err
	}
	return sandboxBusy(key, "was paused, removed or replaced meanwhile, so this call may not have taken effect")
}

// recentChecks remembers which sandboxes were just seen running.
type recentChecks struct {
	mu        sync.Mutex
	bySession map[SessionKey]recentCheck
}

type recentCheck struct {
	res Resolution
	at  time.Time
}

func (r *recentChecks) record(session Session, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bySession == nil {
		r.bySession = map[SessionKey]recentCheck{}
	}
	r.bySession[session.Key] = recentCheck{session.resolution(Reused), at}
}

func (r *recentChecks) trusts(session Session, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	check, ok := r.bySession[session.Key]
	return ok && session.stands(check.res) && now.Sub(check.at) < trustCheckFor
}

func (r *recentChecks) forget(key SessionKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.bySession, key)
}

func (r *recentChecks) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.bySession, func(_ SessionKey, check recentCheck) bool { return now.Sub(check.at) >= trustCheckFor })
}
