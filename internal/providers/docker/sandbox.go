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
}

// identify returns the id of the sandbox that a container is.
func identify(containerID, name string, labels map[string]string) sandbox.ID {
	if id := sandbox.ID(strings.TrimPrefix(name, "/")); isOurs(id) && labels[labelSandbox] == string(id) {
		return id
	}
	return sandbox.ID(containerID[:min(shortID, len(containerID))])
}

func remoteOf(id sandbox.ID, state sandbox.State, labels map[string]string) sandbox.Remote {
	shown := maps.Clone(labels)
	if name, marked := shown[labelSandbox]; marked && name != string(id) {
		// `docker commit` copies labels into an image. A container that someone
		// runs from it must not pass for the session's, and be reaped.
		delete(shown, sandbox.LabelDigest)
	}
	delete(shown, labelSandbox)
	return sandbox.Remote{ID: id, State: state, Labels: shown}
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
	if !isOurs(id) && !foreignID.MatchString(string(id)) {
		return inspected{}, sandbox.ErrGone
	}
	found, err := p.engine.ContainerInspect(ctx, string(id), client.ContainerInspectOptions{})
	if err != nil && !noSuch("container", err) {
		return inspected{}, explain("inspect the container", err)
	}
	if c := found.Container; err == nil {
		if c.Config == nil || c.State == nil {
			return inspected{}, fmt.Errorf("the engine described container %s without its state", id)
		}
		// The engine also matches names and prefixes, which may be another container's.
		if identify(c.ID, c.Name, c.Config.Labels) == id && !isReader(c.Config.Labels) {
			remote := remoteOf(id, stateOf(c.State.Status), c.Config.Labels)
			remote.Stop = stopOf(c.State)
			// Just after a thaw, the engine may call a running container paused.
			if remote.State == sandbox.StatePaused && p.guests.Answers(ctx, id) {
				remote.State = sandbox.StateRunning
			}
			return inspected{remote, c.ID, c.Image, len(c.ExecIDs)}, nil
		}
	}
	return p.findVolume(ctx, id)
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

// List implements [sandbox.Lister]: every container but readers, and every
// volume of ours that has lost its container.
func (p *Provider) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	ofContainers, ofVolumes := client.Filters{}, client.Filters{}.Add("label", labelSandbox)
	if digest != "" {
		ofContainers.Add("label", sandbox.LabelDigest+"="+string(digest))
		ofVolumes = ofContainers
	}
	// Volumes first: a sandbox made between the two calls then does not look dead.
	volumes, err := p.engine.VolumeList(ctx, client.VolumeListOptions{Filters: ofVolumes})
	if err != nil {
		return explain("list volumes", err)
	}
	containers, err := p.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ofContainers})
	if err != nil {
		return explain("list containers", err)
	}
	listed := map[sandbox.ID]bool{}
	for _, c := range containers.Items {
		if isReader(c.Labels) {
			continue
		}
		// Besides its own name, a container has one for each that links to it.
		names := slices.DeleteFunc(c.Names, func(name string) bool { return strings.Count(name, "/") > 1 })
		id := identify(c.ID, strings.Join(names, ""), c.Labels)
		listed[id] = true
		visit(remoteOf(id, stateOf(c.State), c.Labels))
	}
	for _, v := range volumes.Items {
		if id := sandbox.ID(v.Name); isOurs(id) && v.Labels[labelSandbox] == v.Name && !listed[id] {
			visit(remoteOf(id, sandbox.StateDead, v.Labels))
		}
	}
	return nil
}
