package docker

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// These names and labels are a stored format: engines hold them across upgrades.
const (
	namePrefix = "sandboard-"
	// labelSandbox, on a container and its volume, holds their common name.
	labelSandbox = "sandboard.docker.sandbox"
	// labelReader marks a reader, which is no sandbox and is never listed.
	labelReader = "sandboard.docker.reader"
)

// shortID is how much of another program's container id names it, as in `docker ps`.
const shortID = 12

var (
	ourID     = regexp.MustCompile(`^` + namePrefix + `[0-9a-f]{16}$`)
	foreignID = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, shortID))
)

// isOurs reports whether a Sandboard, of any deployment, made the sandbox.
func isOurs(id sandbox.ID) bool { return ourID.MatchString(string(id)) }

func isReader(labels map[string]string) bool { return labels[labelReader] != "" }

// inspected is a Remote with what it takes to reach it.
type inspected struct {
	sandbox.Remote
	// container and image are the engine's ids, and empty if only the volume is left.
	container string
	image     string
	// execs counts the execs whose end the engine has not dealt with.
	execs int
	// waiting means that its container still has a spare's name.
	waiting bool
	// building means that its workspace is part of an image in the making, and no volume.
	building bool
}

// identify returns the id of the sandbox that a container is.
func identify(containerID, name string, labels map[string]string) sandbox.ID {
	name = strings.TrimPrefix(name, "/")
	if isSpare(labels) {
		name = strings.TrimSuffix(name, waitingSuffix)
	}
	if id := sandbox.ID(name); isOurs(id) && labels[labelSandbox] == name {
		return id
	}
	return sandbox.ID(containerID[:min(shortID, len(containerID))])
}

func remoteOf(id sandbox.ID, state sandbox.State, labels map[string]string) sandbox.Remote {
	shown := ownLabels(labels)
	if name, marked := labels[labelSandbox]; marked && name != string(id) {
		// `docker commit` copies labels into an image. A container that someone
		// runs from it must not pass for the session's, and be reaped.
		delete(shown, sandbox.LabelDigest)
	}
	return sandbox.Remote{ID: id, State: state, Labels: shown}
}

// ownLabels leaves out the provider's mark, and the labels that a built image can only blank.
func ownLabels(labels map[string]string) sandbox.Labels {
	shown := maps.Clone(labels)
	maps.DeleteFunc(shown, func(name, value string) bool {
		return name == labelSandbox || value == "" && strings.HasPrefix(name, "sandboard.")
	})
	return shown
}

func stateOf(status container.ContainerState) sandbox.State {
	switch status {
	case container.StateRunning:
		return sandbox.StateRunning
	case container.StatePaused:
		return sandbox.StatePaused
	case container.StateRemoving, container.StateDead:
		return sandbox.StateDead
	default:
		return sandbox.StateStopped
	}
}

// stopOf is zero unless the container has ended. The engine's OOMKilled stays set from any
// earlier kill of one process, so the exit code must agree.
func stopOf(state *container.State) sandbox.Stop {
	at, err := time.Parse(time.RFC3339Nano, state.FinishedAt)
	switch {
	case err != nil || state.Status != container.StateExited:
		return sandbox.Stop{}
	case state.OOMKilled && state.ExitCode == process.KilledCode:
		return sandbox.Stop{At: at, Reason: "it ran out of memory, and its container was killed", OutOfMemory: true}
	}
	return sandbox.Stop{At: at, Reason: fmt.Sprintf("its container ended with exit code %d", state.ExitCode)}
}

// Get implements [sandbox.Provider]. A volume that has lost its container is
// a dead sandbox, whose files can still be read and archived.
func (p *Provider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	inspected, err := p.find(ctx, id)
	if inspected.State == sandbox.StateRunning {
		p.guests.SawRunning(id)
	}
	return inspected.Remote, err
}

func (p *Provider) find(ctx context.Context, id sandbox.ID) (inspected, error) {
	found, err := p.findParts(ctx, id)
	if err == nil {
		err = p.showOwner(ctx, &found)
	}
	if err != nil {
		return inspected{}, err
	}
	return found, nil
}

// findParts returns the labels that the sandbox was created with.
func (p *Provider) findParts(ctx context.Context, id sandbox.ID) (inspected, error) {
	names := []string{string(id)}
	switch {
	case isOurs(id):
		// A spare may be renamed between the first two looks.
		names = append(names, string(id)+waitingSuffix, string(id))
	case !foreignID.MatchString(string(id)):
		return inspected{}, sandbox.ErrGone
	}
	for _, name := range names {
		if found, err := p.findContainer(ctx, id, name); err != nil || found.container != "" {
			return found, err
		}
	}
	return p.findVolume(ctx, id)
}

// findContainer returns the zero value if the sandbox has no container of that name.
func (p *Provider) findContainer(ctx context.Context, id sandbox.ID, name string) (inspected, error) {
	found, err := p.engine.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	c := found.Container
	switch {
	case noSuch("container", err):
		return inspected{}, nil
	case err != nil:
		return inspected{}, explain("inspect the container", err)
	case c.Config == nil || c.State == nil:
		return inspected{}, fmt.Errorf("the engine described container %s without its state", id)
	case identify(c.ID, c.Name, c.Config.Labels) != id || isReader(c.Config.Labels):
		return inspected{}, nil // The engine also matches prefixes, which may be another container's.
	}
	remote := remoteOf(id, stateOf(c.State.Status), c.Config.Labels)
	remote.Stop = stopOf(c.State)
	// Just after a thaw, the engine may call a running container paused.
	if remote.State == sandbox.StatePaused && p.guests.Answers(ctx, id) {
		remote.State = sandbox.StateRunning
	}
	return inspected{
		Remote:    remote,
		container: c.ID,
		image:     c.Image,
		execs:     len(c.ExecIDs),
		waiting:   strings.HasSuffix(c.Name, waitingSuffix),
		building:  !slices.ContainsFunc(c.Mounts, func(m container.MountPoint) bool { return m.Destination == string(workspace.Root) }),
	}, nil
}

func (p *Provider) findVolume(ctx context.Context, id sandbox.ID) (inspected, error) {
	if !isOurs(id) {
		return inspected{}, sandbox.ErrGone
	}
	found, err := p.engine.VolumeInspect(ctx, string(id), client.VolumeInspectOptions{})
	switch {
	case err != nil && !noSuch("volume", err):
		return inspected{}, explain("inspect the volume", err)
	case err != nil || found.Volume.Labels[labelSandbox] != string(id):
		return inspected{}, sandbox.ErrGone
	}
	return inspected{Remote: remoteOf(id, sandbox.StateDead, found.Volume.Labels)}, nil
}
