package docker_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestOtherProgramsContainers(t *testing.T) {
	scenarios{
		"are read in any state, and not changed": areReadOnly,
		"are not locked by a slow download":      areNotLocked,
		"do not pass for ours by their labels":   doNotPassForOurs,
	}.run(t)
}

// foreign runs a container as another program would, with its files in no volume.
func foreign(t *testing.T, engine *dockertest.Engine, labels map[string]string, setup string) box {
	t.Helper()
	made, err := engine.Client.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		Config:     &container.Config{Image: dockertest.Image, Labels: labels, Cmd: []string{"sh", "-c", setup + "\ntouch /tmp/ready; exec sleep 3600"}},
		HostConfig: &container.HostConfig{Init: new(true), NetworkMode: "none"},
	})
	must(t, err)
	_, err = engine.Client.ContainerStart(t.Context(), made.ID, client.ContainerStartOptions{})
	must(t, err)
	testenv.Eventually(t, patience, "its files were made", func() bool {
		_, err := engine.Client.ContainerStatPath(t.Context(), made.ID, client.ContainerStatPathOptions{Path: "/tmp/ready"})
		return err == nil
	})
	p, id := open(t, engine, docker.Options{}), sandbox.ID(made.ID[:12])
	return box{p.Workspace(id), t, engine, p, id, labels}
}

func areReadOnly(t *testing.T, engine *dockertest.Engine) {
	b := foreign(t, engine, map[string]string{"weknora_session_id": "s1"}, "mkdir /workspace; cd /workspace; "+sampleFiles)
	if remote := listed(t, b.p, "")[b.id]; !maps.Equal(remote.Labels, b.labels) {
		t.Errorf("listed as %+v", remote)
	}
	_, err := b.Write(t.Context(), at("new"), strings.NewReader(""))
	equal(t, "a write", errs.CodeOf(err), errs.CodeUnsupported)
	for _, state := range []sandbox.State{sandbox.StateRunning, sandbox.StatePaused, sandbox.StateStopped} {
		b.become(state)
		expectSampleFiles(b)
		b.expectState(state)
	}
	must(t, b.p.Delete(t.Context(), b.id[:11]))
	b.expectState(sandbox.StateStopped)
	must(t, b.p.Delete(t.Context(), b.id))
	if _, err := b.Stat(t.Context(), at("log")); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("after the delete: %v", err)
	}
}

func areNotLocked(t *testing.T, engine *dockertest.Engine) {
	const size = 32 << 20
	b := foreign(t, engine, nil, "mkdir /workspace; dd if=/dev/zero of=/workspace/big bs=1M count=32")
	b.become(sandbox.StatePaused)
	unread := b.stream("big", 0, size)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := engine.Client.ContainerUnpause(ctx, string(b.id), client.ContainerUnpauseOptions{})
	must(t, err)
	n, err := io.Copy(io.Discard, unread)
	must(t, err)
	equal(t, "bytes", n, size)
}

func doNotPassForOurs(t *testing.T, engine *dockertest.Engine) {
	ours := create(t, engine, docker.Options{})
	found, err := engine.Client.ContainerInspect(t.Context(), string(ours.id), client.ContainerInspectOptions{})
	must(t, err)
	// These are the labels that `docker commit` and `docker run` would hand on.
	b := foreign(t, engine, found.Container.Config.Labels, "")
	remote, ok := listed(t, b.p, "")[b.id]
	if _, owned := fleet.Deployment("test").Owner(remote.Labels); !ok || owned {
		t.Errorf("listed as %+v", remote)
	}
	_, err = b.Stat(t.Context(), workspace.Root)
	equal(t, "a container with no workspace", errs.CodeOf(err), errs.CodeFileNotFound)
	equal(t, "entries to archive", len(b.export()), 0)
}
