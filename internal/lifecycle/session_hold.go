package lifecycle

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// Hold stops all cleanup of a session, its sandboxes and its checkpoints until a
// time. It replaces any earlier hold, and succeeds only once the store has it.
func (s *Sessions) Hold(
	ctx context.Context,
	key fleet.SessionKey,
	until time.Time,
	cause fleet.Cause,
) (fleet.Session, error) {
	if err := cause.RequireReason(); err != nil {
		return fleet.Session{}, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Session{}, err
	}
	session, err := s.db.commit(ctx, key, cause, func(c *change) error {
		switch {
		case !c.known:
			return fleet.SessionNotFound(key)
		case !until.After(c.now) || until.After(c.now.Add(fleet.MaxHold)):
			return errs.Invalid("until must be in the future, and at most %.0f days away", fleet.MaxHold.Hours()/24)
		}
		c.session.Hold = fleet.Hold{Until: until, By: cause.Actor.Name, Reason: cause.Reason}
		c.Emit(fleet.Event{Type: fleet.EventSessionHeld, Detail: "until " + phrase.Time(until)})
		return nil
	})
	if err != nil {
		return fleet.Session{}, err
	}
	err = s.guard.insist(ctx, func(ctx context.Context) error { return s.checkpoints.writeDecisions(ctx, key) })
	if err == nil {
		err = s.guard.WriteMark(ctx)
	}
	if err != nil {
		return session, NotMarked("the hold", err)
	}
	s.checkpoints.writeStoreNow(ctx, key)
	return session, nil
}

// LiftHold ends a hold early. It does nothing if there is none.
func (s *Sessions) LiftHold(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) (fleet.Session, error) {
	if err := cause.Check(); err != nil {
		return fleet.Session{}, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Session{}, err
	}
	defer s.checkpoints.writeStoreNow(ctx, key)
	return s.db.commit(ctx, key, cause, func(c *change) error {
		if !c.known {
			return fleet.SessionNotFound(key)
		}
		if c.session.Hold.Active(c.now) {
			c.session.Hold = fleet.Hold{}
			c.Emit(fleet.Event{Type: fleet.EventSessionHoldEnded})
		}
		return nil
	})
}

// sessionKept explains [fleet.Session.Kept].
func sessionKept(session fleet.Session) error {
	if session.IsSuspended() {
		return fleet.Suspended(session.Key)
	}
	return sessionHeld(session)
}

func sessionHeld(session fleet.Session) *errs.Error {
	return errs.Errorf(
		errs.CodeSessionHeld,
		"session %s is on hold until %s",
		session.Key.ID,
		phrase.Time(session.Hold.Until),
	).WithRemedy("Ask an admin to lift the hold.")
}
