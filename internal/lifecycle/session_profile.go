package lifecycle

import (
	"cmp"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// changeProfile gives the session the profile that details name, and takes it to that profile's provider.
func (s *Sessions) changeProfile(c *change, details fleet.SessionDetails, created bool) error {
	details = s.withoutOldPlaces(c.session, details)
	profile, found := s.settings.Profiles().Offered(c.session.Key.Tenant, details.Profile)
	switch usual := s.settings.DefaultProfile(c.session.Key.Tenant); {
	case details.Profile == fleet.BaseProfile,
		details.Profile == "" && created && cmp.Or(details.Provider, usual.Provider) == usual.Provider:
		profile = usual
	case details.Profile == "":
		return s.changeProvider(c, cmp.Or(details.Provider, c.session.Provider))
	case !found && details.Profile == c.session.Profile && details.Profile.IsBuilt():
		return nil // A session keeps a template that has been deleted.
	case !found:
		return errs.Invalid("profile %q is not configured", details.Profile).
			WithRemedy("Leave it out to use the tenant's default.")
	}
	if profile.Name == "" {
		profile.Provider = "" // The session began on its tenant's default.
	} else if cmp.Or(details.Provider, profile.Provider) != profile.Provider {
		return errs.Invalid("profile %q is for provider %q, not %q", profile.Name, profile.Provider, details.Provider).
			WithRemedy("Leave provider out.")
	}
	if profile.Name == c.session.Profile && details.Provider == "" {
		return nil // The session may since have been given another provider.
	}
	if profile.Name != c.session.Profile {
		c.session.Profile = profile.Name
		c.session.Setup.Done = false
		c.session.Setup.Service = fleet.Service{}
	}
	return s.changeProvider(c, cmp.Or(profile.Provider, details.Provider, c.session.Provider))
}

// withoutOldPlaces lets a backend go on naming a provider or profile that an admin has moved the session from.
func (s *Sessions) withoutOldPlaces(session fleet.Session, details fleet.SessionDetails) fleet.SessionDetails {
	named := details.Profile
	if named == fleet.BaseProfile {
		named = s.settings.DefaultProfile(session.Key.Tenant).Name
	}
	if session.MovedFrom.HasProfile(named) {
		details.Profile = ""
	}
	if session.MovedFrom.HasProvider(details.Provider) {
		details.Provider = ""
	}
	return details
}
