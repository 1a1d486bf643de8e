package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Outbound is [outbound.Rules] as they are written.
type Outbound struct {
	Allow       []string     `yaml:"allow" doc:"Up to 1,000 names, *.names, addresses or ranges, each with an optional :port. A * alone is every public address."`
	Credentials []Credential `yaml:"credentials" doc:"Up to 100 headers that the server adds, and the sandbox never sees."`
}

// Credential is [outbound.Credential] as it is written.
type Credential struct {
	Host   string `yaml:"host" doc:"One name or address that allow covers."`
	Header string `yaml:"header" doc:"The header's name, such as Authorization."`
	Value  string `yaml:"value" doc:"Its value, of up to 8 KiB."`
}

func (o Outbound) rules() (rules outbound.Rules, err error) {
	if rules.Allow, err = outbound.ParseList("allow", o.Allow); err != nil {
		return outbound.Rules{}, err
	}
	if len(o.Credentials) > outbound.MaxCredentials {
		return outbound.Rules{}, fmt.Errorf("credentials has %d entries; the limit is %d", len(o.Credentials), outbound.MaxCredentials)
	}
	for i, written := range o.Credentials {
		credential, err := outbound.NewCredential(written.Host, written.Header, written.Value)
		if err == nil && !rules.Overlaps(credential.Host) {
			err = fmt.Errorf("%s is not in allow", credential.Host)
		}
		if err != nil {
			return outbound.Rules{}, fmt.Errorf("credentials[%d]: %w", i, err)
		}
		rules.Credentials = append(rules.Credentials, credential)
	}
	return rules, nil
}

// validateOutbound refuses rules that a sandbox could get around.
func (c Config) validateOutbound(key string, o Outbound, on sandbox.ProviderName) error {
	rules, err := o.rules()
	if err != nil {
		return fmt.Errorf("%s.outbound.%w", key, err)
	}
	if provider, _ := c.Provider(on); rules.On() && provider.givesNetwork() {
		return fmt.Errorf("%s.outbound cannot be enforced, since provider %q gives its sandboxes a network; %s", key, on, provider.howToCloseNetwork())
	}
	return nil
}

func (p Provider) howToCloseNetwork() string {
	if p.Type == TypeDocker {
		return "remove its network setting"
	}
	return "set its internet to false"
}

// validateTenantsOutbound covers a tenant's own provider, on which its default profile runs.
func (c Config) validateTenantsOutbound() error {
	var problems []error
	policy := c.Policy.InForce()
	profiles := c.ProfilesInForce()
	for _, tenant := range slices.Sorted(maps.Keys(policy.Tenants)) {
		rules := policy.For(tenant)
		for _, profile := range profiles {
			isDefault := profile.Name == cmp.Or(rules.Profile, fleet.BaseProfile) && profile.Tenants.Admits(tenant)
			if provider, _ := c.Provider(rules.Provider); isDefault && profile.Outbound.On() && provider.givesNetwork() {
				const format = "policy.tenants.%s.provider: %q gives its sandboxes a network, so the outbound rules of profile %q cannot be enforced"
				problems = append(problems, fmt.Errorf(format, tenant, rules.Provider, profile.Name))
			}
		}
	}
	return errors.Join(problems...)
}
