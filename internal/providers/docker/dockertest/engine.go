// Package dockertest runs a private Docker engine for tests. It has its own
// data, socket, mounts, processes and network, so any number can run at once,
// and none touches an engine that the machine already has.
package dockertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const patience = 2 * time.Minute

// supervise runs as process 1 of the engine's namespaces. It stops the engine
// when its standard input closes, which also happens if the test is killed.
const supervise = `
mount -t tmpfs none /run && mount -t tmpfs none /opt && busybox ip link set lo up || exit
exec 3<&0
"$@" &
engine=$!
(read -r _ <&3; kill $engine) &
wait $engine`

// Engine is a running dockerd that has [Image].
type Engine struct {
	// Host is the engine's address, for docker.Options.
	Host string
	// Client acts behind the provider's back.
	Client *client.Client

	dir    string
	daemon *exec.Cmd
	leash  io.Closer
	exited chan struct{}
}

// Start starts an engine, and removes it with all that it holds when the test ends.
func Start(t testing.TB) *Engine {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Missing(t, "a private Docker engine needs root on Linux")
	}
	testenv.Program(t, "dockerd", "apt-get install docker.io")
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	testenv.Program(t, "unshare", "apt-get install util-linux")

	// Not t.TempDir: the path of a socket must be short.
	dir, err := os.MkdirTemp("", "sbdocker")
	must(t, err)
	e := &Engine{Host: "unix://" + filepath.Join(dir, "docker.sock"), dir: dir}
	t.Cleanup(func() { e.remove(t) })
	e.Client, err = client.New(client.WithHost(e.Host))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "daemon.json"), config(t, dir), 0o600))
	e.Restart(t)
	e.Import(t, Image, Layer(t))
	return e
}

// config keeps engines before version 23 from writing a key under /etc.
func config(t testing.TB, dir string) []byte {
	version, err := exec.Command("dockerd", "--version").Output()
	must(t, err)
	if !strings.Contains(string(version), "version 20.") {
		return []byte("{}")
	}
	return fmt.Appendf(nil, `{"deprecated-key-path": %q}`, filepath.Join(dir, "key.json"))
}

// Restart stops the engine if it runs, and starts it again with the same data.
// Its containers come back stopped, as after a reboot.
func (e *Engine) Restart(t testing.TB) {
	t.Helper()
	e.Stop(t)
	at := func(name string) string { return filepath.Join(e.dir, name) }
	log, err := os.Create(at("log"))
	must(t, err)
	defer log.Close()
	must(t, os.RemoveAll(at("exec")))
	daemon := exec.Command("unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc", "sh", "-c", supervise, "sh",
		"dockerd", "--config-file", at("daemon.json"), "--host", e.Host,
		"--data-root", at("data"), "--exec-root", at("exec"), "--pidfile", "/run/dockerd.pid",
		"--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false",
		// A relative parent keeps containers inside the limits of whoever runs the test.
		"--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent", filepath.Base(e.dir))
	daemon.Env, daemon.Stdout, daemon.Stderr = []string{"PATH=" + os.Getenv("PATH")}, log, log
	e.leash, err = daemon.StdinPipe()
	must(t, err)
	must(t, daemon.Start())
	exited := make(chan struct{})
	e.daemon, e.exited = daemon, exited
	go func() {
		_ = daemon.Wait() // The log says more than the status.
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		if _, err = e.Client.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err == nil {
			return
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		said, _ := os.ReadFile(at("log"))
		t.Fatalf("dockerd did not start: %v\n%s", err, said)
	}
}

// Stop stops the engine and its containers.
func (e *Engine) Stop(t testing.TB) {
	t.Helper()
	if e.daemon == nil {
		return
	}
	e.leash.Close()
	select {
	case <-e.exited:
	case <-time.After(patience):
		t.Errorf("dockerd did not stop: %v", e.daemon.Process.Kill())
	}
	e.daemon = nil
}

// Contents returns the names of all containers and volumes.
func (e *Engine) Contents(t testing.TB) (names []string) {
	t.Helper()
	containers, err := e.Client.ContainerList(context.Background(), client.ContainerListOptions{All: true})
	must(t, err)
	for _, c := range containers.Items {
		names = append(names, "container "+strings.TrimPrefix(strings.Join(c.Names, ","), "/"))
	}
	volumes, err := e.Client.VolumeList(context.Background(), client.VolumeListOptions{})
	must(t, err)
	for _, v := range volumes.Items {
		names = append(names, "volume "+v.Name)
	}
	return names
}

func (e *Engine) remove(t testing.TB) {
	if e.daemon != nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		// Only a short cut: stopping the engine gives each container ten seconds.
		containers, _ := e.Client.ContainerList(ctx, client.ContainerListOptions{})
		for _, c := range containers.Items {
			_, _ = e.Client.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true})
		}
		e.Client.Close()
	}
	e.Stop(t)
	if err := errors.Join(os.RemoveAll(e.dir), removeCgroups(filepath.Base(e.dir))); err != nil {
		t.Errorf("clean up after dockerd: %v", err)
	}
}

// removeCgroups removes the parent that the engine made for its containers.
func removeCgroups(parent string) error {
	var found []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path+"/", "/"+parent+"/") {
			found = append(found, path)
		}
		return nil // Other programs' groups come and go meanwhile.
	})
	var errs []error
	for _, path := range slices.Backward(found) {
		errs = append(errs, os.Remove(path))
	}
	return errors.Join(errs...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
