package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Cordon keeps new sandboxes off a provider. Sessions that need one get it from to, if that is set.
func (s *Scans) Cordon(ctx context.Context, name, to sandbox.ProviderName, cause fleet.Cause) error {
	if err := cmp.Or(cause.Check(), s.checkKnown(ctx, name)); err != nil {
		return err
	}
	if to != "" && (to == name || s.configured(to) == nil) {
		return errs.Invalid("to must be another configured provider, not %.100q", to)
	}
	return s.editCordons(ctx, cause, func(c *change, cordons fleet.Cordons) error {
		if old, found := cordons[name]; found && old.To == to {
			return nil
		} else if _, closed := cordons[to]; closed {
			return errCordoned(errs.CodeConflict, to)
		}
		cordons[name] = fleet.Cordon{Since: c.now, By: cause.Actor.Name, Reason: cause.Reason, To: to}
		event := fleet.Event{Type: fleet.EventProviderCordoned, Sandbox: sandbox.Ref{Provider: name}}
		if to != "" {
			event.Detail = "they are made on " + string(to)
		}
		c.emit(event)
		return nil
	})
}

// LiftCordon lets a provider take new sandboxes again.
func (s *Scans) LiftCordon(ctx context.Context, name sandbox.ProviderName, cause fleet.Cause) error {
	if err := cmp.Or(cause.Check(), s.checkKnown(ctx, name)); err != nil {
		return err
	}
	return s.editCordons(ctx, cause, func(c *change, cordons fleet.Cordons) error {
		if _, found := cordons[name]; found {
			delete(cordons, name)
			c.emit(fleet.Event{Type: fleet.EventProviderUncordoned, Sandbox: sandbox.Ref{Provider: name}})
		}
		return nil
	})
}

func (s *Scans) editCordons(ctx context.Context, cause fleet.Cause, edit func(*change, fleet.Cordons) error) error {
	_, err := s.commit(ctx, s.store, fleet.SessionKey{}, cause, func(c *change) error {
		in := c.installation()
		if in.Cordons == nil {
			in.Cordons = fleet.Cordons{}
		}
		return cmp.Or(edit(c, in.Cordons), c.tx.PutInstallation(in))
	})
	return err
}

// checkKnown also accepts a provider that has left the configuration, since sessions may still name it.
func (s *Scans) checkKnown(ctx context.Context, name sandbox.ProviderName) error {
	healths, err := s.store.Healths(ctx)
	if err != nil || s.configured(name) != nil || slices.ContainsFunc(healths, func(h fleet.Health) bool { return h.Provider == name }) {
		return err
	}
	return errs.Errorf(errs.CodeNotFound, "no provider %.100q", name)
}

func errCordoned(code errs.Code, name sandbox.ProviderName) error {
	return errs.Errorf(code, "provider %q is cordoned, and takes no new sandboxes", name).
		WithRemedy("An admin can lift the cordon on the providers page, or use another provider.")
}

func (c *change) checkNotCordoned(name sandbox.ProviderName) error {
	if _, closed := c.installation().Cordons[name]; closed {
		return errCordoned(errs.CodeProviderUnavailable, name)
	}
	return nil
}

// followCordons sends a session that has no sandbox to where the admin has said.
// Cordons form no circle, since none may point at a provider that has one.
func (c *change) followCordons() {
	cordons, route := c.installation().Cordons, fleet.Route{From: c.session.Placement(), To: c.session.Placement()}
	for to := cordons[route.To.Provider].To; c.settings.admits(to, c.session.Key.Tenant); to = cordons[to].To {
		route.To.Provider = to
	}
	if route.From != route.To && !c.session.IsBound() {
		c.takeRoute(route, string(route.From.Provider)+" is cordoned")
	}
}
