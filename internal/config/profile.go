package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Profile is one entry of the profiles list. What it leaves out is as its provider has it.
type Profile struct {
	Name         fleet.ProfileName    `yaml:"name" doc:"1 to 128 of A-Za-z0-9._:@+=-. Required."`
	Provider     sandbox.ProviderName `yaml:"provider" doc:"Where its sandboxes run. Default: default_provider."`
	Image        string               `yaml:"image" doc:"A container image, or an E2B template. This and the four sizes default to the provider's."`
	Memory       Size                 `yaml:"memory" doc:"For local, docker and kubernetes."`
	CPUs         float64              `yaml:"cpus" doc:"For docker and kubernetes."`
	Pids         int                  `yaml:"pids" doc:"For local and docker."`
	Disk         Size                 `yaml:"disk" doc:"At least 16MiB."`
	Outbound     Outbound             `yaml:"outbound" doc:"The hosts that its sandboxes may reach. Default: none."`
	AllowRoot    bool                 `yaml:"allow_root" doc:"On Docker, lets the E2B SDK act as root. Any code in the sandbox can then become root in it."`
	Env          map[string]string    `yaml:"env" doc:"Given to every command and terminal. Every tenant that may use the profile can read it."`
	Setup        string               `yaml:"setup" doc:"A command line that runs once in each new sandbox."`
	SetupTimeout Duration             `yaml:"setup_timeout" doc:"At most 6h. Default: 15m."`
	Start        string               `yaml:"start" doc:"A command line that is kept running."`
	Ready        string               `yaml:"ready" doc:"A command line that succeeds once the service can be used."`
	ReadyTimeout Duration             `yaml:"ready_timeout" doc:"How long calls wait for that. Default: 45s."`
	Warm         int                  `yaml:"warm" doc:"How many sandboxes wait for new sessions, up to 1,000. Not on E2B."`
	CostPerHour  *float64             `yaml:"cost_per_hour" doc:"For estimates. Default: the provider's."`
	Tenants      []string             `yaml:"tenants" doc:"The only tenants that may use and see it. Default: the provider's."`
}

// ProfilesInForce gives each profile its provider.
func (c Config) ProfilesInForce() (all []fleet.Profile) {
	for _, p := range c.Profiles {
		p.Provider = cmp.Or(p.Provider, c.defaultProvider())
		if own, _ := c.Provider(p.Provider); p.Tenants == nil {
			p.Tenants = own.Tenants
		}
		rules, _ := p.Outbound.rules() // validateProfiles reports the errors.
		all = append(all, fleet.Profile{
			Name: p.Name, Provider: p.Provider, CostPerHour: p.CostPerHour, Tenants: fleet.LimitTo(p.Tenants),
			Shape:    sandbox.Shape{Image: p.Image, Memory: int64(p.Memory), CPUs: p.CPUs, Pids: int64(p.Pids), Disk: int64(p.Disk), Root: p.AllowRoot},
			Outbound: rules,
			Env:      p.Env, Setup: p.Setup, SetupTimeout: time.Duration(p.SetupTimeout),
			Start: p.Start, Ready: p.Ready, ReadyTimeout: time.Duration(p.ReadyTimeout),
			Variables: c.variablesIn(strings.Join([]string{p.Setup, p.Start, p.Ready}, "\n")),
			Warm:      p.Warm,
		})
	}
	return all
}

// variablesIn returns the variables whose values an expanded text holds.
func (c Config) variablesIn(text string) map[string]string {
	found := maps.Clone(c.variables)
	maps.DeleteFunc(found, func(_, value string) bool { return !strings.Contains(text, value) })
	return found
}

func (c Config) validateProfiles() error {
	if len(c.Providers) == 0 {
		return nil // validateProviders says so.
	}
	var problems []error
	known := map[fleet.ProfileName]bool{}
	for i, p := range c.ProfilesInForce() {
		key := fmt.Sprintf("profiles[%d]", i)
		problems = append(problems, require(!known[p.Name], fmt.Sprintf("%s.name: %q is used twice", key, p.Name)), c.validateProfile(key, p), checkTenants(key, c.Profiles[i].Tenants))
		problems = append(problems, c.validateOutbound(key, c.Profiles[i].Outbound, p.Provider))
		known[p.Name] = true
	}
	check := func(key string, name *fleet.ProfileName) {
		if name != nil && !known[*name] {
			problems = append(problems, fmt.Errorf("%s.profile: there is no profile %q", key, *name))
		}
	}
	problems = append(problems, c.validateTenantsOutbound())
	check("policy", c.Policy.Profile)
	for _, tenant := range slices.Sorted(maps.Keys(c.Policy.Tenants)) {
		check("policy.tenants."+string(tenant), c.Policy.Tenants[tenant].Profile)
	}
	return errors.Join(problems...)
}

// validateProfile refuses what the provider would ignore. The provider checks the values.
func (c Config) validateProfile(key string, p fleet.Profile) error {
	own, found := c.Provider(p.Provider)
	if !found {
		return fmt.Errorf("%s.provider: there is no provider %q", key, p.Provider)
	}
	kind := own.Type
	only := func(setting string, unset bool, kinds ...Type) error {
		return require(unset || slices.Contains(kinds, kind), fmt.Sprintf("%s.%s is not a setting of provider %q, whose type is %s", key, setting, p.Provider, kind))
	}
	checkLine := func(setting, line string) error {
		_, err := sandbox.Command{Line: cmp.Or(line, "true")}.WithDefaults()
		return require(err == nil, fmt.Sprintf("%s.%s: %v", key, setting, err))
	}
	_, commandErr := sandbox.Command{Line: cmp.Or(p.Setup, "true"), Env: p.Env}.WithDefaults()
	return errors.Join(
		ident.Check(key+".name", string(p.Name)),
		checkDisk(key, p.Disk),
		only("image", p.Image == "", TypeDocker, TypeE2B, TypeKubernetes),
		only("memory", p.Memory == 0, TypeLocal, TypeDocker, TypeKubernetes),
		only("pids", p.Pids == 0, TypeLocal, TypeDocker),
		only("allow_root", !p.Root, TypeDocker),
		only("cpus", p.CPUs == 0, TypeDocker, TypeKubernetes),
		require(p.CPUs >= 0 && !math.IsInf(p.CPUs, 0) && p.Pids >= 0, key+": cpus and pids may not be negative"),
		require(p.CostPerHour == nil || *p.CostPerHour >= 0 && !math.IsInf(*p.CostPerHour, 0), key+".cost_per_hour must be zero or more"),
		require(!slices.ContainsFunc(p.Tenants, func(t fleet.Tenant) bool { return !fleet.LimitTo(own.Tenants).Admits(t) }),
			fmt.Sprintf("%s.tenants names one that provider %q is not for", key, p.Provider)),
		require(p.SetupTimeout <= sandbox.MaxCommandTimeout, key+".setup_timeout may be at most 6h"),
		require(p.ReadyTimeout <= sandbox.MaxCommandTimeout, key+".ready_timeout may be at most 6h"),
		checkLine("start", p.Start),
		checkLine("ready", p.Ready),
		only("warm", p.Warm == 0, TypeLocal, TypeDocker, TypeKubernetes),
		require(p.Warm >= 0 && p.Warm <= fleet.MaxWarm, fmt.Sprintf("%s.warm must be between 0 and %d", key, fleet.MaxWarm)),
		require(commandErr == nil, fmt.Sprintf("%s: setup or env: %v", key, commandErr)),
	)
}
