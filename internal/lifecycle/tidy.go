package lifecycle

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Tidy makes one pass over all that was committed but not finished, by this
// process or by one that died, and waits for what it starts.
func (s *Service) Tidy(ctx context.Context) error {
	var started pending
	err := s.tidy(ctx, false, &started)
	return errors.Join(err, started.wait(ctx))
}

// tidy with eager set does not wait out earlier failures: a restart may have
// been the cure.
func (s *Service) tidy(ctx context.Context, eager bool, started *pending) error {
	now := s.now()
	s.jobs.forgetOld(now)
	return errors.Join(
		each(s.store.UnfinishedSessions(ctx), func(session Session) {
			if job := s.sessionJob(session, now); job != nil {
				started.add(s.startJob(sessionLease(session.Key), job))
			}
		}),
		each(s.store.UnfinishedSandboxes(ctx), func(row Sandbox) {
			if row.Removal.Phase != PhaseFilling && (eager || !now.Before(row.Problem.RetryAt)) {
				started.add(s.startRemoval(row.Ref))
			}
		}),
		each(s.store.PlansIn(ctx, PlanRunning), func(plan Plan) { started.add(s.startPlan(plan.ID)) }),
		each(s.store.UnreadyArchives(ctx), func(archive Archive) {
			started.add(s.startJob("archive/"+string(archive.ID), func(ctx context.Context) error { return s.sweepArchive(ctx, archive) }))
		}),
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

// sessionJob returns what is left to do for a session, or nil if it must wait.
func (s *Service) sessionJob(session Session, now time.Time) func(context.Context) error {
	switch {
	case session.IsEnded() && !session.Hold.Active(now):
		return func(ctx context.Context) error { return s.finishEnd(ctx, session.Key) }
	case session.usable() != nil || session.Doing == Removing:
		return nil
	case session.Doing == "" && session.Attempt == "" && now.Before(session.WakeUntil):
		return nil
	}
	return func(ctx context.Context) error {
		return s.withTurn(ctx, s.store.TryLease, session.Key, system(), (*turn).finish)
	}
}

// finish runs only with the session's lease, so whoever began the work is gone.
func (t *turn) finish() error {
	switch {
	case t.session.Doing == Restoring:
		return t.finishRestore()
	case t.session.Doing == Pausing:
		t.cause = t.session.Cause
		return t.pause(func(*change) bool { return true })
	case t.session.Attempt != "":
		return t.finishCreate()
	case t.session.IsBound():
		t.cause = byPolicy("its wake is over")
		return t.pause(func(c *change) bool {
			return !c.session.WakeUntil.IsZero() && !c.now.Before(c.session.WakeUntil) && !c.now.Before(c.bound().Problem.RetryAt)
		})
	}
	return nil
}
