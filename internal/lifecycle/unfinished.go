package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// StartUnfinished starts all that was committed but not finished, by this process or by one
// that died. With eager set it retries failures at once, since a restart may have fixed them.
func (core *Core) StartUnfinished(ctx context.Context, eager bool, started *background.Started) error {
	now := core.Now()
	start := func(name string, job func(context.Context) error) { started.Add(core.Jobs.Start(name, job)) }
	return errors.Join(
		core.Sessions.startFreezing(ctx, started),
		fleet.Each(core.DB.UnfinishedSessions(ctx), func(session fleet.Session) {
			if job := core.Sessions.unfinishedJob(session, now); job != nil {
				start(sessionLease(session.Key), job)
			}
			if service := session.Setup.Service; service.Due && !now.Before(service.RetryAt) && !session.IsSuspended() {
				start("service/"+session.Key.String(), func(ctx context.Context) error {
					return core.Sessions.setups.KeepServing(ctx, session.Key)
				})
			}
			if session.Move.UnderWay() {
				start("move/"+session.Key.String(), func(ctx context.Context) error {
					return core.Moves.settle(ctx, session)
				})
			}
		}),
		fleet.Each(core.DB.UnfinishedSandboxes(ctx), func(row fleet.Sandbox) {
			due := eager || !now.Before(row.Problem.RetryAt)
			if due && row.Removal.Phase != fleet.PhaseFilling {
				started.Add(core.removals.start(row.Ref))
			}
		}),
		fleet.Each(core.DB.UnfinishedCheckpoints(ctx), func(checkpoint fleet.Checkpoint) {
			start("sweep/"+string(checkpoint.ID), func(ctx context.Context) error {
				return core.Checkpoints.sweep(ctx, checkpoint)
			})
		}),
		fleet.Each(core.DB.ExpiredSessions(ctx, now), func(session fleet.Session) {
			if session.IsSuspended() {
				return
			}
			start("expire/"+session.Key.String(), func(ctx context.Context) error {
				return core.Sessions.TimeOut(ctx, session.Key)
			})
		}),
		fleet.Each(core.DB.SessionsToSave(ctx, now), func(session fleet.Session) {
			core.Checkpoints.startDue(session, now, started)
		}),
	)
}

// unfinishedJob returns what is left to do for a session, or nil if it must wait.
func (s *Sessions) unfinishedJob(session fleet.Session, now time.Time) func(context.Context) error {
	begun := session.Doing != "" || session.Attempt != ""
	due := fleet.Reached(session.WakeUntil, now) || fleet.Reached(session.RestartAt, now)
	switch {
	case session.IsEnded():
		return func(ctx context.Context) error { return s.finishEnd(ctx, session.Key) }
	case session.CheckUsable() != nil || session.Doing == fleet.Removing:
		return nil
	case !begun && !due:
		return nil
	}
	return func(ctx context.Context) error {
		return s.withLock(ctx, s.db.store.TryLease, session.Key, fleet.BySystem(), (*sessionLock).resumeUnfinished)
	}
}

// resumeUnfinished runs only with the session's lease, so whoever began the work is gone.
func (l *sessionLock) resumeUnfinished() error {
	switch {
	case l.session.Doing == fleet.Restoring || l.session.Doing == fleet.Rewinding || l.session.Doing == fleet.Moving:
		return l.finishChange()
	case l.session.Doing == fleet.Pausing:
		l.cause = l.session.Cause
		return l.pause(func(*change) bool { return true })
	case l.session.Attempt != "":
		return l.finishCreate()
	case fleet.Reached(l.session.RestartAt, l.sessions.now()):
		return l.restartRun()
	case l.session.IsBound():
		l.cause = fleet.ByPolicy("its wake is over")
		return l.pause(func(c *change) bool {
			return fleet.Reached(c.session.WakeUntil, c.now) && !c.now.Before(c.bound().Problem.RetryAt)
		})
	}
	return nil
}
