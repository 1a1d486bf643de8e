// Package providers opens the provider that a configuration names. The
// providers themselves are in the packages below it.
package providers

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Open checks a provider's settings, and returns it without calling it, so one
// that is down does not stop the start. A local provider gets a folder in disk.Dir,
// and all share disk.Guest.
func Open(p config.Provider, disk local.Options) (sandbox.NamedProvider, error) {
	provider, err := open(p, disk)
	if err != nil {
		return sandbox.NamedProvider{}, fmt.Errorf("provider %q: %w", p.Name, err)
	}
	return p.Named(provider), nil
}

func open(p config.Provider, disk local.Options) (sandbox.Provider, error) {
	switch p.Type {
	case config.TypeLocal:
		disk.Dir = filepath.Join(disk.Dir, string(p.Name))
		disk.Memory, disk.Pids, disk.Internet = int64(p.Memory), int64(p.Pids), p.Internet != nil && *p.Internet
		disk.Disk = int64(p.Disk)
		return local.New(disk)
	case config.TypeDocker:
		return docker.New(docker.Options{
			Host: p.Host, CertDir: p.CertDir, Image: p.Image, RegistryUser: p.RegistryUser, RegistryPassword: p.RegistryPassword,
			User: p.User, Runtime: p.Runtime, Network: p.Network, Memory: int64(p.Memory), CPUs: p.CPUs, Pids: int64(p.Pids),
			CapAdd: p.CapAdd, Disk: int64(p.Disk), SharedNetwork: p.SharedNetwork, Concurrency: p.Concurrency, Guest: disk.Guest,
		})
	case config.TypeE2B:
		opts := e2b.Options{
			Template: p.Template, APIKey: p.APIKey, APIURL: p.APIURL, GatewayURL: p.GatewayURL, Domain: p.Domain,
			User: p.User, Flavor: p.Flavor, Concurrency: p.Concurrency, NoInternet: p.Internet != nil && !*p.Internet,
			Guest: disk.Guest, Disk: int64(p.Disk),
		}
		if p.Timeout != nil {
			opts.Timeout = time.Duration(*p.Timeout)
		}
		return e2b.New(opts)
	case config.TypeKubernetes:
		opts := kubernetes.Options{
			Kubeconfig: p.Kubeconfig, Namespace: p.Namespace, Image: p.Image, PullSecrets: p.PullSecrets, User: p.User,
			StorageClass: p.StorageClass, RuntimeClass: p.RuntimeClass, NodeSelector: p.NodeSelector,
			Internet: p.Internet, PodLabels: p.PodLabels, PodAnnotations: p.PodAnnotations,
			Disk: int64(p.Disk), Memory: int64(p.Memory), CPUs: p.CPUs, Concurrency: p.Concurrency, Guest: disk.Guest,
		}
		for _, toleration := range p.Tolerations {
			opts.Tolerations = append(opts.Tolerations, kubernetes.Toleration(toleration))
		}
		if p.StartTimeout != nil {
			opts.StartTimeout = time.Duration(*p.StartTimeout)
		}
		return kubernetes.New(opts)
	default:
		return nil, fmt.Errorf("type %q is not known", p.Type)
	}
}

// CheckShape refuses a profile's image or sizes, if a provider of that type could not use them.
func CheckShape(kind config.Type, shape sandbox.Shape) error {
	switch kind {
	case config.TypeLocal:
		return local.CheckShape(shape)
	case config.TypeDocker:
		return docker.CheckShape(shape)
	case config.TypeKubernetes:
		return kubernetes.CheckShape(shape)
	default:
		return nil
	}
}
