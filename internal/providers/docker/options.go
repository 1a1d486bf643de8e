package docker

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Limits of a sandbox whose options set none.
const (
	DefaultMemory = 2 << 30
	DefaultPids   = 1024
)

// The least that the engine accepts, and that a shell with a pipe needs.
const (
	minMemory = 6 << 20
	minCPUs   = 0.01
	minPids   = 16
)

// Options configure a provider. Only Image is required.
type Options struct {
	// Host is the engine's address. Empty means DOCKER_HOST, or the usual socket.
	Host string
	// CertDir holds ca.pem, cert.pem and key.pem for an engine behind TLS.
	CertDir string

	Image string
	// RegistryUser and RegistryPassword are sent only to the registry of Image.
	RegistryUser     string
	RegistryPassword string

	// User is a name or an id, with an optional group. Empty means the image's.
	User string
	// Runtime is one that the engine knows, such as runsc. Empty means its default.
	Runtime string
	// Network is the name of one of the engine's networks. Empty means none.
	Network string
	// SharedNetwork accepts one on which sandboxes can reach each other.
	SharedNetwork bool
	// Disk bounds all that a sandbox writes, in bytes.
	Disk int64
	// Memory is in bytes, swap included.
	Memory int64
	// CPUs may be a fraction. Zero means no limit.
	CPUs float64
	Pids int64
	// CapAdd gives back some of the capabilities, all of which are dropped.
	CapAdd []string

	// Concurrency bounds background calls.
	Concurrency int
	// Guest supplies the program through which a sandbox is reached. Without it, sandboxes can only be read.
	Guest *guest.Binaries
}

// complete fills in the defaults, and names the setting that is wrong.
func (o Options) complete() (Options, error) {
	o.Network = cmp.Or(o.Network, "none")
	o.Memory, o.Pids = cmp.Or(o.Memory, DefaultMemory), cmp.Or(o.Pids, DefaultPids)
	o.Disk = cmp.Or(o.Disk, sandbox.DefaultDisk)
	_, imageErr := reference.ParseNormalizedNamed(o.Image)
	switch {
	case o.Image == "":
		return o, errors.New("image is required, such as python:3.13-slim")
	case imageErr != nil:
		return o, fmt.Errorf("image %q is not the name of an image: %w", o.Image, imageErr)
	case o.Memory < minMemory:
		return o, fmt.Errorf("memory is %d bytes; it must be at least 6 MiB", o.Memory)
	case o.CPUs != 0 && !(o.CPUs >= minCPUs):
		return o, fmt.Errorf("cpus is %v; it must be at least %v, or 0 for no limit", o.CPUs, minCPUs)
	case o.Pids < minPids:
		return o, fmt.Errorf("pids is %d; it must be at least %d", o.Pids, minPids)
	case o.Network == "host" && !o.SharedNetwork:
		return o, errors.New("on network host, sandboxes reach each other and the host's own ports; set shared_network: true if that is meant")
	case o.Concurrency < 0:
		return o, fmt.Errorf("concurrency is %d; it may not be negative", o.Concurrency)
	case (o.RegistryUser == "") != (o.RegistryPassword == ""):
		return o, errors.New("registry_user and registry_password must be set together")
	}
	return o, nil
}

// connect makes a client, which reaches the engine and agrees on an API version
// at its first call.
func (o Options) connect() (*client.Client, error) {
	opts := []client.Opt{client.FromEnv}
	if o.Host != "" {
		// The address is not repeated here, because it may hold a password.
		u, err := url.Parse(o.Host)
		if err != nil || u.User != nil || u.Scheme != "unix" && u.Scheme != "tcp" {
			return nil, errors.New("host must look like unix:///var/run/docker.sock or tcp://engine.example.com:2376")
		}
		opts = []client.Opt{client.WithHost(o.Host)}
	}
	if o.CertDir != "" {
		in := func(name string) string { return filepath.Join(o.CertDir, name) }
		opts = append(opts, client.WithTLSClientConfig(in("ca.pem"), in("cert.pem"), in("key.pem")))
	}
	engine, err := client.New(opts...)
	if err != nil {
		return nil, fmt.Errorf("host or cert_dir: %w", err)
	}
	return engine, nil
}

func (o Options) shape() sandbox.Shape {
	return sandbox.Shape{Image: o.Image, Memory: o.Memory, CPUs: o.CPUs, Pids: o.Pids, Disk: o.Disk}
}

// CheckShape refuses what the options could not hold either.
func CheckShape(shape sandbox.Shape) error {
	_, err := Options{Image: cmp.Or(shape.Image, "any"), Memory: shape.Memory, CPUs: shape.CPUs, Pids: shape.Pids}.complete()
	return err
}

// loginFor is empty for an image in another registry.
func (o Options) loginFor(image string) registry.AuthConfig {
	own, ownErr := reference.ParseNormalizedNamed(o.Image)
	other, err := reference.ParseNormalizedNamed(image)
	if ownErr != nil || err != nil || reference.Domain(own) != reference.Domain(other) {
		return registry.AuthConfig{}
	}
	return registry.AuthConfig{Username: o.RegistryUser, Password: o.RegistryPassword}
}
