package docker_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The test's engine sets no firewall rules, so this checks what it is asked for.
func TestSandboxesGetNoNetworkOnWhichTheyReachEachOther(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	_, err := engine.Client.NetworkCreate(t.Context(), "open", client.NetworkCreateOptions{})
	must(t, err)
	_, err = open(t, engine, docker.Options{Network: "open"}).Create(t.Context(), sandbox.CreateRequest{})
	if !errors.Is(err, sandbox.ErrNotCreated) || !strings.Contains(errs.RemedyOf(err), "shared_network") {
		t.Errorf("on an open network: %v", err)
	}
	if _, err := docker.New(docker.Options{Image: dockertest.Image, Network: "host"}); err == nil {
		t.Error("the host's network was taken")
	}

	for name, opts := range map[string]docker.Options{"open": {Network: "open", SharedNetwork: true}, "sandboard": {Network: "bridge"}} {
		_, err := open(t, engine, opts).Create(t.Context(), sandbox.CreateRequest{})
		must(t, err)
		found, err := engine.Client.NetworkInspect(t.Context(), name, client.NetworkInspectOptions{})
		must(t, err)
		apart := found.Network.Options["com.docker.network.bridge.enable_icc"] == "false"
		if len(found.Network.Containers) != 1 || apart == opts.SharedNetwork {
			t.Errorf("network %s has %d containers, and the options %v", name, len(found.Network.Containers), found.Network.Options)
		}
	}
}
