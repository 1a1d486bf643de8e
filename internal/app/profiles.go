package app

import (
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

func (a *App) summarize(profile fleet.Profile) fleet.ProfileSummary {
	summary := fleet.ProfileSummary{Name: profile.Name, HasSetup: profile.Setup != ""}
	for _, provider := range a.engine.Providers() {
		if provider.Name == profile.Provider || profile.Provider == "" && provider.Default {
			summary.Provider, summary.Shape = provider.Name, profile.Over(provider.Shape)
		}
	}
	return summary
}

// Profiles lists those that are configured.
func (f Fleet) Profiles() (all []fleet.ProfileSummary) {
	if f.caller.Can(auth.See) {
		for _, profile := range f.caller.app.engine.Profiles() {
			all = append(all, f.caller.app.summarize(profile))
		}
	}
	return all
}
