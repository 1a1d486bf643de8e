package docker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// counted returns the engine behind a proxy that counts its requests.
func counted(t *testing.T, engine *dockertest.Engine, requests *atomic.Int64) *dockertest.Engine {
	// Beside the engine's own socket, where other users cannot reach it.
	socket := strings.TrimPrefix(engine.Host, "unix://")
	listener, err := net.Listen("unix", socket+".counted")
	must(t, err)
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			requests.Add(1)
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
		},
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	}}}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return &dockertest.Engine{Host: engine.Host + ".counted", Client: engine.Client}
}

func TestArchivingAndRestoringMakeNoCallPerFile(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	b := create(t, counted(t, dockertest.Start(t), &requests), docker.Options{})
	var items []providertest.Item
	for folder := range 100 {
		items = append(items, providertest.Dir(fmt.Sprint(folder)))
		for file := range 10 {
			items = append(items, providertest.File(fmt.Sprintf("%d/%d.txt", folder, file), "x"))
		}
	}
	requests.Store(0)
	must(t, b.Import(t.Context(), providertest.TreeOf(items...)))
	providertest.WantTree(t, b.Export(t.Context()), items)
	if n := requests.Load(); n == 0 || n > 30 {
		t.Errorf("1,000 files in 100 folders took %d requests", n)
	}
}

func TestWalksAndPacksMakeNoCallPerFile(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	engine := counted(t, dockertest.Start(t), &requests)
	const fill = "mkdir -p /workspace; cd /workspace; for d in $(seq 100); do mkdir $d; touch $d/a $d/b; done"
	ours, theirs := create(t, engine, docker.Options{}), foreign(t, engine, nil, fill)
	ours.sh(fill + "; chmod 0 7 8/a")
	for _, state := range []sandbox.State{sandbox.StateRunning, sandbox.StatePaused} {
		for _, b := range []box{ours, theirs} {
			b.become(state)
			requests.Store(0)
			walked := 0
			must(t, b.Walk(t.Context(), workspace.WalkRequest{Dir: workspace.Root}, func(workspace.Entry) error {
				walked++
				return nil
			}))
			packed, err := providertest.Collect(b.Pack(t.Context(), workspace.Root))
			must(t, err)
			if n := requests.Load(); walked != 300 || len(packed) != 300 || n > 50 {
				t.Errorf("%s, %s: %d entries walked and %d packed, in %d requests", b.id, state, walked, len(packed), n)
			}
			b.expectState(state)
		}
	}
}

func TestARunningSandboxTakesNoExecPerCallEvenAcrossAPause(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	b := create(t, engine, docker.Options{})
	execs := func() string {
		found, err := engine.Client.ContainerInspect(t.Context(), string(b.id), client.ContainerInspectOptions{})
		must(t, err)
		return fmt.Sprint(found.Container.ExecIDs)
	}
	// Without a shell, no exec can start.
	b.sh("mv /bin/sh /bin/ash.off")
	before := execs()
	for range 2 {
		_, err := b.Write(t.Context(), at("dir/a"), strings.NewReader("text"))
		must(t, err)
		equal(t, "the file", b.read("dir/a", 0, 9), "text")
		equal(t, "entries", len(b.list(at("dir"))), 1)
		must(t, b.Remove(t.Context(), at("dir")))
		must(t, errors.Join(b.p.Pause(t.Context(), b.id), b.p.Resume(t.Context(), b.id)))
	}
	equal(t, "the execs", execs(), before)
}

func TestWatchingInstallsNothingInAnotherDeploymentsSandbox(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	b := create(t, engine, docker.Options{})
	b.sh("echo theirs > a; rm /tmp/.sandboard-guest-*")
	watched := open(t, engine, docker.Options{}).Features().Watcher.Watch(b.id)
	content, err := providertest.ReadFile(t.Context(), watched, at("a"))
	must(t, err)
	equal(t, "the file", content, "theirs\n")
	equal(t, "what was installed", b.sh("ls -A /tmp"), "")
}
