package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Cordon keeps new sandboxes off a provider. Sessions that need one get it from to, if that is set.
// It refuses a destination that could not give them one.
func (s *Scans) Cordon(ctx context.Context, name, to sandbox.ProviderName, cause fleet.Cause) error {
	if err := cmp.Or(cause.Check(), s.CheckKnown(ctx, name)); err != nil {
		return err
	}
	if to != "" {
		destination := s.settings.Configured(to)
		if to == name || destination == nil {
			return errs.Invalid("to must be another configured provider, not %.100q", to)
		}
		if err := s.checkAnswers(ctx, destination); err != nil {
			return err
		}
	}
	return s.editCordons(ctx, cause, func(c *change, cordons fleet.Cordons) error {
		// This is checked in the transaction, because a reload checks the cordons in its own.
		if err := c.settings.CheckTakesOver(cmp.Or(to, name), name); err != nil {
			return err
		}
		if old, found := cordons[name]; found && old.To == to {
			return nil
		}
		if _, closed := cordons[to]; closed {
			return ErrCordoned(errs.CodeConflict, to)
		}
		cordons[name] = fleet.Cordon{Since: c.now, By: cause.Actor.Name, Reason: cause.Reason, To: to}
		event := fleet.Event{Type: fleet.EventProviderCordoned, Sandbox: sandbox.Ref{Provider: name}}
		if to != "" {
			event.Detail = "they are made on " + string(to)
		}
		c.Emit(event)
		return nil
	})
}

// LiftCordon lets a provider take new sandboxes again.
func (s *Scans) LiftCordon(ctx context.Context, name sandbox.ProviderName, cause fleet.Cause) error {
	if err := cmp.Or(cause.Check(), s.CheckKnown(ctx, name)); err != nil {
		return err
	}
	return s.editCordons(ctx, cause, func(c *change, cordons fleet.Cordons) error {
		if _, found := cordons[name]; found {
			delete(cordons, name)
			c.Emit(fleet.Event{Type: fleet.EventProviderUncordoned, Sandbox: sandbox.Ref{Provider: name}})
		}
		return nil
	})
}

func (s *Scans) editCordons(ctx context.Context, cause fleet.Cause, edit func(*change, fleet.Cordons) error) error {
	_, err := s.db.commit(ctx, fleet.SessionKey{}, cause, func(c *change) error {
		in := c.Installation()
		if in.Cordons == nil {
			in.Cordons = fleet.Cordons{}
		}
		if err := edit(c, in.Cordons); err != nil {
			return err
		}
		return c.tx.PutInstallation(in)
	})
	return err
}

// CheckKnown refuses an unknown provider. It accepts one that has left the configuration,
// since sessions may still name it.
func (s *Scans) CheckKnown(ctx context.Context, name sandbox.ProviderName) error {
	health, err := s.healthOf(ctx, name)
	if err != nil || s.settings.Configured(name) != nil || health.Provider != "" {
		return err
	}
	return errs.Errorf(errs.CodeNotFound, "no provider %.100q", name)
}

// ErrCordoned returns the refusal to make a sandbox on a cordoned provider.
func ErrCordoned(code errs.Code, name sandbox.ProviderName) error {
	return errs.Errorf(code, "provider %q is cordoned, and takes no new sandboxes", name).
		WithRemedy("An admin can lift the cordon on the providers page, or use another provider.")
}

func (c *change) checkNotCordoned(name sandbox.ProviderName) error {
	if _, closed := c.Installation().Cordons[name]; closed {
		return ErrCordoned(errs.CodeProviderUnavailable, name)
	}
	return nil
}

// answerWait is how long a drain's destination may take to show that it answers.
const answerWait = 15 * time.Second

// checkAnswers makes the search with which every create begins, since the latest scan may be out of date.
func (s *Scans) checkAnswers(ctx context.Context, prov *settings.Provider) error {
	probe, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	_, silence := s.sessions.listLabelled(probe, prov, fleet.SessionKey{})
	if prov.Lister == nil {
		health, err := s.healthOf(ctx, prov.Name)
		if err != nil {
			return err
		}
		if health.Down {
			silence = errors.New(health.LastError)
		}
	}
	if silence == nil {
		return nil
	}
	return errs.Errorf(
		errs.CodeConflict,
		"provider %q does not answer, so it cannot take over: %s",
		prov.Name,
		silence.Error(),
	).WithRemedy("Nothing was cordoned. Choose another provider, or try again when this one is back.")
}

func (s *Scans) healthOf(ctx context.Context, name sandbox.ProviderName) (fleet.Health, error) {
	healths, err := s.db.Healths(ctx)
	for _, health := range healths {
		if health.Provider == name {
			return health, err
		}
	}
	return fleet.Health{}, err
}

// Cordons returns the providers that take no new sandboxes. A restart can leave a cordon with a dead end,
// because unlike a reload it cannot be refused.
func (s *Scans) Cordons(ctx context.Context) (fleet.Cordons, error) {
	in, err := s.db.Installation(ctx)
	for name, cordon := range in.Cordons {
		cordon.DeadEnd = s.settings.Load().CheckTakesOver(in.Cordons.Follow(name), name) != nil
		in.Cordons[name] = cordon
	}
	return in.Cordons, err
}
