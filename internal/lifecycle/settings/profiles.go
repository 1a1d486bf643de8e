package settings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Profiles knows what sessions' sandboxes are made of, and their environments.
type Profiles struct {
	in     *Version
	sealer fleet.Sealer
}

// Named finds a profile by its name, whichever tenants it is for.
func (p Profiles) Named(name fleet.ProfileName) (fleet.Profile, bool) {
	if template, found := p.in.Templates.Named(name); found {
		return p.in.ProfileOf(template), true
	}
	if i := slices.IndexFunc(p.in.Profiles, func(profile fleet.Profile) bool { return profile.Name == name }); i >= 0 {
		return p.in.Profiles[i], true
	}
	return fleet.Profile{}, false
}

// Offered finds a profile or a template that a tenant may use. Another tenant's profile is not found.
func (p Profiles) Offered(tenant fleet.Tenant, name fleet.ProfileName) (fleet.Profile, bool) {
	if profile, found := p.configured(tenant, name); found {
		return profile, true
	}
	if ref, err := fleet.ParseTemplateRef(tenant, string(name)); err == nil {
		if template, found := p.in.Templates.Find(ref); found {
			return p.in.ProfileOf(template), true
		}
	}
	return fleet.Profile{}, false
}

func (p Profiles) configured(tenant fleet.Tenant, name fleet.ProfileName) (fleet.Profile, bool) {
	for _, profile := range p.in.Profiles {
		if profile.Name == name && profile.Tenants.Admits(tenant) {
			return profile, true
		}
	}
	return fleet.Profile{}, false
}

// Of returns a session's profile, which is zero for a session that has none.
func (p Profiles) Of(session fleet.Session) (fleet.Profile, error) {
	profile, found := p.Named(session.Profile)
	if !found && session.Profile != "" {
		return profile, errs.Errorf(errs.CodeConflict,
			"the profile of session %s, %q, is no longer configured", session.Key.ID, session.Profile).
			WithRemedy("Put it back, or give the session another.")
	}
	if profile.Provider != session.Provider {
		profile.Shape = sandbox.Shape{} // An image means something only to its own provider.
	}
	return profile, nil
}

func (v *Version) defaultProfile(tenant fleet.Tenant) fleet.Profile {
	rules := v.Policy.For(tenant)
	profile, _ := v.profiles().configured(tenant, cmp.Or(rules.Profile, fleet.BaseProfile))
	if rules.Provider != "" && rules.Provider != profile.Provider {
		profile.Provider = rules.Provider
		profile.Shape = sandbox.Shape{}
	}
	return profile
}

// OwnEnv unseals the session's own environment, without that of its profile.
func (p Profiles) OwnEnv(session fleet.Session) (map[string]string, error) {
	return unseal[map[string]string](p.sealer, session.Key.Tenant, session.Env)
}

// Seal seals an environment. If the session has that one already, it is returned, so that a repeat changes nothing.
func (p Profiles) Seal(session fleet.Session, env map[string]string) (fleet.Sealed, error) {
	return reseal(p.sealer, session.Key.Tenant, session.Env, env)
}

// Env returns a command's environment: its own over its session's, and that over its profile's.
func (p Profiles) Env(session fleet.Session, command map[string]string) (map[string]string, error) {
	profile, profileErr := p.Of(session)
	own, err := p.OwnEnv(session)
	env := Overlay(profile.Env, own, command)
	return env, cmp.Or(profileErr, err, sandbox.CheckEnv(env))
}

// Outbound returns what decides on the session's connections. The profile's credentials win over the session's own.
func (p Profiles) Outbound(session fleet.Session) (outbound.Policy, error) {
	profile, _ := p.Named(session.Profile) // One that has been removed allows nothing.
	own, err := unseal[[]outbound.Credential](p.sealer, session.Key.Tenant, session.Outbound.Credentials)
	policy := outbound.Policy{Rules: profile.Outbound, Narrowing: session.Outbound.Narrowing}
	policy.Credentials = append(own, policy.Credentials...)
	return policy, err
}

// SealCredentials is like [Profiles.Seal].
func (p Profiles) SealCredentials(session fleet.Session, credentials []outbound.Credential) (fleet.Sealed, error) {
	return reseal(p.sealer, session.Key.Tenant, session.Outbound.Credentials, credentials)
}

// Overlay merges maps, of which the later ones win. It returns nil if all are empty.
func Overlay[M ~map[string]string](layers ...M) (all M) {
	for _, layer := range layers {
		if all == nil && len(layer) > 0 {
			all = M{}
		}
		maps.Copy(all, layer)
	}
	return all
}
