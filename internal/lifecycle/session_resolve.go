package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/span"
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
func (s *Sessions) Resolve(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) (fleet.Resolution, error) {
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Resolution{}, err
	}
	for range maxTries {
		session, err := s.db.Get(ctx, key)
		if err != nil {
			return fleet.Resolution{}, err
		}
		if err := session.CheckWork(); err != nil {
			return fleet.Resolution{}, err
		}
		res := session.Resolution(fleet.Reused)
		if !s.recentChecks.trusts(session, s.now()) || s.settings.NeedsSetup(session) {
			if res, err = s.resolveShared(ctx, key, actor); err != nil {
				return fleet.Resolution{}, err
			}
		} else if session.PendingOutcome == "" && session.WakeUntil.IsZero() && s.now().Sub(session.LastActive) < touchEvery {
			return res, nil
		}
		_, err = s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
			if !c.session.Matches(res) {
				return fleet.ErrInterrupted
			}
			if !c.session.WakeUntil.IsZero() || c.now.Sub(c.session.LastActive) >= touchEvery {
				c.Touch(fleet.ActivityResolve)
			}
			c.clearProblem()
			c.reportOutcome(&res)
			return nil
		})
		if !fleet.Interrupted(err) {
			return res, err
		}
	}
	return fleet.Resolution{}, fleet.SandboxBusy(key, "keeps changing")
}

// reportOutcome moves a pending outcome into a reply that is
// about to succeed, so that exactly one caller receives it.
func (c *change) reportOutcome(res *fleet.Resolution) {
	if c.session.PendingOutcome != "" {
		*res = c.session.Resolution(res.Outcome)
		c.session.PendingOutcome = ""
		c.session.RestoredFrom = time.Time{}
	}
}

// resolveShared lets concurrent callers in this process share one call of ensure.
func (s *Sessions) resolveShared(
	ctx context.Context,
	key fleet.SessionKey,
	actor fleet.Actor,
) (fleet.Resolution, error) {
	flight := s.resolves.DoChan(key.String(), func() (any, error) {
		var res fleet.Resolution
		err := <-s.jobs.SpawnFor(ctx, func(ctx context.Context) (err error) {
			ctx, work := span.Start(ctx, "resolve")
			res, err = s.ensure(ctx, key, fleet.Cause{Actor: actor})
			work.End(err, attribute.String("sandboard.outcome", string(res.Outcome)))
			return err
		})
		return res, err
	})
	select {
	case result := <-flight:
		return result.Val.(fleet.Resolution), result.Err
	case <-ctx.Done():
		return fleet.Resolution{}, context.Cause(ctx)
	}
}

// ensure gets the session a running sandbox. The warm path takes no lock and
// writes nothing.
func (s *Sessions) ensure(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) (fleet.Resolution, error) {
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Resolution{}, err
	}
	session, err := s.db.Get(ctx, key)
	if err != nil {
		return fleet.Resolution{}, err
	}
	if err := session.CheckWork(); err != nil {
		return fleet.Resolution{}, err
	}
	if session.PendingOutcome != "" && mustWriteStoreFirst(session) {
		// Whoever bound the sandbox died before the store heard of it. An old database would go back to the one before.
		s.checkpoints.writeStoreNow(ctx, key)
	}
	asked := s.now()
	outcome := fleet.Reused
	generation := session.Generation
	warm, err := s.isRunning(ctx, session)
	if err != nil {
		return fleet.Resolution{}, err
	}
	if !warm {
		if err := s.cancelIdleReap(ctx, session, cause); err != nil {
			return fleet.Resolution{}, err
		}
		err = s.withLockRetrying(ctx, key, cause, func(l *sessionLock) (err error) {
			outcome, err = l.ensure()
			session = l.session
			return err
		})
		if errors.Is(err, errCreateCancelled) {
			return fleet.Resolution{}, s.db.explainInterruption(ctx, key, sandbox.Ref{})
		}
		if err != nil {
			return fleet.Resolution{}, err
		}
		asked = s.now()
	}
	s.renewals.renew(ctx, session, 0)
	if s.settings.NeedsSetup(session) {
		if err := s.setups.SetUp(ctx, key); err != nil {
			return fleet.Resolution{}, err
		}
	}
	s.recentChecks.record(session, asked)
	return session.Resolution(outcomeSince(generation, session, outcome)), nil
}

// outcomeSince tells each caller who waited for a move, and not only the first.
func outcomeSince(generation int64, session fleet.Session, outcome fleet.Outcome) fleet.Outcome {
	if session.MovedSince(generation) && (outcome == fleet.Reused || outcome == fleet.Resumed) {
		return fleet.Moved
	}
	return outcome
}

func (s *Sessions) isRunning(ctx context.Context, session fleet.Session) (bool, error) {
	if !session.Ready() {
		return false, nil
	}
	prov, err := s.settings.Provider(session.Provider)
	if err != nil {
		return false, err
	}
	remote, err := prov.Get(ctx, session.Sandbox)
	return remote.State == sandbox.StateRunning, err
}

// cancelIdleReap cancels a reap for idleness, because the session is in use again.
func (s *Sessions) cancelIdleReap(ctx context.Context, session fleet.Session, cause fleet.Cause) error {
	if session.Doing != fleet.Removing {
		return nil
	}
	_, err := s.db.commit(ctx, session.Key, cause, func(c *change) error {
		if c.session.Doing != fleet.Removing {
			return nil
		}
		if row := c.bound(); row.Removal.Loss == fleet.LossIdle {
			c.Touch(fleet.ActivityResolve)
			c.skipRemoval(row, "Its session was used again.")
		}
		return nil
	})
	return err
}

func (l *sessionLock) ensure() (fleet.Outcome, error) {
	if err := cmp.Or(l.finishChange(), l.session.CheckWork()); err != nil {
		return "", err
	}
	if l.session.IsBound() {
		if outcome, err := l.makeRunning(fleet.EventSandboxResumed, "", func(c *change) {
			c.Touch(fleet.ActivityResolve)
		}); err != nil || l.session.IsBound() {
			return outcome, err
		}
	}
	return l.provision()
}

// makeRunning makes the bound sandbox run, and commits also with that. If the
// provider says that it never will, it releases the binding instead.
func (l *sessionLock) makeRunning(as fleet.EventType, detail string, also func(*change)) (fleet.Outcome, error) {
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return "", err
	}
	remote, err := prov.Get(l.ctx, l.session.Sandbox)
	if err != nil {
		return "", err
	}
	if !remote.State.Usable() {
		if err := l.readStore(); err != nil {
			return "", err
		}
	}
	outcome := fleet.Reused
	if remote.State.Asleep() {
		if !remote.PausedAt.IsZero() {
			err := l.commit(func(c *change) error {
				c.findPaused(remote)
				return nil
			})
			if err != nil || !l.session.IsBound() {
				return "", err
			}
		}
		if err := l.recordStop(remote); err != nil {
			return "", err
		}
		outcome = fleet.Resumed
		if prov.Caps.ResumesFresh {
			detail = strings.TrimSuffix("only /workspace was kept, and "+detail, ", and ")
		}
		if err := l.resume(prov, remote.ID); errors.Is(err, sandbox.ErrGone) {
			remote.State = sandbox.StateGone
		} else if err != nil {
			return "", err
		}
	}
	return outcome, l.commit(func(c *change) error {
		row := c.bound()
		if !remote.State.Usable() {
			c.recordLoss(row, remote.State)
			return nil
		}
		if c.session.Doing == fleet.Pausing {
			c.endTransition() // A pause that a crash cut short is not worth finishing now.
		}
		if outcome == fleet.Resumed || row.State != sandbox.StateRunning || as == fleet.EventSandboxWoken {
			c.Emit(fleet.Event{Type: as, Sandbox: row.Ref, Detail: detail})
		}
		if outcome == fleet.Resumed {
			c.session.RestartAt = time.Time{}
		}
		if remote.State == sandbox.StateStopped {
			c.session.Setup.Service = fleet.Service{} // It has lost its processes.
		}
		c.putState(row, sandbox.StateRunning)
		also(c)
		return nil
	})
}

// resume says in the session's history why a sandbox would not start.
func (l *sessionLock) resume(prov *settings.Provider, id sandbox.ID) error {
	// First, since the sandbox may start although the call fails.
	if prov.Caps.ResumesFresh {
		if err := l.commit(func(c *change) error {
			c.beginFreshRun(prov)
			return nil
		}); err != nil {
			return err
		}
	}
	failure := prov.Resume(l.ctx, id)
	l.sessions.health.noteCall(l.ctx, prov, fleet.CallResume, id, failure)
	if failure == nil || errors.Is(failure, sandbox.ErrGone) {
		return failure
	}
	return cmp.Or(l.commit(func(c *change) error {
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxResumeFailed,
			Sandbox: sandbox.Ref{Provider: prov.Name, ID: id},
			Detail:  failure.Error(),
		})
		return nil
	}), failure)
}

// beginFreshRun is for a sandbox that comes back with only its workspace, and with its provider's present settings.
func (c *change) beginFreshRun(prov *settings.Provider) {
	c.session.Setup = fleet.Setup{}
	if c.session.Shape.IsKnown() {
		c.session.Shape = prov.Make(c.session.Shape.Asked)
	}
}

// recentChecks remembers which sandboxes were just seen running.
type recentChecks struct {
	mu        sync.Mutex
	bySession map[fleet.SessionKey]recentCheck
}

type recentCheck struct {
	res fleet.Resolution
	at  time.Time
}

func (r *recentChecks) record(session fleet.Session, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bySession == nil {
		r.bySession = map[fleet.SessionKey]recentCheck{}
	}
	r.bySession[session.Key] = recentCheck{session.Resolution(fleet.Reused), at}
}

func (r *recentChecks) trusts(session fleet.Session, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	check, ok := r.bySession[session.Key]
	return ok && session.Matches(check.res) && now.Sub(check.at) < trustCheckFor
}

func (r *recentChecks) forget(key fleet.SessionKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.bySession, key)
}

func (r *recentChecks) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.bySession, func(_ fleet.SessionKey, check recentCheck) bool {
		return now.Sub(check.at) >= trustCheckFor
	})
}
