package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// endWait is how long End waits for the sandboxes to go before it answers anyway.
const endWait = 20 * time.Second

// End ends a session for good, and removes every sandbox labelled for it. With
// purge it keeps no checkpoint, old or new. It can be repeated. Once the end is
// committed End succeeds: what it could not remove stays visible and is retried.
func (s *Sessions) End(
	ctx context.Context,
	key fleet.SessionKey,
	purge bool,
	cause fleet.Cause,
) (fleet.Session, error) {
	return s.end(ctx, key, cause, ending{purge: purge, wait: endWait})
}

// Kill is End as E2B's clients mean it: a session that they named goes on if they ask for it again.
// It waits neither for the archive nor for the sandboxes to go.
func (s *Sessions) Kill(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) (fleet.Session, error) {
	return s.end(ctx, key, cause, ending{mayReopen: true})
}

// ending is how a session is ended.
type ending struct {
	purge     bool
	mayReopen bool
	wait      time.Duration
}

func (s *Sessions) end(ctx context.Context, key fleet.SessionKey, cause fleet.Cause, how ending) (fleet.Session, error) {
	if err := cause.Check(); err != nil {
		return fleet.Session{}, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Session{}, err
	}
	_, err := s.db.commit(ctx, key, cause, func(c *change) error {
		if err := c.checkUsable(); err != nil && errs.CodeOf(err) != errs.CodeSessionEnded {
			return err
		}
		if how.purge && c.session.Kept(c.now) {
			return sessionKept(c.session)
		}
		// An end that was asked for stands, before or after a timeout or a kill.
		c.session.E2B.MayReopen = how.mayReopen && (c.session.E2B.MayReopen || !c.session.IsEnded())
		if !c.session.IsEnded() {
			c.end(c.now, "")
		}
		if how.purge {
			c.endKeepingNothing()
		}
		return nil
	})
	if err != nil {
		return fleet.Session{}, err
	}
	written := s.jobs.Spawn(func(ctx context.Context) error {
		s.checkpoints.writeStoreNow(ctx, key)
		return nil
	})
	defer func() { _ = background.Await(ctx, written) }()
	cleaned := s.jobs.Spawn(func(ctx context.Context) error {
		err := s.finishEnd(ctx, key)
		if how.purge {
			err = errors.Join(err, s.checkpoints.collect(ctx, s.db.store.Lease, key))
		}
		if err != nil && !errors.Is(err, fleet.ErrUnderReview) && ctx.Err() == nil {
			s.log.Warn("an ended session's cleanup goes on in the background", "session", key.String(), "error", err)
		}
		return nil
	})
	patience, cancel := context.WithTimeout(ctx, how.wait)
	defer cancel()
	_ = background.Await(patience, cleaned) // The cleanup goes on without its caller.
	return s.db.Get(ctx, key)
}

// endKeepingNothing purges a session that has ended. Its sandboxes are then deleted without an archive.
func (c *change) endKeepingNothing() {
	c.session.Purged = true
	c.forgetSecrets()
	c.beginTransition(fleet.Ending)
	c.purge()
}

// finishEnd removes an ended session's sandboxes, also those that only the
// provider knows of. The session stays Ending until that search has succeeded.
func (s *Sessions) finishEnd(ctx context.Context, key fleet.SessionKey) error {
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return err
	}
	session, err := s.db.SessionIfAny(ctx, key) // An erasure may have finished with it meanwhile.
	if err != nil || session.Doing != fleet.Ending {
		return err
	}
	if session.Kept(s.now()) {
		return s.removals.stopHeld(ctx, key)
	}
	var labelled []sandbox.Remote
	var searchErr error
	if prov := s.settings.Configured(session.Provider); prov != nil {
		labelled, searchErr = s.listLabelled(ctx, prov, key)
	}
	var removing []sandbox.Ref
	_, err = s.db.commit(ctx, key, session.Cause, func(c *change) error {
		if c.session.Doing != fleet.Ending || c.session.Kept(c.now) {
			return nil
		}
		c.recordUnknown(session.Provider, labelled)
		for _, row := range c.sandboxes() {
			phase := row.Removal.Phase
			takesOver := phase == fleet.PhaseArchiving && (c.session.Purged || row.Removal.Cause.Plan != "")
			switch {
			case row.Class == fleet.ClassForeign:
				continue
			case phase == fleet.PhaseFilling:
				c.discard(row, "its session ended")
			case phase == "", takesOver:
				c.beginRemoval(row, true, "")
			case row.Problem.Message != "":
				continue // StartUnfinished retries it, at its own pace.
			}
			removing = append(removing, row.Ref)
		}
		settled := c.session.Attempt == "" || c.now.Sub(c.session.Ended) >= s.settle
		if searchErr == nil && settled {
			c.dropAttempt()
			c.endTransition()
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, ref := range removing {
		err = cmp.Or(err, s.removals.run(ctx, s.db.store.Lease, ref))
	}
	return cmp.Or(err, searchErr)
}
