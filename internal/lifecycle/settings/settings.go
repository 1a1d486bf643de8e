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

// Version are one version of the configuration. They never change: a reload replaces them.
type Version struct {
	fleet.Settings
	Configured []*Provider
	// Replaced is closed once others are in force.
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
	in := &Version{Settings: given, Replaced: make(chan struct{})}
	for _, named := range given.Providers {
		if in.Provider(named.Name) != nil {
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
		in.Configured = append(in.Configured, prov)
	}
	if in.Provider(given.DefaultProvider) == nil {
		return nil, fmt.Errorf("default_provider %q is not a configured provider", given.DefaultProvider)
	}
	return in, nil
}

func (s *Version) Provider(name sandbox.ProviderName) *Provider {
	for _, prov := range s.Configured {
		if prov.Name == name {
			return prov
		}
	}
	return nil
}

// Admits reports whether a provider is configured, and open to a tenant.
func (s *Version) Admits(name sandbox.ProviderName, tenant fleet.Tenant) bool {
	prov := s.Provider(name)
	return prov != nil && prov.Limit.Admits(tenant)
}

func (s *Version) HasProfile(name fleet.ProfileName) bool {
	_, found := Profiles{All: s.Profiles}.Named(name)
	return found
}

func (s *Version) LimitOf(name sandbox.ProviderName) fleet.TenantLimit {
	if prov := s.Provider(name); prov != nil {
		return prov.Limit
	}
	return nil
}

func (s *Version) DefaultFor(tenant fleet.Tenant) sandbox.ProviderName {
	return cmp.Or(s.Policy.For(tenant).Provider, s.DefaultProvider)
}

// Price is what a running sandbox costs an hour. A profile's holds only on its own provider.
func (s *Version) Price(name sandbox.ProviderName, profile fleet.ProfileName) float64 {
	if own, _ := (Profiles{All: s.Profiles}).Named(profile); own.CostPerHour != nil && own.Provider == name {
		return *own.CostPerHour
	} else if prov := s.Provider(name); prov != nil {
		return prov.CostPerHour
	}
	return 0
}

func (c *Current) Policy() fleet.Policy   { return c.Load().Policy }
func (c *Current) Providers() []*Provider { return c.Load().Configured }
func (c *Current) Profiles() Profiles     { return Profiles{c.Load().Profiles, c.Sealer} }

// DefaultProfile has no name if the tenant has none. On a tenant's own provider,
// everyone's default keeps only its environment and its setup.
func (c *Current) DefaultProfile(tenant fleet.Tenant) fleet.Profile {
	return c.Load().defaultProfile(tenant)
}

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
	return session.IsBound() &&
		(profile.Setup != "" && !session.Setup.Done || session.E2B.ID != "" && !session.Setup.HomeLinked)
}

// Configured returns nil for a provider that is not in the configuration.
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

func NotConfigured(name sandbox.ProviderName) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "provider %q is unreachable: it is no longer in the configuration", name).
		WithRemedy("Add it back under the same name. Its sessions keep their sandboxes meanwhile.")
}

// NextCheckpoint returns when an automatic checkpoint is due, or zero for never.
func (c *Current) NextCheckpoint(session fleet.Session) time.Time {
	saving := session.Saving
	after := c.Policy().For(session.Key.Tenant).CheckpointAfter
	if saving.UnsavedSince.IsZero() && !saving.CommandsRan || after == 0 || session.Watched || session.Doing != "" {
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
	for _, use := range session.Uses {
		quiet = fleet.Later(quiet, use.Until)
	}
	return fleet.Later(
		slices.MinFunc([]time.Time{quiet, saving.UnsavedSince.Add(latest)}, time.Time.Compare),
		saving.Problem.RetryAt,
	)
}
