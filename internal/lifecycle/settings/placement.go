package settings

import (
	"cmp"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// NextPlacement is the one rule for where a session's next sandbox is made:
//
//  1. A session keeps its own provider and profile while it can.
//  2. From a cordoned provider it goes on to the one that the cordon names.
//  3. If that provider has left the configuration, or is not for its tenant, it goes to the tenant's default.
//  4. If its profile has left the configuration, it takes the tenant's default profile. A built template never leaves its sessions.
//
// The provider that comes out may be cordoned, and the create is then refused. One that merely does not
// answer is never replaced, because it may hold the session's sandbox.
func (v *Version) NextPlacement(session fleet.Session, cordons fleet.Cordons) fleet.Placement {
	tenant := session.Key.Tenant
	next := session.Placement()
	usual := v.defaultProfile(tenant)
	next.Provider = cordons.Follow(next.Provider)
	if !v.Admits(next.Provider, tenant) {
		home := cmp.Or(usual.Provider, v.DefaultFor(tenant))
		next.Provider = cordons.Follow(home)
		if !v.Admits(next.Provider, tenant) {
			next.Provider = home
		}
	}
	if next.Profile != "" && !next.Profile.IsBuilt() && !v.HasProfile(next.Profile) {
		next.Profile = usual.Name
	}
	return next
}

// CheckTakesOver returns an error unless provider to could take every session that provider name would.
func (v *Version) CheckTakesOver(to, name sandbox.ProviderName) error {
	from := v.Provider(name)
	destination := v.Provider(to)
	switch {
	case from == nil:
		return nil // A session that the destination does not take goes to the default provider.
	case destination == nil:
		return errs.Errorf(errs.CodeConflict,
			"provider %q is not configured, so it cannot take the sessions of %q", to, name)
	case !destination.Limit.Covers(from.Limit):
		return errs.Errorf(errs.CodeConflict,
			"provider %q is for only some of the tenants of %q, so it cannot take over", to, name).
			WithRemedy("Choose a provider that is for all of them, or move one tenant's sessions with a plan.")
	}
	return nil
}

// ShapeAt returns what a new sandbox in a place would be made of. It reports false for a place that is not configured.
func (v *Version) ShapeAt(place fleet.Placement) (sandbox.Shape, bool) {
	prov := v.Provider(place.Provider)
	profile, err := v.profiles().Of(fleet.Session{Provider: place.Provider, Profile: place.Profile})
	if prov == nil || err != nil {
		return sandbox.Shape{}, false
	}
	return prov.Make(profile.Shape).Shape, true
}

// IsOutdated reports whether a sandbox differs from a new one in its place.
func (v *Version) IsOutdated(place fleet.Placement, made fleet.Made) bool {
	now, configured := v.ShapeAt(place)
	return configured && made.IsOutdated(now)
}
