package lifecycle

import (
	"context"

	"golang.org/x/sync/singleflight"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Sessions keeps each session bound to one sandbox, from its first use to its end.
type Sessions struct {
	*core
	saves    *Saves
	removals *removals
	setUp    func(context.Context, fleet.SessionKey) error
	resolves singleflight.Group
}

// Get returns a session, ended or not.
func (s *Sessions) Get(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	return s.session(ctx, key)
}

// Put creates a session or updates its details. It makes no sandbox.
func (s *Sessions) Put(ctx context.Context, key fleet.SessionKey, details fleet.SessionDetails, actor fleet.Actor) (session fleet.Session, created bool, err error) {
	return s.put(ctx, key, details, actor, func(*change) error { return nil })
}

// put runs also last, in the same transaction.
func (s *Sessions) put(ctx context.Context, key fleet.SessionKey, details fleet.SessionDetails, actor fleet.Actor, also func(*change) error) (session fleet.Session, created bool, err error) {
	var env fleet.Sealed
	if err = details.Check(); err == nil {
		err = s.saves.readFirst(ctx, key)
	}
	if err == nil && details.Env != nil {
		if session, err = s.sessionIfAny(ctx, key); err == nil {
			session.Key = key
			env, err = s.profiles().seal(session, details.Env)
		}
	}
	if err != nil {
		return fleet.Session{}, false, err
	}
	session, err = s.commit(ctx, s.store, key, fleet.Cause{Actor: actor}, func(c *change) error {
		if created = !c.known; created {
			c.createSession(c.settings.defaultFor(key.Tenant))
		}
		if err := c.checkUsable(); err != nil {
			return err
		}
		before := c.session
		if err := s.changeProfile(c, details, created); err != nil {
			return err
		}
		if details.Apply(&c.session); details.Env != nil {
			c.session.Env = env
		}
		switch after := c.session; {
		case created:
			c.emit(fleet.Event{Type: fleet.EventSessionCreated})
		case !sameDetails(before, after) || before.Provider != after.Provider:
			c.emit(fleet.Event{Type: fleet.EventSessionUpdated})
		}
		return also(c)
	})
	return session, created && err == nil, err
}

// createSession brings the change's session into being.
func (c *change) createSession(provider sandbox.ProviderName) {
	c.known = true
	c.session.Provider, c.session.Created = provider, c.now
	c.touch(fleet.ActivityCreate)
}

func (s *Sessions) changeProvider(c *change, to sandbox.ProviderName) error {
	switch {
	case to == c.session.Provider:
		return nil
	case !c.settings.admits(to, c.session.Key.Tenant):
		return errs.Invalid("provider %q is not configured", to).WithRemedy("Leave it out to use the default provider.")
	case c.session.IsBound() || c.session.Attempt != "":
		return errs.Invalid("provider cannot change to %q: the session has a sandbox on %q", to, c.session.Provider).
			WithRemedy("Reclaim the sandbox first, then change the provider and restore its archive.")
	}
	c.session.Provider = to
	c.session.Epoch++ // A resolve that is searching the old provider must start over.
	return nil
}
