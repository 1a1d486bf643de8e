// Package docker runs each sandbox as one container with one volume, mounted at
// /workspace. Both are named for the sandbox and carry its labels.
//
// A running container of ours is reached through its guest. Where there can be none,
// the volume is read through a second, read-only container: the reader. Other programs'
// containers are read through a shell, or else with the engine's copy calls.
package docker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/dustin/go-humanize"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Provider runs sandboxes on one Docker engine. It keeps no state of its own,
// so replicas may share an engine.
type Provider struct {
	engine *client.Client
	opts   Options
	// readerIdle is how long an unused reader stays, at least.
	readerIdle  time.Duration
	guests      *guest.Pool
	execProblem string
	// booting maps the id of each sandbox that Create is checking to its [inspected], which names its image.
	booting sync.Map
	// deeds maps the id of a spare that was taken to its owner's labels, which never change.
	deeds sync.Map
	// makingNetwork keeps an old engine from making two networks of one name.
	makingNetwork sync.Mutex
}

// New checks the options. It does not call the engine, which may be down.
func New(opts Options) (*Provider, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	engine, err := opts.connect()
	if err != nil {
		return nil, err
	}
	p := &Provider{engine: engine, opts: opts, readerIdle: time.Minute, execProblem: opts.Guest.ExecProblem()}
	p.guests = p.newGuests()
	return p, nil
}

// Close drops idle connections. Sandboxes are left as they are.
func (p *Provider) Close() error {
	p.guests.Close()
	return p.engine.Close()
}

// Capabilities implements [sandbox.Provider].
func (p *Provider) Capabilities() sandbox.Capabilities {
	limits := fmt.Sprintf("Each sandbox is limited to %s of memory, %d processes and %s of disk. ",
		humanize.IBytes(uint64(max(p.opts.Memory, 0))), p.opts.Pids, humanize.IBytes(uint64(max(p.opts.Disk, 0))))
	if p.opts.CPUs > 0 {
		limits += fmt.Sprintf("It has %v CPU.", p.opts.CPUs)
	} else {
		limits += "CPU is shared evenly."
	}
	return sandbox.Capabilities{
		Type: "docker", Reconnect: true, ReadsWhilePaused: true, Concurrency: p.opts.Concurrency, Limits: limits,
		CreatesAtOnce: createsAtOnce,
		NoInternet:    p.opts.Network == "none", OpenNetwork: p.opts.Network != "none",
		Shape: p.opts.shape(), ExecProblem: p.execProblem,
	}
}

// Features implements [sandbox.Provider].
func (p *Provider) Features() sandbox.Features {
	return sandbox.Features{
		Lister:     p,
		Pauser:     p,
		Notifier:   p,
		Hosts:      p.guests,
		Syncers:    p.guests,
		Watcher:    p,
		HomeLinker: p,
		Assigner:   p,
		Builder:    p,
	}
}

// Workspace implements [sandbox.Provider].
func (p *Provider) Workspace(id sandbox.ID) sandbox.Workspace { return sandboxClient{p, id} }

// Watch implements [sandbox.Watcher].
func (p *Provider) Watch(id sandbox.ID) sandbox.Reader { return outsider{sandboxClient{p, id}, true} }

// Delete removes the container, its reader, its volume and its deed, in that order, so
// that an interrupted delete leaves a sandbox that is still listed.
func (p *Provider) Delete(ctx context.Context, id sandbox.ID) error {
	p.guests.Drop(id) // The engine is slow to remove a container whose output is unread.
	err := retry(ctx, errdefs.IsConflict, func() error {
		inspected, err := p.findParts(ctx, id)
		if err != nil && !errors.Is(err, sandbox.ErrGone) {
			return err
		}
		if inspected.container != "" {
			if err := p.removeContainer(ctx, inspected.container); err != nil {
				return err
			}
		}
		if !isOurs(id) {
			return nil
		}
		if err := p.removeVolume(ctx, id); err != nil {
			return err
		}
		return p.removeDeed(ctx, id)
	})
	if errdefs.IsConflict(err) {
		return withRemedy(err, "Remove whatever else uses the sandbox's volume: `docker ps -a --filter volume="+string(id)+"` lists it.")
	}
	return err
}

func (p *Provider) removeContainer(ctx context.Context, container string) error {
	// RemoveVolumes takes only the nameless ones that an image's VOLUME lines make.
	_, err := p.engine.ContainerRemove(ctx, container, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if noSuch("container", err) {
		return nil
	}
	return explain("remove the container", err)
}

func (p *Provider) removeVolume(ctx context.Context, id sandbox.ID) error {
	if err := p.removeContainer(ctx, readerName(id)); err != nil {
		return err
	}
	_, err := p.engine.VolumeRemove(ctx, string(id), client.VolumeRemoveOptions{})
	if noSuch("volume", err) {
		return nil
	}
	return explain("remove the volume", err)
}

// Changes implements [sandbox.Notifier]. It leaves out the events of commands
// and copies, so that reading a sandbox does not set off a check of it.
func (p *Provider) Changes(ctx context.Context, changed func(sandbox.ID)) error {
	stream := p.engine.Events(ctx, client.EventsListOptions{Filters: client.Filters{}.
		Add("type", "container", "volume").
		Add("event", "create", "start", "pause", "unpause", "die", "destroy")})
	for {
		select {
		case err := <-stream.Err:
			return explain("follow the engine's events", err)
		case event := <-stream.Messages:
			about := event.Actor
			switch {
			case event.Type == events.VolumeEventType:
				if id := sandbox.ID(about.ID); event.Action == events.ActionDestroy && isOurs(id) {
					changed(id)
				}
			case !isReader(about.Attributes):
				changed(identify(about.ID, about.Attributes["name"], about.Attributes))
			}
		}
	}
}

// errDead is the answer to a command or a change of files, when only the volume is left.
var errDead = fmt.Errorf("its container was removed: %w", sandbox.ErrGone)
