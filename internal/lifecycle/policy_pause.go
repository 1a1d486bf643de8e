package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (p *Policy) pauseIdle(ctx context.Context, answering map[sandbox.ProviderName]bool, except map[fleet.SessionKey]bool, started *startedJobs) error {
	shortest := p.policy().Shortest(func(r fleet.Rules) time.Duration { return r.PauseAfter })
	if shortest == 0 {
		return nil
	}
	for session, err := range p.store.IdleSessions(ctx, fleet.SessionRunning, p.now().Add(-shortest)) {
		if err != nil {
			return err
		}
		after := p.policy().For(session.Key.Tenant).PauseAfter
		due := func(session fleet.Session, now time.Time) bool {
			return session.Ready() && session.Idle(after, now) && !p.busy(session.Key)
		}
		if !answering[session.Provider] || p.configured(session.Provider).Pauser == nil || except[session.Key] || !due(session, p.now()) {
			continue
		}
		cause := byPolicy("idle for " + shortDuration(after) + " (pause_after)")
		started.add(p.startJob("pause/"+session.Key.String(), func(ctx context.Context) error {
			queue := p.configured(session.Provider).idlePauses
			if err := queue.Acquire(ctx, 1); err != nil {
				return err
			}
			defer queue.Release(1)
			return p.sessions.withLock(ctx, p.store.TryLease, session.Key, cause, func(l *sessionLock) error {
				// Each try may write an archive, so a failure is waited out in full.
				return l.pause(func(c *change) bool {
					return due(c.session, c.now) && !c.now.Before(c.bound().Problem.RetryAt) && !c.keepAwake()
				})
			})
		}))
	}
	return nil
}

// clearFailedPauses ends the alarm about a pause that nothing will try again, once
// its provider answers: a person's, or policy's on a session that is no longer idle.
func (p *Policy) clearFailedPauses(ctx context.Context, answering map[sandbox.ProviderName]bool) (err error) {
	walkErr := each(p.store.TroubledSandboxes(ctx), func(row fleet.Sandbox) {
		if !row.Problem.Pausing || !answering[row.Ref.Provider] || p.now().Before(row.Problem.RetryAt) {
			return
		}
		_, failure := p.commit(ctx, p.store, row.Session, bySystem(), func(c *change) error {
			stillDue := c.session.Idle(p.policy().For(row.Session.Tenant).PauseAfter, c.now) || reached(c.session.WakeUntil, c.now)
			if c.session.Binding() == row.Ref && c.bound().Problem.Pausing && !stillDue {
				c.clearProblem()
			}
			return nil
		})
		err = cmp.Or(err, failure)
	})
	return errors.Join(err, walkErr)
}
