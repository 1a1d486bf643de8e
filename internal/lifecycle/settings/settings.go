package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Version is one version of the configuration. It never changes: a reload replaces it.
type Version struct {
	fleet.Settings
	Configured []*Provider
	Templates  *Templates
	// Replaced is closed once another version is in force.
	Replaced chan struct{}
}

// Current holds the settings in force.
type Current struct {
	atomic.Pointer[Version]
	// Sealer is needed for sessions that have an env.
	Sealer fleet.Sealer
}

// NewVersion checks a configuration. A provider that old has, unchanged, keeps its queues.
func NewVersion(given fleet.Settings, old *Version) (*Version, error) {
	if len(given.Providers) == 0 {
		return nil, errors.New("no provider is configured")
	}
	if given.Policy.ScanEvery <= 0 {
		return nil, errors.New("policy.scan_every must be positive")
	}
	given.DefaultProvider = cmp.Or(given.DefaultProvider, given.Providers[0].Name)
	version := &Version{Settings: given, Templates: cmp.Or(old.Templates, &Templates{}), Replaced: make(chan struct{})}
	for _, named := range given.Providers {
		if version.Provider(named.Name) != nil {
			return nil, fmt.Errorf("provider %q is configured twice", named.Name)
		}
		prov, err := NewProvider(named)
		if err != nil {
			return nil, err
		}
		if was := old.Provider(named.Name); was != nil && was.Caps.Concurrency == prov.Caps.Concurrency {
			prov.Bulk = was.Bulk
			prov.IdlePauses = was.IdlePauses
		}
		version.Configured = append(version.Configured, prov)
	}
	if version.Provider(given.DefaultProvider) == nil {
		return nil, fmt.Errorf("default_provider %q is not a configured provider", given.DefaultProvider)
	}
	return version, nil
}

// Provider returns the provider with a name, or nil.
func (v *Version) Provider(name sandbox.ProviderName) *Provider {
	for _, prov := range v.Configured {
		if prov.Name == name {
			return prov
		}
	}
	return nil
}

// Admits reports whether a provider is configured, and open to a tenant.
func (v *Version) Admits(name sandbox.ProviderName, tenant fleet.Tenant) bool {
	prov := v.Provider(name)
	return prov != nil && prov.Limit.Admits(tenant)
}

// HasProfile reports whether a profile is configured.
func (v *Version) HasProfile(name fleet.ProfileName) bool {
	return slices.ContainsFunc(v.Profiles, func(profile fleet.Profile) bool { return profile.Name == name })
}

func (v *Version) profiles() Profiles { return Profiles{in: v} }

// LimitOf returns the tenants to which a provider is limited. It is nil for one that is not configured.
func (v *Version) LimitOf(name sandbox.ProviderName) fleet.TenantLimit {
	if prov := v.Provider(name); prov != nil {
		return prov.Limit
	}
	return nil
}

// DefaultFor returns the name of a tenant's default provider.
func (v *Version) DefaultFor(tenant fleet.Tenant) sandbox.ProviderName {
	return cmp.Or(v.Policy.For(tenant).Provider, v.DefaultProvider)
}

// Price is what a running sandbox costs an hour. A profile's price holds only on the profile's own provider.
func (v *Version) Price(name sandbox.ProviderName, profile fleet.ProfileName) float64 {
	own, _ := v.profiles().Named(profile)
	if own.CostPerHour != nil && own.Provider == name {
		return *own.CostPerHour
	}
	if prov := v.Provider(name); prov != nil {
		return prov.CostPerHour
	}
	return 0
}

// Policy returns the policy in force.
func (c *Current) Policy() fleet.Policy { return c.Load().Policy }

// Providers returns the configured providers.
func (c *Current) Providers() []*Provider { return c.Load().Configured }

// Profiles returns the configured profiles, and those of the templates.
func (c *Current) Profiles() Profiles { return Profiles{in: c.Load(), sealer: c.Sealer} }

// DefaultProfile returns a tenant's default profile, which has no name if there is none. If the
// tenant has a provider of its own, a profile for another provider loses its image and sizes.
func (c *Current) DefaultProfile(tenant fleet.Tenant) fleet.Profile {
	return c.Load().defaultProfile(tenant)
}

// ReadableProvider returns the session's provider if its sandbox's files can be read without waking it.
func (c *Current) ReadableProvider(session fleet.Session) (*Provider, error) {
	if !session.IsBound() {
		return nil, fleet.NoLiveSandbox(session.Key)
	}
	prov, err := c.Provider(session.Provider)
	if err == nil && prov.MustWakeToRead(session.SandboxState) {
		return nil, fleet.SandboxPaused(session.Key)
	}
	return prov, err
}

// Host returns the means to run commands in a sandbox.
func (c *Current) Host(ref sandbox.Ref) (sandbox.Host, error) {
	prov, err := c.Provider(ref.Provider)
	if err != nil {
		return nil, err
	}
	if err := prov.CanHost(); err != nil {
		return nil, err
	}
	return prov.Hosts.Host(ref.ID), nil
}

// NeedsSetup reports whether the session's sandbox must be made ready before it takes work.
func (c *Current) NeedsSetup(session fleet.Session) bool {
	profile, _ := c.Profiles().Named(session.Profile)
	setupDue := profile.Setup != "" && !session.Setup.Done
	homeLinkDue := session.E2B.ID != "" && !session.Setup.HomeLinked
	serviceDue := profile.HasService() && !session.Setup.Service.Awaited
	return session.IsBound() && (setupDue || homeLinkDue || serviceDue)
}

// NeedsService reports whether the session's sandbox runs and is set up, but lacks its profile's start.
func (c *Current) NeedsService(session fleet.Session) bool {
	profile, _ := c.Profiles().Named(session.Profile)
	setUp := profile.Setup == "" || session.Setup.Done
	return profile.Start != "" && setUp && session.Ready() && session.Setup.Service.IsDown()
}

// Configured returns the provider with a name, or nil if it is not in the configuration.
func (c *Current) Configured(name sandbox.ProviderName) *Provider {
	return c.Load().Provider(name)
}

// ProviderFor returns the provider on which a tenant is to get a new sandbox.
func (c *Current) ProviderFor(tenant fleet.Tenant, name sandbox.ProviderName) (*Provider, error) {
	prov, err := c.Provider(name)
	if err == nil && !prov.Limit.Admits(tenant) {
		return nil, errs.Errorf(errs.CodeConflict, "provider %q no longer takes sandboxes of tenant %s", name, tenant).
			WithRemedy("An admin can move the session.")
	}
	return prov, err
}

// Provider returns the provider that a record names. No other ever stands in for it.
func (c *Current) Provider(name sandbox.ProviderName) (*Provider, error) {
	if prov := c.Configured(name); prov != nil {
		return prov, nil
	}
	return nil, NotConfigured(name)
}

// NotConfigured returns the error for a provider that a record names but the configuration lacks.
func NotConfigured(name sandbox.ProviderName) error {
	return errs.Errorf(errs.CodeProviderUnavailable,
		"provider %q is unreachable: it is no longer in the configuration", name).
		WithRemedy("Add it back under the same name. Its sessions keep their sandboxes meanwhile.")
}

// NextCheckpoint returns when an automatic checkpoint is due, or zero for never.
func (c *Current) NextCheckpoint(session fleet.Session) time.Time {
	saving := session.Saving
	after := c.Policy().For(session.Key.Tenant).CheckpointAfter
	nothingToSave := saving.UnsavedSince.IsZero() && !saving.CommandsRan
	if nothingToSave || after == 0 || session.Watched || session.Doing != "" {
		return time.Time{}
	}
	if _, err := c.ReadableProvider(session); err != nil {
		return time.Time{}
	}
	latest := max(fleet.LongestUnsaved, after)
	if saving.UnsavedSince.IsZero() {
		if !session.Ready() {
			return time.Time{} // The commands are frozen.
		}
		return saving.Saved.Add(latest)
	}
	quiet := saving.LastWork.Add(after)
	if session.Journaling().InUse() {
		latest = c.LongestSetAside(session.Key.Tenant)
	} else {
		// Without a journal, only the end of the work says that the files are whole.
		for _, use := range session.Uses {
			quiet = fleet.Later(quiet, use.Until)
		}
	}
	due := slices.MinFunc([]time.Time{quiet, saving.UnsavedSince.Add(latest)}, time.Time.Compare)
	return fleet.Later(due, saving.Problem.RetryAt)
}

// LongestSetAside is how long the changes in a journal wait for the work to fall quiet.
func (c *Current) LongestSetAside(tenant fleet.Tenant) time.Duration {
	const quietPeriods = 4
	after := c.Policy().For(tenant).CheckpointAfter
	return max(min(quietPeriods*after, fleet.LongestUnsaved), after)
}
