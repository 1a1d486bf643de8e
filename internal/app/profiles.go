package app

import (
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

func (a *App) summarize(profile fleet.Profile) fleet.ProfileSummary {
	summary := fleet.ProfileSummary{Name: profile.Name, HasSetup: profile.Setup != "", CostPerHour: profile.CostPerHour}
	summary.Allow = profile.Outbound.Allow
	for _, provider := range a.engine.Providers() {
		byDefault := profile.Provider == "" && provider.Default
		if provider.Name == profile.Provider || byDefault {
			summary.Provider = provider.Name
			summary.Shape = profile.Over(provider.Shape)
		}
	}
	return summary
}

// Profiles lists the profiles that any of the caller's tenants may use.
func (f Fleet) Profiles() (all []fleet.ProfileSummary) {
	if !f.caller.Can(auth.See) {
		return nil
	}
	for _, profile := range f.caller.app.engine.Profiles() {
		if profile.Tenants.VisibleTo(f.caller.Scope) {
			summary := f.caller.app.summarize(profile)
			summary.Tenants = profile.Tenants.Within(f.caller.Scope)
			all = append(all, summary)
		}
	}
	return all
}
