package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// How long rows that no setting covers are kept.
const (
	keepGone    = time.Hour
	keepDrafts  = 24 * time.Hour
	keepSamples = 8 * 24 * time.Hour
)

func byPolicy(rule string) Cause { return Cause{Actor: Actor{Name: ActorPolicy}, Reason: rule} }

// Enforce makes one pass of the policy, and waits for what it starts: it reaps,
// pauses idle sandboxes, and expires archives and history.
func (s *Service) Enforce(ctx context.Context) error {
	var started pending
	err := s.enforce(ctx, &started)
	return errors.Join(err, started.wait(ctx))
}

func (s *Service) enforce(ctx context.Context, started *pending) error {
	err := holding(ctx, s.store.TryLease, "policy", func(ctx context.Context, _ Lease) error {
		healths, err := s.Healths(ctx)
		if err != nil {
			return err
		}
		// Policy leaves alone a provider that is not known to answer.
		answering := map[ProviderName]bool{}
		for _, health := range healths {
			answering[health.Provider] = !health.Down && !health.Checked.IsZero()
		}
		reaping, err := s.reapDue(ctx, answering, started)
		return errors.Join(err, s.pauseIdle(ctx, answering, reaping, started), s.expireArchives(ctx), s.prune(ctx))
	})
	return unless(errors.Is(err, ErrLeaseHeld), err)
}

func (s *Service) pauseIdle(ctx context.Context, answering map[ProviderName]bool, except map[SessionKey]bool, started *pending) error {
	shortest := s.policy.shortestRule(func(r Rules) time.Duration { return r.PauseAfter })
	if shortest == 0 {
		return nil
	}
	for session, err := range s.store.IdleSessions(ctx, SessionRunning, s.now().Add(-shortest)) {
		if err != nil {
			return err
		}
		after := s.policy.For(session.Key.Tenant).PauseAfter
		due := func(session Session, now time.Time) bool {
			return session.ready() && session.idle(after, now) && !s.busy(session.Key)
		}
		if !answering[session.Provider] || s.configured(session.Provider).pauser == nil || except[session.Key] || !due(session, s.now()) {
			continue
		}
		cause := byPolicy("idle for " + shortDuration(after) + " (pause_after)")
		started.add(s.startJob("pause/"+session.Key.String(), func(ctx context.Context) error {
			return s.withTurn(ctx, s.store.TryLease, session.Key, cause, func(t *turn) error {
				// Each try may write an archive, so a failure is waited out in full.
				return t.pause(func(c *change) bool { return due(c.session, c.now) && !c.now.Before(c.bound().Problem.RetryAt) })
			})
		}))
	}
	return nil
}

// reapDue makes a plan of all that is due, so that automatic cleanup has the
// same checks, record and undo as an admin's. It returns the sessions whose own
// sandbox it is reaping.
func (s *Service) reapDue(ctx context.Context, answering map[ProviderName]bool, started *pending) (map[SessionKey]bool, error) {
	if running, err := s.automaticPlan(ctx, PlanRunning); err != nil || running.ID != "" {
		return nil, err
	}
	d, err := s.draftDue(ctx, answering)
	if err != nil {
		return nil, err
	}
	fleet, err := s.store.FleetSize(ctx)
	if err != nil {
		return nil, err
	}
	waiting, err := s.automaticPlan(ctx, PlanDraft)
	if err != nil {
		return nil, err
	}
	if d.Braked = s.policy.Brake.trips(len(d.items), fleet); d.Braked {
		// A draft that an admin may be reading is never swapped for another.
		if waiting.ID == "" {
			_, err = s.saveDraft(ctx, d, func(c *change) error {
				c.emitPlan(Plan{ID: d.ID}, EventPlanBraked, fmt.Sprintf("it would have deleted %d of %d sandboxes", len(d.items), fleet))
				return nil
			})
		}
		return nil, err
	}
	if waiting.ID != "" && allAnswer(answering) {
		_, err := s.CancelPlan(ctx, AllTenants(), waiting.ID, byPolicy("what is due is no longer an unusual share of the fleet"))
		if err != nil {
			return nil, err
		}
	}
	if len(d.items) == 0 {
		return nil, nil
	}
	_, err = s.saveDraft(ctx, d, func(c *change) error {
		c.cause = byPolicy("automatic cleanup")
		d.Tally.Pending = len(d.items)
		return errors.Join(c.apply(&d.Plan, true), c.tx.PutPlan(d.Plan))
	})
	if err != nil {
		return nil, err
	}
	started.add(s.startPlan(d.ID))
	reaping := map[SessionKey]bool{}
	for _, item := range d.items {
		reaping[item.Session] = reaping[item.Session] || item.Class == ClassBound
	}
	return reaping, nil
}

func allAnswer(answering map[ProviderName]bool) bool {
	return !slices.Contains(slices.Collect(maps.Values(answering)), false)
}

// automaticPlan returns policy's plan in a state, or a zero plan.
func (s *Service) automaticPlan(ctx context.Context, state PlanState) (Plan, error) {
	for plan, err := range s.store.PlansIn(ctx, state) {
		if err != nil || plan.Automatic {
			return plan, err
		}
	}
	return Plan{}, nil
}

func (s *Service) draftDue(ctx context.Context, answering map[ProviderName]bool) (*draft, error) {
	d := s.newDraft(ActionReap, "all that policy finds due", Actor{Name: ActorPolicy})
	d.Automatic = true
	consider := func(row Sandbox, session Session) {
		if !answering[row.Ref.Provider] || row.Unfinished() || d.Created.Before(row.Problem.RetryAt) || len(d.items) == MaxPlanItems {
			return
		}
		if v := s.judge(ActionReap, row, session, false, d.Created); v.take {
			d.add(s.itemFor(row, session), v)
		}
	}
	for _, class := range []Class{ClassOrphan, ClassDuplicate} {
		for row, err := range s.store.MatchingSandboxes(ctx, AllTenants(), SandboxFilter{Class: class}) {
			if err != nil {
				return nil, err
			}
			if !s.policy.For(row.Session.Tenant).AutoReap || d.Created.Before(s.ReapableAt(row)) {
				continue
			}
			session, err := s.sessionIfAny(ctx, row.Session)
			if err != nil {
				return nil, err
			}
			consider(row, session)
		}
	}
	shortest := s.policy.shortestRule(func(r Rules) time.Duration { return r.ReapAfter })
	if shortest == 0 {
		return d, nil
	}
	for _, state := range []SessionState{SessionRunning, SessionPaused} {
		for session, err := range s.store.IdleSessions(ctx, state, d.Created.Add(-shortest)) {
			if err != nil {
				return nil, err
			}
			if !session.idle(s.policy.For(session.Key.Tenant).ReapAfter, d.Created) {
				continue
			}
			row, err := s.store.Sandbox(ctx, session.Binding())
			if err != nil {
				return nil, err
			}
			if row.Class == ClassBound {
				consider(row, session)
			}
		}
	}
	return d, nil
}

func (s *Service) prune(ctx context.Context) error {
	before := func(keep time.Duration) time.Time {
		if keep == 0 {
			return time.Time{}
		}
		return s.now().Add(-keep)
	}
	return s.store.Prune(ctx, Horizon{
		Events: before(s.policy.KeepEvents), Audit: before(s.policy.KeepAudit),
		Gone: before(keepGone), Drafts: before(keepDrafts), Samples: before(keepSamples),
	})
}
