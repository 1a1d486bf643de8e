package lifecycle

import (
	"cmp"
	"errors"
	"fmt"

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
func newSettings(given fleet.Settings, old *settings, store fleet.Store) (*settings, error) {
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
		named.Provider = leasedCreates{named.Provider, store}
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
