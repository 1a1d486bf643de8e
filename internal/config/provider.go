package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Type is a kind of provider.
type Type string

// The provider types.
const (
	TypeLocal      Type = "local"
	TypeDocker     Type = "docker"
	TypeE2B        Type = "e2b"
	TypeKubernetes Type = "kubernetes"
)

// Provider is one entry of the providers list. Each provider checks the values
// of its own settings.
type Provider struct {
	Name        sandbox.ProviderName `yaml:"name"`
	Type        Type                 `yaml:"type"`
	Concurrency int                  `yaml:"concurrency"`
	CostPerHour float64              `yaml:"cost_per_hour"`
	Watch       *Watch               `yaml:"watch"`
	Tenants     []string             `yaml:"tenants"`
	// User runs commands in a sandbox of any type but local.
	User       string `yaml:"user"`
	Disk       Size   `yaml:"disk"`
	Docker     `yaml:",inline"`
	E2B        `yaml:",inline"`
	Kubernetes `yaml:",inline"`
}

// Named joins an open provider with the settings that are the engine's.
func (p Provider) Named(open sandbox.Provider) sandbox.NamedProvider {
	return sandbox.NamedProvider{
		Name:        p.Name,
		Provider:    open,
		Concurrency: p.Concurrency,
		CostPerHour: p.CostPerHour,
		Watch:       (*sandbox.Watch)(p.Watch),
		Tenants:     p.Tenants,
		Fingerprint: p.fingerprint(),
	}
}

// fingerprint leaves out the way to the provider, which may differ between replicas.
func (p Provider) fingerprint() string {
	p.Concurrency, p.CostPerHour, p.Watch, p.Tenants = 0, 0, nil, nil
	p.Host, p.CertDir, p.Kubeconfig = "", "", ""
	p.RegistryUser, p.RegistryPassword, p.APIKey = "", "", ""
	text, _ := json.Marshal(p) //nolint:errchkjson // Its numbers are finite.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// OpensAs reports whether two differ in those settings only.
func (p Provider) OpensAs(other Provider) bool {
	p.Concurrency, p.CostPerHour, p.Watch, p.Tenants = other.Concurrency, other.CostPerHour, other.Watch, other.Tenants
	return reflect.DeepEqual(p, other)
}

// Docker holds the settings of a docker provider.
type Docker struct {
	Image            string   `yaml:"image"`
	Host             string   `yaml:"host"`
	CertDir          string   `yaml:"cert_dir"`
	RegistryUser     string   `yaml:"registry_user"`
	RegistryPassword string   `yaml:"registry_password"`
	Memory           Size     `yaml:"memory"`
	CPUs             float64  `yaml:"cpus"`
	Pids             int      `yaml:"pids"`
	Runtime          string   `yaml:"runtime"`
	Network          string   `yaml:"network"`
	SharedNetwork    bool     `yaml:"shared_network"`
	CapAdd           []string `yaml:"cap_add"`
}

// E2B holds the settings of an e2b provider.
type E2B struct {
	Template   string `yaml:"template"`
	APIKey     string `yaml:"api_key"`
	APIURL     string `yaml:"api_url"`
	GatewayURL string `yaml:"gateway_url"`
	Domain     string `yaml:"domain"`
	Flavor     string `yaml:"flavor"`
	Internet   *bool  `yaml:"internet"`
	// Timeout is nil when it is left out, which differs from a zero that is refused.
	Timeout *Duration `yaml:"timeout"`
}

// Kubernetes holds the settings of a kubernetes provider, besides those that it borrows.
type Kubernetes struct {
	Kubeconfig   string            `yaml:"kubeconfig"`
	Namespace    string            `yaml:"namespace"`
	StorageClass string            `yaml:"storage_class"`
	RuntimeClass string            `yaml:"runtime_class"`
	NodeSelector map[string]string `yaml:"node_selector"`
	Tolerations  []Toleration      `yaml:"tolerations"`
	PullSecrets  []string          `yaml:"pull_secrets"`
	// PodLabels and PodAnnotations are put on each sandbox's Pod.
	PodLabels      map[string]string `yaml:"pod_labels"`
	PodAnnotations map[string]string `yaml:"pod_annotations"`
	// StartTimeout is nil when it is left out, which differs from a zero that is refused.
	StartTimeout *Duration `yaml:"start_timeout"`
}

// Toleration is written as in a Pod.
type Toleration struct {
	Key      string `yaml:"key"`
	Operator string `yaml:"operator"`
	Value    string `yaml:"value"`
	Effect   string `yaml:"effect"`
}

// Watch is [sandbox.Watch] as it is written.
type Watch struct {
	TenantLabel  string `yaml:"tenant_label"`
	SessionLabel string `yaml:"session_label"`
	UserLabel    string `yaml:"user_label"`
	AllowReclaim bool   `yaml:"allow_reclaim"`
}

func (c Config) validateProviders() error {
	problems := []error{require(len(c.Providers) > 0, "providers is empty; list one, or remove the key to get the local provider")}
	var names []string
	for i, p := range c.Providers {
		key := fmt.Sprintf("providers[%d]", i)
		// A local provider's name is a folder's, on disks that may ignore case.
		taken := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, string(p.Name)) })
		problems = append(problems, require(!taken, fmt.Sprintf("%s.name: %q is used twice", key, p.Name)), p.validate(key))
		names = append(names, string(p.Name))
	}
	problems = append(problems, require(c.DefaultProvider == "" || slices.Contains(names, string(c.DefaultProvider)),
		fmt.Sprintf("default_provider: there is no provider %q; the providers are %s", c.DefaultProvider, strings.Join(names, ", "))))
	return errors.Join(problems...)
}

func (p Provider) validate(key string) error {
	if !slices.Contains([]Type{TypeLocal, TypeDocker, TypeE2B, TypeKubernetes}, p.Type) {
		return fmt.Errorf("%s.type must be local, docker, e2b or kubernetes, not %q", key, p.Type)
	}
	return errors.Join(
		ident.Check(key+".name", string(p.Name)),
		require(p.Concurrency >= 0, key+".concurrency may not be negative"),
		require(p.CostPerHour >= 0 && !math.IsInf(p.CostPerHour, 0), key+".cost_per_hour must be zero or more"),
		checkTenants(key, p.Tenants),
		checkDisk(key, int64(p.Disk)),
		require(p.Watch == nil || p.Watch.SessionLabel != "", key+".watch.session_label is required"),
		require(p.Timeout == nil || *p.Timeout > 0, key+".timeout must be positive"),
		require(p.StartTimeout == nil || *p.StartTimeout > 0, key+".start_timeout must be positive"),
		require(p.User == "" || p.Type != TypeLocal, key+".user is not a setting of type local, whose commands run as the server's user"),
		p.refuseUnless(TypeDocker, key, reflect.ValueOf(p.Docker)),
		p.refuseUnless(TypeE2B, key, reflect.ValueOf(p.E2B)),
		p.refuseUnless(TypeKubernetes, key, reflect.ValueOf(p.Kubernetes)),
	)
}

func checkDisk(key string, disk int64) error {
	const least = 16 << 20
	return require(disk == 0 || disk >= least, key+".disk must be at least 16MiB")
}

// givesNetwork reports whether its sandboxes are known to have a way out of their own.
func (p Provider) givesNetwork() bool {
	switch p.Type {
	case TypeDocker:
		return p.Network != "" && p.Network != "none"
	case TypeE2B:
		return p.Internet == nil || *p.Internet
	default:
		return p.Internet != nil && *p.Internet
	}
}

// borrowed are the settings of other types that a type also takes.
var borrowed = map[Type][]string{TypeLocal: {"memory", "pids", "internet"}, TypeKubernetes: {"image", "memory", "cpus", "internet"}}

// refuseUnless refuses another type's settings: a memory limit or a network
// that was silently ignored would be a false comfort.
func (p Provider) refuseUnless(owner Type, key string, settings reflect.Value) error {
	var problems []error
	for field, value := range settings.Fields() {
		name := field.Tag.Get("yaml")
		problems = append(problems, require(p.Type == owner || slices.Contains(borrowed[p.Type], name) || value.IsZero(),
			fmt.Sprintf("%s.%s is a setting of type %s, and this provider's type is %s", key, name, owner, p.Type)))
	}
	return errors.Join(problems...)
}
