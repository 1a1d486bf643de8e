package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// endWait is how long End waits for the sandboxes to go before it answers anyway.
const endWait = 20 * time.Second

// End ends a session for good, and removes every sandbox labelled for it. With
// purge it keeps no archive, old or new. It can be repeated. Once the end is
// committed End succeeds: what it could not remove stays visible and is retried.
func (s *Service) End(ctx context.Context, key SessionKey, purge bool, cause Cause) (Session, error) {
	if err := cause.check(); err != nil {
		return Session{}, err
	}
	var dropped []Archive
	_, err := s.commit(ctx, s.store, key, cause, func(c *change) error {
		if err := c.usable(); err != nil && CodeOf(err) != CodeSessionEnded {
			return err
		}
		if purge && c.session.Hold.Active(c.now) {
			return sessionHeld(c.session)
		}
		if !c.session.IsEnded() {
			c.session.Ended = c.now
			c.emit(Event{Type: EventSessionEnded, Sandbox: c.session.Binding()})
			c.unbind("")
			c.begin(Ending)
		}
		if purge {
			c.session.Purged = true
			c.begin(Ending)
			dropped = c.purge()
		}
		return nil
	})
	if err != nil {
		return Session{}, err
	}
	patience, cancel := context.WithTimeout(ctx, endWait)
	defer cancel()
	err = s.detached(patience, func(ctx context.Context) error {
		return errors.Join(s.erase(ctx, dropped...), s.finishEnd(ctx, key))
	})
	if err != nil {
		s.log.Warn("an ended session's cleanup goes on in the background", "session", key.String(), "error", err)
	}
	return s.Session(ctx, key)
}

// finishEnd removes an ended session's sandboxes, also those that only the
// provider knows of. The session stays Ending until that search has succeeded.
func (s *Service) finishEnd(ctx context.Context, key SessionKey) error {
	session, err := s.Session(ctx, key)
	if err != nil || session.Doing != Ending || session.Hold.Active(s.now()) {
		return err
	}
	var labelled []Remote
	var searchErr error
	if b := s.configured(session.Provider); b != nil {
		labelled, searchErr = s.labelled(ctx, b, key)
	}
	var condemned []SandboxRef
	_, err = s.commit(ctx, s.store, key, session.Cause, func(c *change) error {
		if c.session.Doing != Ending || c.session.Hold.Active(c.now) {
			return nil
		}
		for _, remote := range labelled {
			if _, found := c.sandbox(SandboxRef{session.Provider, remote.ID}); !found {
				c.discover(c.sighted(session.Provider, remote))
			}
		}
		for _, row := range c.sandboxes() {
			switch phase := row.Removal.Phase; {
			case row.Class == ClassForeign:
				continue
			case phase == PhaseFilling:
				c.discard(row, "its session ended")
			case phase == "" || phase == PhaseArchiving && (c.session.Purged || row.Removal.Cause.Plan != ""):
				c.condemn(row, true, "")
			case row.Problem.Message != "":
				continue // Tidy retries it, at its own pace.
			}
			condemned = append(condemned, row.Ref)
		}
		settled := c.session.Attempt == "" || c.now.Sub(c.session.Ended) >= s.settle
		if searchErr == nil && settled {
			c.dropAttempt()
			c.rest()
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, ref := range condemned {
		err = cmp.Or(err, s.remove(ctx, s.store.Lease, ref))
	}
	return cmp.Or(err, searchErr)
}
