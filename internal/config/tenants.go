package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// checkTenants refuses an empty list, lest one that came out empty admit everyone.
func checkTenants(key string, tenants []string) error {
	problems := []error{require(tenants == nil || len(tenants) > 0, key+".tenants is empty; remove the key to have all tenants")}
	for _, tenant := range tenants {
		problems = append(problems, ident.Check(key+".tenants: tenant", tenant))
	}
	return errors.Join(problems...)
}

// Provider finds one by its name.
func (c Config) Provider(name sandbox.ProviderName) (Provider, bool) {
	if i := slices.IndexFunc(c.Providers, func(p Provider) bool { return p.Name == name }); i >= 0 {
		return c.Providers[i], true
	}
	return Provider{}, false
}

func (c Config) defaultProvider() sandbox.ProviderName {
	return cmp.Or(c.DefaultProvider, c.Providers[0].Name)
}

// validateDefaults sees that every tenant may use what it gets unasked.
func (c Config) validateDefaults() error {
	usual, _ := c.Provider(c.defaultProvider())
	profiles := map[fleet.ProfileName]fleet.Profile{}
	for _, p := range c.ProfilesInForce() {
		profiles[p.Name] = p
	}
	problems := []error{
		require(usual.Tenants == nil, fmt.Sprintf("the default provider, %q, is limited to some tenants; set default_provider to one that is for all", usual.Name)),
		require(c.Policy.Provider == nil, "policy.provider is for one tenant's rules; for all, set default_provider"),
		require(c.Policy.Profile == nil || profiles[*c.Policy.Profile].Tenants == nil, "policy.profile is everyone's default, so it may not be limited to some tenants"),
	}
	for _, tenant := range slices.Sorted(maps.Keys(c.Policy.Tenants)) {
		key, rules := "policy.tenants."+string(tenant), c.Policy.Tenants[tenant]
		if rules.Profile != nil {
			profile := profiles[*rules.Profile]
			problems = append(problems,
				require(profile.Tenants.Admits(tenant), fmt.Sprintf("%s.profile: %q is limited to other tenants", key, profile.Name)),
				require(rules.Provider == nil || *rules.Provider == profile.Provider, fmt.Sprintf("%s: profile %q is for provider %q; leave provider out", key, profile.Name, profile.Provider)))
		}
		if rules.Provider != nil {
			own, found := c.Provider(*rules.Provider)
			problems = append(problems,
				require(found, fmt.Sprintf("%s.provider: there is no provider %q", key, *rules.Provider)),
				require(fleet.LimitTo(own.Tenants).Admits(tenant), fmt.Sprintf("%s.provider: %q is limited to other tenants", key, own.Name)))
		}
	}
	return errors.Join(problems...)
}
