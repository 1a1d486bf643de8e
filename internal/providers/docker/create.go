package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// cleanupTimeout bounds the removal of what a failed call has left.
const cleanupTimeout = time.Minute

// createsAtOnce is for each tenant. The engine does little more with more of them, and running sandboxes pay for it.
const createsAtOnce = 3

// idle is a sandbox's main process. The loop outlives a command that kills every sleep.
const idle = "while :; do " + process.KeepAlive + "; done"

// Create implements [sandbox.Provider]. It pulls the image if the engine lacks it.
func (p *Provider) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	shape := req.Shape.Over(p.opts.shape())
	if err := p.opts.Guest.Problem(); err != nil {
		return sandbox.Remote{}, sandbox.NotCreated(err)
	}
	if err := p.needImage(ctx, shape.Image, req.Progress); err != nil {
		return sandbox.Remote{}, sandbox.NotCreated(err)
	}
	network, err := p.needNetwork(ctx)
	if err != nil {
		return sandbox.Remote{}, sandbox.NotCreated(err)
	}
	id := ident.New[sandbox.ID](namePrefix)
	labels := map[string]string{}
	maps.Copy(labels, req.Labels)
	labels[labelSandbox] = string(id)

	spec := p.confined(id, labels, idle, shape)
	spec.Name, spec.Config.Image, spec.Config.User = string(id), shape.Image, p.opts.User
	spec.Config.WorkingDir = string(workspace.Root)
	spec.HostConfig.NetworkMode, spec.HostConfig.CapAdd = container.NetworkMode(network), p.opts.CapAdd
	// With an image's files in it, a restore would bring back deleted ones.
	spec.HostConfig.Mounts[0].VolumeOptions.NoCopy = !sandbox.IsBuilt(shape.Image) || labels[sandbox.LabelFill] != ""
	if isSpare(labels) {
		spec.Name += waitingSuffix
	}
	if req.Build != nil {
		shape.Root = false
		forBuilding(&spec, *req.Build)
	}
	if shape.Root {
		allowRoot(spec.HostConfig)
	}
	made, err := p.engine.ContainerCreate(ctx, spec)
	// Without an answer the engine may still be at work, and finish after any clean-up.
	unanswered := err != nil && (client.IsErrConnectionFailed(err) || ctx.Err() != nil)
	if err = explain("create the container", err); err == nil {
		err = p.boot(ctx, id, inspected{container: made.ID, image: shape.Image, building: req.Build != nil})
	}
	if err == nil && shape.Root {
		err = p.plantRootHelper(ctx, made.ID)
	}
	if err == nil {
		return p.Get(ctx, id)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if p.Delete(ctx, id) != nil || unanswered {
		return sandbox.Remote{}, err
	}
	return sandbox.Remote{}, sandbox.NotCreated(err)
}

// confined describes a container that runs script beside a sandbox's volume,
// with no capability, no network and a shape's limits. The engine makes the
// volume in the same call if there is none.
func (p *Provider) confined(id sandbox.ID, labels map[string]string, script string, shape sandbox.Shape) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Config: &container.Config{
			Labels: labels, Entrypoint: []string{"/bin/sh", "-c"}, Cmd: []string{script},
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}}, StopSignal: "SIGTERM",
		},
		HostConfig: &container.HostConfig{
			Init: new(true), CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"},
			NetworkMode: "none", Runtime: p.opts.Runtime, LogConfig: container.LogConfig{Type: "none"},
			Resources: container.Resources{
				Memory: shape.Memory, MemorySwap: shape.Memory, NanoCPUs: int64(shape.CPUs * 1e9), PidsLimit: new(shape.Pids + guest.Threads),
			},
			Mounts: []mount.Mount{{
				Type: mount.TypeVolume, Source: string(id), Target: string(workspace.Root),
				VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: labels},
			}},
		},
	}
}

func (p *Provider) start(ctx context.Context, container string) error {
	_, err := p.engine.ContainerStart(ctx, container, client.ContainerStartOptions{})
	return explain("start the container", err)
}

// boot starts a new container and its guest, and so finds out now whether its image will do.
func (p *Provider) boot(ctx context.Context, id sandbox.ID, made inspected) error {
	if err := p.start(ctx, made.container); err != nil {
		return err
	}
	p.booting.Store(id, made)
	defer p.booting.Delete(id)
	err := p.guests.Client(id).Connect(ctx)
	if errors.Is(err, sandbox.ErrPaused) || errors.Is(err, errNoShell) {
		return withRemedy(fmt.Errorf("a container of image %s cannot run /bin/sh", made.image), shell.ImageRemedy)
	}
	return err
}
