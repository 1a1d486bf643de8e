package app

import (
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Suspensions are those of a caller's tenants.
type Suspensions struct{ caller Caller }

// Suspensions returns the caller's.
func (c Caller) Suspensions() Suspensions { return Suspensions{c} }

// List returns those in force, newest first.
func (s Suspensions) List(ctx context.Context) ([]fleet.Suspension, error) {
	return with(s.caller, auth.See, func() ([]fleet.Suspension, error) {
		all, err := s.caller.app.db.AllSuspensions(ctx)
		return slices.DeleteFunc(all, func(one fleet.Suspension) bool { return one.Lifted || !s.caller.Scope.Has(one.Tenant) }), err
	})
}

// Get returns one that is in force.
func (s Suspensions) Get(ctx context.Context, id fleet.SuspensionID) (fleet.Suspension, error) {
	return with(s.caller, auth.See, func() (fleet.Suspension, error) {
		found, err := s.caller.app.engine.Sessions.Suspension(ctx, id)
		if err == nil && !s.caller.Scope.Has(found.Tenant) {
			return fleet.Suspension{}, outOfScope{fleet.SuspensionNotFound(id)}
		}
		return found, err
	})
}

// Add freezes a suspect's sandboxes, and refuses its work.
func (s Suspensions) Add(ctx context.Context, whom fleet.Suspect, reason string) (fleet.Suspension, error) {
	return with(s.caller, auth.Repair, func() (fleet.Suspension, error) {
		if err := whom.Check(); err != nil {
			return fleet.Suspension{}, err
		}
		if !s.caller.Scope.Has(whom.Tenant) {
			return fleet.Suspension{}, outOfScope{errs.Errorf(errs.CodeNotFound, "no tenant %q", whom.Tenant)}
		}
		whom.Session = fleet.SessionID(s.caller.app.withoutPortKey(string(whom.Session)))
		return s.caller.app.engine.Sessions.Suspend(ctx, whom, s.caller.cause(reason))
	})
}

// Lift ends a suspension.
func (s Suspensions) Lift(ctx context.Context, id fleet.SuspensionID, reason string) error {
	if err := s.caller.Require(auth.Repair); err != nil {
		return err
	}
	if _, err := s.Get(ctx, id); err != nil {
		return err
	}
	return s.caller.app.engine.Sessions.LiftSuspension(ctx, id, s.caller.cause(reason))
}
