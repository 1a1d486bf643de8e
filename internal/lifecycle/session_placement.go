package lifecycle

import (
	"cmp"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// nextPlacement is the one rule for where a session's next sandbox is made:
//
//  1. A session keeps its own provider and profile while it can.
//  2. From a cordoned provider it goes on to the one that the cordon names.
//  3. If that provider has left the configuration, or is not for its tenant, it goes to the tenant's default.
//  4. If its profile has left the configuration, it takes the tenant's default profile.
//
// The provider that comes out may be cordoned, and the create is then refused. One that merely does not
// answer is never replaced, because it may hold the session's sandbox.
func (s *settings) nextPlacement(session fleet.Session, cordons fleet.Cordons) fleet.Placement {
	tenant, next := session.Key.Tenant, session.Placement()
	usual := s.defaultProfile(tenant)
	next.Provider = cordons.Follow(next.Provider)
	if !s.admits(next.Provider, tenant) {
		home := cmp.Or(usual.Provider, s.defaultFor(tenant))
		next.Provider = cordons.Follow(home)
		if !s.admits(next.Provider, tenant) {
			next.Provider = home
		}
	}
	if next.Profile != "" && !s.hasProfile(next.Profile) {
		next.Profile = usual.Name
	}
	return next
}

// placeNextSandbox applies nextPlacement to a session that has no sandbox.
func (c *change) placeNextSandbox() {
	if c.session.IsBound() {
		return
	}
	cordons := c.installation().Cordons
	route := fleet.Route{From: c.session.Placement(), To: c.settings.nextPlacement(c.session, cordons)}
	if route.From == route.To {
		return
	}
	from := route.From.Provider
	_, cordoned := cordons[from]
	switch {
	case route.To.Provider == from:
		c.takeRoute(route, "that profile is no longer in the configuration")
	case c.settings.provider(from) == nil:
		c.takeRoute(route, string(from)+" is no longer in the configuration")
	case cordoned:
		c.takeRoute(route, string(from)+" is cordoned")
	default:
		c.takeRoute(route, string(from)+" is no longer for its tenant")
	}
}

// leaveOldPlace applies nextPlacement before the search for a sandbox to adopt, so that a provider which
// takes no new sandboxes need not answer. A session that may still have a sandbox there stays for that search.
func (l *sessionLock) leaveOldPlace() error {
	in, err := l.sessions.store.Installation(l.ctx)
	if err != nil {
		return err
	}
	if l.sessions.settings.Load().nextPlacement(l.session, in.Cordons) == l.session.Placement() {
		return nil
	}
	return l.commit(func(c *change) error {
		adoptable := func(row fleet.Sandbox) bool {
			return row.Ref.Provider == c.session.Provider && row.Class == fleet.ClassRecoverable && !row.Unfinished()
		}
		if c.session.Attempt == "" && !slices.ContainsFunc(c.sandboxes(), adoptable) {
			c.placeNextSandbox()
		}
		return nil
	})
}

// nextProvider returns the provider of the session's sandbox, or else the one that will make it.
func (c *change) nextProvider() sandbox.ProviderName {
	if c.session.IsBound() {
		return c.session.Provider
	}
	return c.settings.nextPlacement(c.session, c.installation().Cordons).Provider
}
