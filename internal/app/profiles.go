package app

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

func (a *App) summarize(profile fleet.Profile) fleet.ProfileSummary {
	summary := fleet.ProfileSummary{
		Name:        profile.Name,
		HasSetup:    profile.Setup != "",
		HasService:  profile.HasService(),
		Warm:        profile.Warm,
		Allow:       profile.Outbound.Allow,
		CostPerHour: profile.CostPerHour,
	}
	for _, provider := range a.engine.Providers() {
		byDefault := profile.Provider == "" && provider.Default
		if provider.Name == profile.Provider || byDefault {
			summary.Provider = provider.Name
			summary.Shape = profile.Over(provider.Shape)
		}
	}
	return summary
}

// Profiles lists the profiles that any of the caller's tenants may use, and then their templates.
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

// IsOutdated reports whether a session's sandbox differs from the one that it would get now.
func (f Fleet) IsOutdated(session fleet.Session) bool {
	return session.IsBound() && !session.Watched && f.caller.app.engine.IsOutdated(session.Placement(), session.Shape)
}

// Pools is [Fleet.Profiles], with what their pools hold. It counts no outdated sandboxes, which takes longer.
func (f Fleet) Pools(ctx context.Context) (all []fleet.ProfileStatus, _ error) {
	in, err := f.Installation(ctx)
	if err := cmp.Or(err, f.caller.app.engine.LoadTemplates(ctx)); err != nil {
		return nil, err
	}
	waiting, err := f.caller.app.engine.Pools.Waiting(ctx)
	for _, profile := range f.Profiles() {
		status := fleet.ProfileStatus{ProfileSummary: profile, WarmReady: waiting[profile.Name], Failure: in.Pools[profile.Name]}
		price := *cmp.Or(profile.CostPerHour, new(f.Provider(profile.Provider).CostPerHour))
		status.WarmCost = price * float64(status.WarmReady)
		if !f.caller.Can(auth.Manage) {
			status.Failure.Output = "" // A setup is the configuration's.
		}
		all = append(all, status)
	}
	return all, err
}

// ProfileStatuses is [Fleet.Pools], with the caller's outdated sandboxes. The total includes those of no profile.
func (f Fleet) ProfileStatuses(ctx context.Context) (all []fleet.ProfileStatus, outdated int, err error) {
	if all, err = f.Pools(ctx); err != nil {
		return nil, 0, err
	}
	counts, err := f.caller.app.db.MadeCounts(ctx, f.caller.Scope)
	for _, count := range counts {
		if !f.caller.app.engine.IsOutdated(count.Placement, count.Made) {
			continue
		}
		outdated += count.N
		if i := slices.IndexFunc(all, func(status fleet.ProfileStatus) bool { return status.Name == count.Profile }); i >= 0 {
			all[i].Outdated += count.N
		}
	}
	return all, outdated, err
}
