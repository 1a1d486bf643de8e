package docker_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestSandboxes(t *testing.T) {
	scenarios{
		"are confined and limited":               areConfined,
		"say why they stopped":                   sayWhyTheyStopped,
		"pass the check":                         passTheCheck,
		"leave nothing, even while they're read": leaveNothing,
		"tell of changes, and not of reads":      tellOfChanges,
	}.run(t)
}

func areConfined(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{User: "agent", Memory: 64 << 20, CPUs: 0.5, Pids: 32, Runtime: "runc"})
	equal(t, "user", b.sh("id -u"), "1000")
	equal(t, "owner of the workspace", b.sh("stat -c %u:%g /workspace"), "1000:1000")
	equal(t, "privileges", b.sh(`awk '/^(CapBnd|NoNewPrivs)/ {print $2}' /proc/self/status`), "0000000000000000\n1")
	equal(t, "network interfaces that are up", b.sh("ip -o link show up | cut -d: -f2"), "lo")
	equal(t, "process 1", b.sh("cat /proc/1/comm"), "docker-init")
	equal(t, "a command past the memory limit", b.exec("dd if=/dev/zero of=/dev/null bs=200M count=1").ExitCode, 137)
	equal(t, "the next command", b.sh("echo alive"), "alive")

	found, err := engine.Client.ContainerInspect(t.Context(), string(b.id), client.ContainerInspectOptions{})
	must(t, err)
	host := found.Container.HostConfig
	equal(t, "cpus", host.NanoCPUs, 5e8)
	equal(t, "pids", *host.PidsLimit, 32+guest.Threads)
	equal(t, "runtime", host.Runtime, "runc")
	volume, err := engine.Client.VolumeInspect(t.Context(), string(b.id), client.VolumeInspectOptions{})
	must(t, err)
	equal(t, "the volume's digest", volume.Volume.Labels[sandbox.LabelDigest], b.labels[sandbox.LabelDigest])
}

func sayWhyTheyStopped(t *testing.T, engine *dockertest.Engine) {
	opts := docker.Options{Memory: 64 << 20}
	for _, outOfMemory := range []bool{false, true} {
		began, b := time.Now(), create(t, engine, opts)
		if outOfMemory {
			equal(t, "a command past the memory limit", b.exec("dd if=/dev/zero of=/dev/null bs=200M count=1").ExitCode, 137)
		}
		// The kernel takes a command before the first process, so the test kills that one in its place.
		_, err := engine.Client.ContainerKill(t.Context(), string(b.id), client.ContainerKillOptions{Signal: "KILL"})
		must(t, err)
		var remote sandbox.Remote
		p := open(t, engine, opts)
		testenv.Eventually(t, time.Minute, "the container to end", func() bool {
			remote, err = p.Get(t.Context(), b.id)
			return err == nil && remote.State == sandbox.StateStopped
		})
		equal(t, "it says why", remote.Stop.Since(began), true)
		equal(t, "it ran out of memory", remote.Stop.OutOfMemory, outOfMemory)
	}
}

func passTheCheck(t *testing.T, engine *dockertest.Engine) {
	for _, step := range selftest.Run(t.Context(), sandbox.NamedProvider{Name: "box", Provider: open(t, engine, docker.Options{})}) {
		if step.Result != fleet.ResultDone {
			t.Errorf("%+v", step)
		}
	}
}

func leaveNothing(t *testing.T, engine *dockertest.Engine) {
	for _, head := range []time.Duration{0, 20 * time.Millisecond, time.Second} {
		b := create(t, engine, docker.Options{})
		b.sh("echo x >kept")
		b.become(sandbox.StatePaused)
		var all sync.WaitGroup
		for range 2 {
			all.Go(func() {
				var err error
				for err == nil {
					_, err = b.Stat(t.Context(), at("kept"))
				}
				if !errors.Is(err, sandbox.ErrGone) {
					t.Errorf("a read during the delete: %v", err)
				}
			})
			all.Go(func() {
				time.Sleep(head) // Only to vary where the delete meets the reader's start.
				if err := b.p.Delete(t.Context(), b.id); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		equal(t, "what is left", strings.Join(b.parts(), ", "), "")
	}
}

func tellOfChanges(t *testing.T, engine *dockertest.Engine) {
	b, marker := create(t, engine, docker.Options{}), create(t, engine, docker.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	notices, ended := make(chan sandbox.ID, 10_000), make(chan error, 1)
	go func() { ended <- b.p.Changes(ctx, func(id sandbox.ID) { notices <- id }) }()
	// Events come in order, so one about the marker shows that all earlier ones have come.
	sinceLast := func() (count int) {
		testenv.Eventually(t, patience, "the marker's notice came", func() bool {
			must(t, errors.Join(marker.p.Pause(ctx, marker.id), marker.p.Resume(ctx, marker.id)))
			for len(notices) > 0 {
				if <-notices == b.id {
					count++
				}
			}
			must(t, errors.Join(marker.p.Pause(ctx, marker.id), marker.p.Resume(ctx, marker.id)))
			for wait := time.After(time.Second); ; {
				select {
				case id := <-notices:
					switch id {
					case marker.id:
						return true
					case b.id:
						count++
					}
				case <-wait:
					return false
				}
			}
		})
		return count
	}
	sinceLast()
	b.sh("true")
	b.export()
	equal(t, "notices of a command and a read", sinceLast(), 0)
	for _, state := range []sandbox.State{sandbox.StatePaused, sandbox.StateStopped, sandbox.StateDead} {
		b.become(state)
		testenv.Eventually(t, patience, "a notice came that it is "+string(state), func() bool { return sinceLast() > 0 })
	}
	cancel()
	if err := <-ended; err == nil {
		t.Error("Changes ended with no error")
	}
}

func TestACreateThatCannotWorkSaysWhyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	const noShell = "sandboard.invalid/no-shell"
	engine.Import(t, noShell, dockertest.Layer(t, "sh"))
	for remedy, opts := range map[string]docker.Options{
		"/bin/sh":           {Image: noShell},
		"daemon.json":       {Runtime: "runsc"},
		"/etc/passwd":       {User: "nobody-here"},
		"docker network ls": {Network: "absent"},
		"Lower cpus":        {CPUs: 4096},
		"Correct cap_add":   {CapAdd: []string{"EVERYTHING"}},
	} {
		_, err := open(t, engine, opts).Create(t.Context(), sandbox.CreateRequest{})
		if !errors.Is(err, sandbox.ErrNotCreated) || !strings.Contains(errs.RemedyOf(err), remedy) {
			t.Errorf("%+v: got %v, with the remedy %q", opts, err, errs.RemedyOf(err))
		}
	}
	equal(t, "what is left", strings.Join(engine.Contents(t), ", "), "")
}

func TestSandboxesOutliveTheirEngine(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	b := create(t, engine, docker.Options{})
	b.sh("echo kept >file")
	engine.Stop(t)
	expectUnknown(t, b.p, b.id)
	engine.Restart(t)
	b.expectState(sandbox.StateStopped)
	must(t, b.p.Resume(t.Context(), b.id))
	equal(t, "file", b.sh("cat file"), "kept")
}

func TestOnlyTheEngineCanSayThatASandboxIsGone(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	p, err := docker.New(docker.Options{Host: "tcp://" + proxy.Listener.Addr().String(), Image: dockertest.Image})
	must(t, err)
	expectUnknown(t, p, "sandboard-0123456789abcdef")
}

func expectUnknown(t *testing.T, p *docker.Provider, id sandbox.ID) {
	t.Helper()
	_, getErr := p.Get(t.Context(), id)
	_, statErr := p.Workspace(id).Stat(t.Context(), workspace.Root)
	listErr := p.List(t.Context(), "", func(sandbox.Remote) {})
	for call, err := range map[string]error{"get": getErr, "stat": statErr, "list": listErr, "delete": p.Delete(t.Context(), id)} {
		if err == nil || errors.Is(err, sandbox.ErrGone) || errs.CodeOf(err) == errs.CodeFileNotFound {
			t.Errorf("%s: got %v", call, err)
		}
	}
}

func TestAMissingEngineFailsTheCheckButNotTheStart(t *testing.T) {
	p, err := docker.New(docker.Options{Host: "unix://" + filepath.Join(t.TempDir(), "none"), Image: dockertest.Image, Guest: guesttest.Binaries(t)})
	must(t, err)
	step := selftest.Run(t.Context(), sandbox.NamedProvider{Name: "box", Provider: p})[0]
	if step.Result != fleet.ResultFailed || !strings.Contains(step.Remedy, "Start the Docker engine") {
		t.Errorf("got %+v", step)
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for name, change := range map[string]func(*docker.Options){
		"image is required": func(o *docker.Options) { o.Image = "" },
		"image":             func(o *docker.Options) { o.Image = "Not An Image" },
		"memory":            func(o *docker.Options) { o.Memory = 512 },
		"cpus":              func(o *docker.Options) { o.CPUs = -1 },
		"pids":              func(o *docker.Options) { o.Pids = 2 },
		"registry_user":     func(o *docker.Options) { o.RegistryPassword = "hunter2" },
		"host":              func(o *docker.Options) { o.Host = "tcp://me:hunter2@engine.invalid" },
		"cert_dir":          func(o *docker.Options) { o.CertDir = t.TempDir() },
	} {
		opts := docker.Options{Host: "unix://" + filepath.Join(t.TempDir(), "none"), Image: dockertest.Image}
		change(&opts)
		if _, err := docker.New(opts); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
