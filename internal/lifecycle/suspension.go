package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// freezeWait is how long Suspend waits for the sandboxes to freeze before it answers anyway.
const freezeWait = 20 * time.Second

// Suspend refuses all of a suspect's work from now on, and freezes its sandboxes. It
// can be repeated, and succeeds only once the store has it.
func (s *Sessions) Suspend(ctx context.Context, whom fleet.Suspect, cause fleet.Cause) (fleet.Suspension, error) {
	if err := cmp.Or(whom.Check(), cause.RequireReason()); err != nil {
		return fleet.Suspension{}, err
	}
	whom.User = strings.TrimSpace(whom.User)
	key := fleet.SessionKey{}
	if whom.Session != "" {
		key = fleet.SessionKey{Tenant: whom.Tenant, ID: whom.Session}
		if err := s.imports.ReadFirst(ctx, key); err != nil {
			return fleet.Suspension{}, err
		}
	}
	var suspension fleet.Suspension
	_, err := s.db.commit(ctx, key, cause, func(c *change) (err error) {
		suspension, err = c.suspend(whom)
		return err
	})
	if err != nil {
		return fleet.Suspension{}, err
	}
	var freezing background.Started
	_ = s.startFreezing(ctx, &freezing) // The next pass does what this one cannot.
	if err := s.guard.WriteMark(ctx); err != nil {
		return suspension, NotMarked("the suspension", err)
	}
	patience, cancel := context.WithTimeout(ctx, freezeWait)
	defer cancel()
	_ = freezing.Wait(patience) // A pause that fails raises its own alarm.
	return suspension, nil
}

func (c *change) suspend(whom fleet.Suspect) (fleet.Suspension, error) {
	if whom.Session != "" {
		if err := c.checkUsable(); err != nil && errs.CodeOf(err) != errs.CodeSessionEnded {
			return fleet.Suspension{}, err
		}
	}
	inForce, err := c.tx.SuspensionsIn(whom.Tenant)
	if err != nil {
		return fleet.Suspension{}, err
	}
	if i := slices.IndexFunc(inForce, func(s fleet.Suspension) bool { return s.Is(whom) }); i >= 0 {
		return inForce[i], nil
	}
	if len(inForce) >= fleet.MaxSuspensions {
		return fleet.Suspension{}, errs.Errorf(errs.CodeTooLarge, "tenant %s has %d suspensions, which is the limit", whom.Tenant, len(inForce)).
			WithRemedy("Lift some, or suspend the tenant.")
	}
	suspension := fleet.Suspension{
		ID:      ident.New[fleet.SuspensionID]("su-"),
		Suspect: whom,
		Reason:  c.cause.Reason,
		By:      c.cause.Actor.Name,
		Since:   c.now,
	}
	c.changeSuspension(suspension, fleet.EventSuspended, whom)
	return suspension, nil
}

// changeSuspension leaves it to the guard to tell the store.
func (c *change) changeSuspension(suspension fleet.Suspension, as fleet.EventType, whom fleet.Suspect) {
	c.check(c.tx.PutSuspension(suspension))
	in := c.Installation()
	in.UnsharedSuspensions++
	c.PutInstallation(in)
	c.Emit(fleet.Event{Type: as, Session: fleet.SessionKey{Tenant: whom.Tenant, ID: whom.Session}, Detail: whom.String()})
}

// Suspension returns one that is in force.
func (s *Sessions) Suspension(ctx context.Context, id fleet.SuspensionID) (fleet.Suspension, error) {
	suspension, err := s.db.Suspension(ctx, id)
	if errors.Is(err, fleet.ErrNoRecord) || suspension.Lifted {
		return fleet.Suspension{}, fleet.SuspensionNotFound(id)
	}
	return suspension, err
}

// LiftSuspension lets its suspect work again. Sandboxes stay paused until they are next used.
func (s *Sessions) LiftSuspension(ctx context.Context, id fleet.SuspensionID, cause fleet.Cause) error {
	if err := cause.Check(); err != nil {
		return err
	}
	_, err := s.db.commit(ctx, fleet.SessionKey{}, cause, func(c *change) error {
		suspension, err := c.tx.Suspension(id)
		if !c.found(err) || suspension.Lifted {
			return fleet.SuspensionNotFound(id)
		}
		c.changeSuspension(fleet.Suspension{ID: id, Lifted: true}, fleet.EventSuspensionLifted, suspension.Suspect)
		return nil
	})
	if err == nil {
		_ = s.guard.WriteMark(ctx) // Until the store has it, a restored database errs on the safe side.
	}
	return err
}

// checkWork refuses a session that cannot be given work now.
func (c *change) checkWork() error { return cmp.Or(c.checkUsable(), c.session.CheckWork()) }

// checkNotSuspended is for a session that is new, or has another user than it was read with.
func (c *change) checkNotSuspended(user string) error {
	id, err := c.tx.SuspensionOf(c.session.Key, user)
	if id != "" {
		return fleet.Suspended(c.session.Key)
	}
	return err
}
