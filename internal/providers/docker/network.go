package docker

import (
	"context"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

const (
	// ownNetwork stands in for the engine's default bridge, on which containers reach each other.
	ownNetwork = "sandboard"
	// optionReach is the bridge driver's setting for that.
	optionReach = "com.docker.network.bridge.enable_icc"
)

// needNetwork returns the network for a new sandbox. It looks each time, since a network can be made again under its name.
func (p *Provider) needNetwork(ctx context.Context) (name string, err error) {
	name = p.opts.Network
	if name == "none" || p.opts.SharedNetwork {
		return name, nil
	}
	if name == "bridge" || name == "default" {
		name = ownNetwork
		p.makingNetwork.Lock()
		defer p.makingNetwork.Unlock()
	}
	found, err := p.engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	if name == ownNetwork && errdefs.IsNotFound(err) {
		options := client.NetworkCreateOptions{Driver: "bridge", Options: map[string]string{optionReach: "false"}}
		if _, err := p.engine.NetworkCreate(ctx, name, options); err != nil && !errdefs.IsConflict(err) {
			return "", explain("create network "+name, err)
		}
		found, err = p.engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	}
	if err != nil {
		return "", explain("find network "+name, err)
	}
	if found.Network.Driver != "bridge" || found.Network.Options[optionReach] != "false" {
		return "", withRemedy(
			fmt.Errorf("sandboxes could reach each other on network %s", name),
			"Make it with `docker network create -o "+optionReach+"=false`, or set shared_network: true if that is meant.",
		)
	}
	return name, nil
}
