package lifecycle

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// profiles knows what sessions' sandboxes are made of, and their environments.
type profiles struct {
	all    []fleet.Profile
	sealer fleet.Sealer
}

func (p profiles) named(name fleet.ProfileName) (fleet.Profile, bool) {
	if i := slices.IndexFunc(p.all, func(profile fleet.Profile) bool { return profile.Name == name }); i >= 0 {
		return p.all[i], true
	}
	return fleet.Profile{}, false
}

// offered is named, for a tenant that asks. Another's profile is not found.
func (p profiles) offered(tenant fleet.Tenant, name fleet.ProfileName) (fleet.Profile, bool) {
	if profile, found := p.named(name); found && profile.Tenants.Admits(tenant) {
		return profile, true
	}
	return fleet.Profile{}, false
}

// of returns the zero Profile for a session that has none.
func (p profiles) of(session fleet.Session) (fleet.Profile, error) {
	profile, found := p.named(session.Profile)
	if !found && session.Profile != "" {
		return profile, errs.Errorf(errs.CodeConflict, "the profile of session %s, %q, is no longer configured", session.Key.ID, session.Profile).
			WithRemedy("Put it back, or give the session another.")
	}
	if profile.Provider != session.Provider {
		profile.Shape = sandbox.Shape{} // An image means something only to its own provider.
	}
	return profile, nil
}

// Profiles lists those that are configured.
func (e *Engine) Profiles() []fleet.Profile { return e.profiles().all }

// ShapeOf is what the session's profile asks for. It is zero if that is no longer configured.
func (e *Engine) ShapeOf(session fleet.Session) sandbox.Shape {
	profile, _ := e.profiles().of(session)
	return profile.Shape
}

// DefaultProfile has no name if the tenant has none. On a tenant's own provider,
// everyone's default keeps only its environment and its setup.
func (e *core) DefaultProfile(tenant fleet.Tenant) fleet.Profile {
	return e.settings.Load().defaultProfile(tenant)
}

func (s *settings) defaultProfile(tenant fleet.Tenant) fleet.Profile {
	rules := s.Policy.For(tenant)
	profile, _ := profiles{all: s.Profiles}.offered(tenant, cmp.Or(rules.Profile, fleet.BaseProfile))
	if rules.Provider != "" && rules.Provider != profile.Provider {
		profile.Provider, profile.Shape = rules.Provider, sandbox.Shape{}
	}
	return profile
}

// changeProfile also takes the session to the profile's provider.
func (s *Sessions) changeProfile(c *change, details fleet.SessionDetails, created bool) error {
	details = s.withoutOldPlaces(c.session, details)
	profile, found := s.profiles().offered(c.session.Key.Tenant, details.Profile)
	switch usual := s.DefaultProfile(c.session.Key.Tenant); {
	case details.Profile == fleet.BaseProfile, details.Profile == "" && created && cmp.Or(details.Provider, usual.Provider) == usual.Provider:
		profile = usual
	case details.Profile == "":
		return s.changeProvider(c, cmp.Or(details.Provider, c.session.Provider))
	case !found:
		return errs.Invalid("profile %q is not configured", details.Profile).WithRemedy("Leave it out to use the tenant's default.")
	}
	if profile.Name == "" {
		profile.Provider = "" // The session began on its tenant's default.
	} else if cmp.Or(details.Provider, profile.Provider) != profile.Provider {
		return errs.Invalid("profile %q is for provider %q, not %q", profile.Name, profile.Provider, details.Provider).WithRemedy("Leave provider out.")
	}
	if profile.Name == c.session.Profile && details.Provider == "" {
		return nil // The session may since have been given another provider.
	} else if profile.Name != c.session.Profile {
		c.session.Profile, c.session.Setup.Done = profile.Name, false
	}
	return s.changeProvider(c, cmp.Or(profile.Provider, details.Provider, c.session.Provider))
}

// withoutOldPlaces lets a backend go on naming a provider or profile that an admin has moved the session from.
func (s *Sessions) withoutOldPlaces(session fleet.Session, details fleet.SessionDetails) fleet.SessionDetails {
	named := details.Profile
	if named == fleet.BaseProfile {
		named = s.DefaultProfile(session.Key.Tenant).Name
	}
	if session.MovedFrom.HasProfile(named) {
		details.Profile = ""
	}
	if session.MovedFrom.HasProvider(details.Provider) {
		details.Provider = ""
	}
	return details
}

func (p profiles) ownEnv(session fleet.Session) (env map[string]string, err error) {
	if session.Env == "" {
		return nil, nil
	}
	plain, err := p.sealer.Open(session.Key.Tenant, session.Env)
	if err != nil {
		return nil, err
	}
	return env, json.Unmarshal(plain, &env)
}

// seal returns what the session has if that says the same, so that a repeated call changes nothing.
func (p profiles) seal(session fleet.Session, env map[string]string) (fleet.Sealed, error) {
	if len(env) == 0 {
		return "", nil
	} else if old, _ := p.ownEnv(session); maps.Equal(old, env) {
		return session.Env, nil
	}
	plain, _ := json.Marshal(env) // Strings always marshal.
	return p.sealer.Seal(session.Key.Tenant, plain)
}

// env is a command's own over its session's, and that over its profile's.
func (p profiles) env(session fleet.Session, command map[string]string) (map[string]string, error) {
	profile, profileErr := p.of(session)
	own, err := p.ownEnv(session)
	env := overlay(profile.Env, own, command)
	return env, cmp.Or(profileErr, err, sandbox.CheckEnv(env))
}

// overlay returns nil if all are empty.
func overlay[M ~map[string]string](layers ...M) (all M) {
	for _, layer := range layers {
		if all == nil && len(layer) > 0 {
			all = M{}
		}
		maps.Copy(all, layer)
	}
	return all
}
