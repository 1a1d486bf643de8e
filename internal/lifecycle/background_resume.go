package lifecycle

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// ResumeUnfinished makes one pass over all that was committed but not finished, by this
// process or by one that died, and waits for what it starts.
func (e *Engine) ResumeUnfinished(ctx context.Context) error {
	var started startedJobs
	err := e.resumeUnfinished(ctx, false, &started)
	return errors.Join(err, started.wait(ctx))
}

// resumeUnfinished starts the work and does not wait. With eager set it retries
// failures at once, since a restart may have fixed them.
func (e *Engine) resumeUnfinished(ctx context.Context, eager bool, started *startedJobs) error {
	now := e.now()
	e.jobs.forgetOld(now)
	return errors.Join(
		e.Reviews.startImportIfDue(ctx, started),
		each(e.store.UnfinishedSessions(ctx), func(session fleet.Session) {
			if job := e.Sessions.unfinishedJob(session, now); job != nil {
				started.add(e.startJob(sessionLease(session.Key), job))
			}
			if session.Move.UnderWay() {
				started.add(e.startJob("move/"+session.Key.String(), func(ctx context.Context) error { return e.Plans.moves.settle(ctx, session) }))
			}
		}),
		each(e.store.UnfinishedSandboxes(ctx), func(row fleet.Sandbox) {
			if row.Removal.Phase != fleet.PhaseFilling && (eager || !now.Before(row.Problem.RetryAt)) {
				started.add(e.removals.start(row.Ref))
			}
		}),
		each(e.store.RunningCommands(ctx), func(run fleet.CommandRun) {
			_ = e.Processes.adopt(ctx, run) // The next pass tries again.
		}),
		each(e.store.UnfinishedPlans(ctx), func(plan fleet.Plan) { started.add(e.Plans.start(plan.ID)) }),
		each(e.store.UnfinishedCheckpoints(ctx), func(checkpoint fleet.Checkpoint) {
			started.add(e.startJob("sweep/"+string(checkpoint.ID), func(ctx context.Context) error { return e.Saves.sweep(ctx, checkpoint) }))
		}),
		each(e.store.ExpiredSessions(ctx, now), func(session fleet.Session) {
			started.add(e.startJob("expire/"+session.Key.String(), func(ctx context.Context) error { return e.Sessions.TimeOut(ctx, session.Key) }))
		}),
		each(e.store.SessionsToSave(ctx, now), func(session fleet.Session) { e.Saves.startDue(session, now, started) }),
	)
}

func each[T any](rows iter.Seq2[T, error], visit func(T)) error {
	for row, err := range rows {
		if err != nil {
			return err
		}
		visit(row)
	}
	return nil
}

// unfinishedJob returns what is left to do for a session, or nil if it must wait.
func (s *Sessions) unfinishedJob(session fleet.Session, now time.Time) func(context.Context) error {
	switch {
	case session.IsEnded():
		return func(ctx context.Context) error { return s.finishEnd(ctx, session.Key) }
	case session.CheckUsable() != nil || session.Doing == fleet.Removing:
		return nil
	case session.Doing == "" && session.Attempt == "" && !reached(session.WakeUntil, now) && !reached(session.RestartAt, now):
		return nil
	}
	return func(ctx context.Context) error {
		return s.withLock(ctx, s.store.TryLease, session.Key, bySystem(), (*sessionLock).resumeUnfinished)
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
	case reached(l.session.RestartAt, l.sessions.now()):
		return l.restartRun()
	case l.session.IsBound():
		l.cause = byPolicy("its wake is over")
		return l.pause(func(c *change) bool {
			return reached(c.session.WakeUntil, c.now) && !c.now.Before(c.bound().Problem.RetryAt)
		})
	}
	return nil
}

func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }
