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
	Name        sandbox.ProviderName `yaml:"name" doc:"1 to 128 of A-Za-z0-9._:@+=-. Each sandbox records it, so keep it while there are any. Required."`
	Type        Type                 `yaml:"type" doc:"local, docker, kubernetes or e2b. Required."`
	Concurrency int                  `yaml:"concurrency" doc:"How many calls scans and plans make at once. The default depends on the type."`
	CostPerHour float64              `yaml:"cost_per_hour" doc:"What one running sandbox costs, for estimates."`
	Watch       *Watch               `yaml:"watch" doc:"Shows another program's sandboxes, read-only."`
	Tenants     []string             `yaml:"tenants" doc:"The only tenants that may use and see it. The default provider must be for all."`
	User        string               `yaml:"user" doc:"Who runs commands and owns /workspace. On docker a name or an id, by default the image's. On kubernetes a number other than 0, by default 1000, which must not change while there are sandboxes. Both take a :group. On e2b the default is user."`
	Disk        Size                 `yaml:"disk" doc:"All that a sandbox may write. Default: 32GiB; on kubernetes 10GiB, which is also the claim's size; on e2b the machine's disk."`
	Docker      `yaml:",inline"`
	E2B         `yaml:",inline"`
	Kubernetes  `yaml:",inline"`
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
	Image            string   `yaml:"image" doc:"It is pulled if it is missing, and never again. Required."`
	Host             string   `yaml:"host" doc:"unix:///… or tcp://…. Default: DOCKER_HOST, or the usual socket."`
	CertDir          string   `yaml:"cert_dir" doc:"A folder with ca.pem, cert.pem and key.pem, for an engine behind TLS."`
	RegistryUser     string   `yaml:"registry_user" doc:"Sent only to the registry of the provider's own image. Logins made with docker login are not read."`
	RegistryPassword string   `yaml:"registry_password" doc:"It goes with registry_user."`
	Memory           Size     `yaml:"memory" doc:"Swap included. On kubernetes a quarter of it is requested. Default: 2GiB; on local, half of what the server may use."`
	CPUs             float64  `yaml:"cpus" doc:"It may be a fraction. Default: no limit; on kubernetes 1, of which a twentieth is requested."`
	Pids             int      `yaml:"pids" doc:"Processes and threads, with some more for the guest. Default: 1024."`
	Runtime          string   `yaml:"runtime" doc:"One that is registered with the engine, such as gVisor's runsc."`
	Network          string   `yaml:"network" doc:"Prefer outbound rules, since a network also reaches the host's private ranges. bridge means a network named sandboard, on which containers cannot reach each other. Any other must be a bridge with com.docker.network.bridge.enable_icc=false. Default: none."`
	SharedNetwork    bool     `yaml:"shared_network" doc:"Takes network as it is, although sandboxes can reach each other on it."`
	CapAdd           []string `yaml:"cap_add" doc:"Capabilities to give back. Package managers usually need CHOWN, DAC_OVERRIDE, FOWNER, SETGID and SETUID."`
}

// E2B holds the settings of an e2b provider.
type E2B struct {
	Template   string `yaml:"template" doc:"The template's id or alias. Required."`
	APIKey     string `yaml:"api_key" doc:"Sent to the control plane only. Required for E2B's cloud."`
	APIURL     string `yaml:"api_url" doc:"The control plane. It needs domain or gateway_url beside it. Default: https://api. and the domain; required for cube."`
	GatewayURL string `yaml:"gateway_url" doc:"Dialled in place of each sandbox's host name, which saves wildcard DNS and certificates."`
	Domain     string `yaml:"domain" doc:"The domain below which sandboxes are reached. Default: e2b.app, or cube.app."`
	Flavor     string `yaml:"flavor" doc:"e2b, or cube for CubeSandbox. Default: e2b."`
	Internet   *bool  `yaml:"internet" doc:"On e2b, whether the service is asked to let sandboxes out; default: true. On local, a way to public IPv4 addresses, which needs passt and iproute2; default: false. On kubernetes it only says what the NetworkPolicy does. Outbound rules need it off."`
	// Timeout is nil when it is left out, which differs from a zero that is refused.
	Timeout *Duration `yaml:"timeout" doc:"How long a sandbox runs if nothing renews it. Keep it within your plan's cap. Default: 30m."`
}

// Kubernetes holds the settings of a kubernetes provider, besides those that it borrows.
type Kubernetes struct {
	Kubeconfig     string            `yaml:"kubeconfig" doc:"A file, whose current context is used. KUBECONFIG is never read. Default: the server's own service account."`
	Namespace      string            `yaml:"namespace" doc:"It must exist. Keep Secrets out of it, since whoever may create Pods there can read them. Default: the context's, or the server's own."`
	StorageClass   string            `yaml:"storage_class" doc:"Claims are ReadWriteOnce. Default: the cluster's."`
	RuntimeClass   string            `yaml:"runtime_class" doc:"Such as one for gVisor or Kata."`
	NodeSelector   map[string]string `yaml:"node_selector" doc:"Labels that a node must have."`
	Tolerations    []Toleration      `yaml:"tolerations" doc:"As in a Pod."`
	PullSecrets    []string          `yaml:"pull_secrets" doc:"Names of Secrets in the namespace."`
	PodLabels      map[string]string `yaml:"pod_labels" doc:"Put on each Pod. Names may not begin with sandboard."`
	PodAnnotations map[string]string `yaml:"pod_annotations" doc:"Put on each Pod, over the two that ask autoscalers not to disrupt it."`
	// StartTimeout is nil when it is left out, which differs from a zero that is refused.
	StartTimeout *Duration `yaml:"start_timeout" doc:"How long a Pod may take to run, at most 10m. Default: 2m."`
}

// Toleration is written as in a Pod.
type Toleration struct {
	Key      string `yaml:"key" doc:"The taint's key."`
	Operator string `yaml:"operator" doc:"Equal or Exists."`
	Value    string `yaml:"value" doc:"The taint's value."`
	Effect   string `yaml:"effect" doc:"Such as NoSchedule."`
}

// Watch is [sandbox.Watch] as it is written.
type Watch struct {
	TenantLabel  string `yaml:"tenant_label" doc:"The label that holds the tenant. Without one, the tenant is the provider's name."`
	SessionLabel string `yaml:"session_label" doc:"The label that holds the session's id. Required."`
	UserLabel    string `yaml:"user_label" doc:"The label that holds the user."`
	AllowReclaim bool   `yaml:"allow_reclaim" doc:"Lets an admin reclaim a watched sandbox by id. Undo cannot give it back."`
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
