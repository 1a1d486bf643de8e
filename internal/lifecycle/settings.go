package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// settings are one version of the configuration. They never change: a reload replaces them.
type settings struct {
	fleet.Settings
	providers []*provider
	// replaced is closed once others are in force.
	replaced chan struct{}
}

// newSettings checks a configuration. A provider that old has, unchanged, keeps its queues.
func newSettings(given fleet.Settings, old *settings) (*settings, error) {
	if len(given.Providers) == 0 {
		return nil, errors.New("no provider is configured")
	}
	if given.Policy.ScanEvery <= 0 {
		return nil, errors.New("policy.scan_every must be positive")
	}
	given.DefaultProvider = cmp.Or(given.DefaultProvider, given.Providers[0].Name)
	in := &settings{Settings: given, replaced: make(chan struct{})}
	for _, named := range given.Providers {
		if in.provider(named.Name) != nil {
			return nil, fmt.Errorf("provider %q is configured twice", named.Name)
		}
		prov, err := newProvider(named)
		if err != nil {
			return nil, err
		}
		if was := old.provider(named.Name); was != nil && was.caps.Concurrency == prov.caps.Concurrency {
			prov.bulk, prov.idlePauses = was.bulk, was.idlePauses
		}
		in.providers = append(in.providers, prov)
	}
	if in.provider(given.DefaultProvider) == nil {
		return nil, fmt.Errorf("default_provider %q is not a configured provider", given.DefaultProvider)
	}
	return in, nil
}

func (s *settings) provider(name sandbox.ProviderName) *provider {
	for _, prov := range s.providers {
		if prov.Name == name {
			return prov
		}
	}
	return nil
}

// admits reports whether a provider is configured, and open to a tenant.
func (s *settings) admits(name sandbox.ProviderName, tenant fleet.Tenant) bool {
	prov := s.provider(name)
	return prov != nil && prov.tenants.Admits(tenant)
}

func (s *settings) hasProfile(name fleet.ProfileName) bool {
	_, found := profiles{all: s.Profiles}.named(name)
	return found
}

func (s *settings) limitOf(name sandbox.ProviderName) fleet.TenantLimit {
	if prov := s.provider(name); prov != nil {
		return prov.tenants
	}
	return nil
}

func (s *settings) defaultFor(tenant fleet.Tenant) sandbox.ProviderName {
	return cmp.Or(s.Policy.For(tenant).Provider, s.DefaultProvider)
}

// price is what a running sandbox costs an hour. A profile's holds only on its own provider.
func (s *settings) price(name sandbox.ProviderName, profile fleet.ProfileName) float64 {
	if own, _ := (profiles{all: s.Profiles}).named(profile); own.CostPerHour != nil && own.Provider == name {
		return *own.CostPerHour
	} else if prov := s.provider(name); prov != nil {
		return prov.CostPerHour
	}
	return 0
}

func (e *core) policy() fleet.Policy   { return e.settings.Load().Policy }
func (e *core) providers() []*provider { return e.settings.Load().providers }
func (e *core) profiles() profiles     { return profiles{e.settings.Load().Profiles, e.sealer} }

// DefaultProfile has no name if the tenant has none. On a tenant's own provider,
// everyone's default keeps only its environment and its setup.
func (e *core) DefaultProfile(tenant fleet.Tenant) fleet.Profile {
	return e.settings.Load().defaultProfile(tenant)
}

func (e *core) readableProvider(session fleet.Session) (*provider, error) {
	if !session.IsBound() {
		return nil, fleet.NoLiveSandbox(session.Key)
	}
	prov, err := e.provider(session.Provider)
	if err == nil && prov.mustWakeToRead(session.SandboxState) {
		return nil, sandboxPaused(session.Key)
	}
	return prov, err
}

func (e *core) hostOf(ref sandbox.Ref) (sandbox.Host, error) {
	prov, err := e.provider(ref.Provider)
	if err != nil {
		return nil, err
	}
	if err := prov.canHost(); err != nil {
		return nil, err
	}
	return prov.Hosts.Host(ref.ID), nil
}

// needsSetup reports whether the session's sandbox must be made ready before it takes work.
func (e *core) needsSetup(session fleet.Session) bool {
	profile, _ := e.profiles().named(session.Profile)
	return session.IsBound() && (profile.Setup != "" && !session.Setup.Done || session.E2B.ID != "" && !session.Setup.HomeLinked)
}

// configured returns nil for a provider that is not in the configuration.
func (e *core) configured(name sandbox.ProviderName) *provider {
	return e.settings.Load().provider(name)
}

// providerFor returns the provider on which a tenant is to get a new sandbox.
func (e *core) providerFor(tenant fleet.Tenant, name sandbox.ProviderName) (*provider, error) {
	prov, err := e.provider(name)
	if err == nil && !prov.tenants.Admits(tenant) {
		return nil, errs.Errorf(errs.CodeConflict, "provider %q no longer takes sandboxes of tenant %s", name, tenant).WithRemedy("An admin can move the session.")
	}
	return prov, err
}

// provider returns the provider that a record names. No other ever stands in for it.
func (e *core) provider(name sandbox.ProviderName) (*provider, error) {
	if prov := e.configured(name); prov != nil {
		return prov, nil
	}
	return nil, errNotConfigured(name)
}

func errNotConfigured(name sandbox.ProviderName) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "provider %q is unreachable: it is no longer in the configuration", name).
		WithRemedy("Add it back under the same name. Its sessions keep their sandboxes meanwhile.")
}

// nextCheckpoint returns when an automatic checkpoint is due, or zero for never.
func (e *core) nextCheckpoint(session fleet.Session) time.Time {
	saving, after := session.Saving, e.policy().For(session.Key.Tenant).CheckpointAfter
	if saving.UnsavedSince.IsZero() && !saving.CommandsRan || after == 0 || session.Watched || session.Doing != "" {
		return time.Time{}
	}
	if _, err := e.readableProvider(session); err != nil {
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
		quiet = later(quiet, use.Until)
	}
	return later(slices.MinFunc([]time.Time{quiet, saving.UnsavedSince.Add(latest)}, time.Time.Compare), saving.Problem.RetryAt)
}
