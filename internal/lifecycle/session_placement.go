package lifecycle

import (
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// placeNextSandbox applies [settings.Version.NextPlacement] to a session that has no sandbox.
func (c *change) placeNextSandbox() {
	if c.session.IsBound() {
		return
	}
	cordons := c.Installation().Cordons
	route := fleet.Route{From: c.session.Placement(), To: c.settings.NextPlacement(c.session, cordons)}
	if route.From == route.To {
		return
	}
	from := route.From.Provider
	_, cordoned := cordons[from]
	switch {
	case route.To.Provider == from:
		c.takeRoute(route, "that profile is no longer in the configuration")
	case c.settings.Provider(from) == nil:
		c.takeRoute(route, string(from)+" is no longer in the configuration")
	case cordoned:
		c.takeRoute(route, string(from)+" is cordoned")
	default:
		c.takeRoute(route, string(from)+" is no longer for its tenant")
	}
}

// leaveOldPlace places the next sandbox before the search for one to adopt, so that a provider
// which takes no new sandboxes need not answer. A session that may still have a sandbox there
// stays for that search.
func (l *sessionLock) leaveOldPlace() error {
	in, err := l.sessions.db.Installation(l.ctx)
	if err != nil {
		return err
	}
	if l.sessions.settings.Load().NextPlacement(l.session, in.Cordons) == l.session.Placement() {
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

// NextProvider returns the provider of the session's sandbox, or else the one that will make it.
func (c *change) NextProvider() sandbox.ProviderName {
	if c.session.IsBound() {
		return c.session.Provider
	}
	return c.settings.NextPlacement(c.session, c.Installation().Cordons).Provider
}
