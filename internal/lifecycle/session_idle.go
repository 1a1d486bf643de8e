package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// PauseIfIdle pauses a session's sandbox if it has been idle for so long, and nobody holds its lock.
func (s *Sessions) PauseIfIdle(ctx context.Context, key fleet.SessionKey, after time.Duration) error {
	cause := fleet.ByPolicy("idle for " + phrase.Duration(after) + " (pause_after)")
	return s.withLock(ctx, s.db.store.TryLease, key, cause, func(l *sessionLock) error {
		return l.pause(func(c *change) bool {
			// Each try may write an archive, so a failure is waited out in full.
			return s.IsIdle(c.session, after) && !c.now.Before(c.bound().Problem.RetryAt) && !c.keepAwake()
		})
	})
}

// IsIdle reports whether a session's sandbox runs, and has gone unused for so long.
func (s *Sessions) IsIdle(session fleet.Session, after time.Duration) bool {
	return session.Ready() && session.Idle(after, s.now()) && !s.inFlight.busy(session.Key)
}

// ClearFailedPause ends the alarm about a pause that nothing will try again: a person's,
// or policy's on a session that is no longer idle.
func (s *Sessions) ClearFailedPause(ctx context.Context, row fleet.Sandbox) error {
	_, err := s.db.commit(ctx, row.Session, fleet.BySystem(), func(c *change) error {
		stillDue := c.session.Idle(s.settings.Policy().For(row.Session.Tenant).PauseAfter, c.now) ||
			fleet.Reached(c.session.WakeUntil, c.now)
		if c.session.Binding() == row.Ref && c.bound().Problem.Pausing && !stillDue {
			c.clearProblem()
		}
		return nil
	})
	return err
}

// keepAwake reports whether an E2B client's commands still run, and counts that as use.
// An idle pause would freeze them, and the client has asked for no pause.
func (c *change) keepAwake() bool {
	if c.session.Expires().IsZero() {
		return false
	}
	running, err := c.tx.RunningIn(c.session.Key)
	c.check(err)
	awake := slices.ContainsFunc(running, func(run fleet.CommandRun) bool { return run.Program != nil })
	if awake {
		c.Touch(fleet.ActivityExec)
	}
	return awake
}

// noteReap keeps the limit of the moment, which a reload may change before anyone asks why the sandbox went.
func (c *change) noteReap(before fleet.Session) {
	s := &c.session
	if s.Loss == before.Loss {
		return
	}
	s.ReapedAfter = 0
	if limit := c.settings.Policy.For(s.Key.Tenant).ReapAfter; s.Loss == fleet.LossIdle && c.now.Sub(s.LastActive) >= limit {
		s.ReapedAfter = limit
	}
}
