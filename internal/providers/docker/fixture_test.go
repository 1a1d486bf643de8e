package docker_test

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const patience = time.Minute

var at = providertest.At

// scenarios run side by side on one engine, which takes seconds to start and stop.
type scenarios map[string]func(*testing.T, *dockertest.Engine)

func (s scenarios) run(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	for name, scenario := range s {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, engine)
		})
	}
}

func open(t testing.TB, engine *dockertest.Engine, opts docker.Options) *docker.Provider {
	t.Helper()
	opts.Host, opts.Image = engine.Host, cmp.Or(opts.Image, dockertest.Image)
	opts.Guest = cmp.Or(opts.Guest, guesttest.Binaries(t))
	p, err := docker.New(opts)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

// box is a sandbox under test.
type box struct {
	sandbox.Workspace
	t      testing.TB
	engine *dockertest.Engine
	p      *docker.Provider
	id     sandbox.ID
	labels sandbox.Labels
}

func create(t testing.TB, engine *dockertest.Engine, opts docker.Options) box {
	t.Helper()
	p := open(t, engine, opts)
	session := fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: ident.New[fleet.SessionID]("")}}
	labels := fleet.Deployment("test").Labels(session, "first")
	remote, err := p.Create(t.Context(), sandbox.CreateRequest{Labels: labels})
	must(t, err)
	return box{p.Workspace(remote.ID), t, engine, p, remote.ID, labels}
}

// Exec runs a command through the guest.
func (b box) Exec(ctx context.Context, cmd sandbox.Command) (sandbox.ExecResult, error) {
	return providertest.CommandsIn(b.p, b.id).Exec(ctx, cmd)
}

func (b box) exec(line string) sandbox.ExecResult {
	b.t.Helper()
	result, err := b.Exec(b.t.Context(), sandbox.Command{Line: line, Dir: workspace.Root, Timeout: 5 * patience})
	must(b.t, err)
	return result
}

// sh runs a command that must succeed, and returns its output.
func (b box) sh(line string) string {
	b.t.Helper()
	result := b.exec(line)
	if result.ExitCode != 0 {
		b.t.Fatalf("%s: exit code %d: %s", line, result.ExitCode, result.Stderr)
	}
	return strings.TrimSpace(string(result.Stdout))
}

func (b box) stream(rel string, offset, length int64) io.Reader {
	b.t.Helper()
	file, err := b.Open(b.t.Context(), at(rel))
	must(b.t, err)
	content, err := file.Read(b.t.Context(), offset, length)
	must(b.t, err)
	b.t.Cleanup(func() {
		content.Close()
		file.Close()
	})
	return content
}

func (b box) read(rel string, offset, length int64) string {
	b.t.Helper()
	data, err := io.ReadAll(b.stream(rel, offset, length))
	must(b.t, err)
	return string(data)
}

func (b box) list(dir workspace.Path) (entries []workspace.Entry) {
	b.t.Helper()
	must(b.t, b.List(b.t.Context(), dir, func(entry workspace.Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	slices.SortFunc(entries, func(a, b workspace.Entry) int { return cmp.Compare(a.Path, b.Path) })
	return entries
}

func (b box) export() map[string]providertest.Item {
	b.t.Helper()
	items, err := providertest.Collect(b.Export(b.t.Context()))
	must(b.t, err)
	byPath := map[string]providertest.Item{}
	for _, item := range items {
		byPath[item.Path.Rel()] = item
	}
	return byPath
}

// become changes the sandbox's state behind the provider's back.
func (b box) become(state sandbox.State) {
	b.t.Helper()
	ctx, engine, name := b.t.Context(), b.engine.Client, string(b.id)
	var err error
	switch state {
	case sandbox.StatePaused:
		_, err = engine.ContainerPause(ctx, name, client.ContainerPauseOptions{})
	case sandbox.StateStopped:
		_, err = engine.ContainerStop(ctx, name, client.ContainerStopOptions{})
	case sandbox.StateDead:
		_, err = engine.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true})
	}
	must(b.t, err)
}

// launch starts a command behind the provider's back. The caller must wait for it.
func (b box) launch(command ...string) (wait func()) {
	ctx, engine := b.t.Context(), b.engine.Client
	created, err := engine.ExecCreate(ctx, string(b.id), client.ExecCreateOptions{Cmd: command, AttachStdout: true})
	must(b.t, err)
	attached, err := engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	must(b.t, err)
	return func() {
		defer attached.Close()
		_, err := io.Copy(io.Discard, attached.Reader)
		must(b.t, err)
	}
}

func (b box) expectState(want sandbox.State) {
	b.t.Helper()
	remote, err := b.p.Get(b.t.Context(), b.id)
	must(b.t, err)
	equal(b.t, "state", remote.State, want)
}

// parts returns the containers and volumes that belong to the sandbox.
func (b box) parts() []string {
	return slices.DeleteFunc(b.engine.Contents(b.t), func(name string) bool { return !strings.Contains(name, string(b.id)) })
}

func listed(t testing.TB, p *docker.Provider, digest sandbox.Digest) map[sandbox.ID]sandbox.Remote {
	t.Helper()
	found := map[sandbox.ID]sandbox.Remote{}
	must(t, p.List(t.Context(), digest, func(remote sandbox.Remote) { found[remote.ID] = remote }))
	return found
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
