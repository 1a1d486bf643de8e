package guest_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// patience is reached only by a failing test.
const patience = time.Minute

const id sandbox.ID = "box"

var at = providertest.At

// box is a real guest in a jail. It is this test binary, so -race watches it too.
type box struct {
	guest.Files
	t    *testing.T
	pool *guest.Pool
	host sandbox.Host
	// dir holds the folders that the guest sees as /workspace and /dev/shm.
	dir string

	connections atomic.Int64
	// paused is what the provider says. While frozen is held, nothing reaches the guest.
	paused atomic.Bool
	frozen sync.RWMutex
}

func start(t *testing.T) *box {
	t.Parallel()
	// Not under the test's own folder, whose name may be too long for a socket.
	dir, err := os.MkdirTemp("", "guest")
	must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run()
		must(t, os.RemoveAll(dir))
	})
	must(t, os.Mkdir(filepath.Join(dir, "workspace"), 0o755))
	must(t, os.Mkdir(filepath.Join(dir, "shm"), 0o755))
	return startBuild(t, dir, "first")
}

// startBuild starts a guest in a sandbox that may have others.
func startBuild(t *testing.T, dir, build string) *box {
	self, err := os.Executable()
	must(t, err)
	args := strings.Fields("--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp")
	for _, path := range strings.Fields("/usr /bin /lib /lib64 /etc/alternatives") {
		args = append(args, "--ro-bind-try", path, path)
	}
	args = append(args, "--bind", filepath.Join(dir, "workspace"), "/workspace", "--bind", filepath.Join(dir, "shm"), "/dev/shm")
	args = append(args, "--ro-bind", self, "/guest", "--die-with-parent", "/guest", agent.Role, "daemon", agent.SocketPrefix+build)
	var complaints bytes.Buffer
	jail := exec.Command(testenv.Program(t, "bwrap", "apt-get install bubblewrap"), args...)
	jail.Env, jail.Stderr = []string{"PATH=/usr/bin:/bin"}, &complaints
	must(t, jail.Start())
	t.Cleanup(func() {
		_ = jail.Process.Kill()
		_ = jail.Wait()
		if complaints.Len() > 0 {
			t.Errorf("the guest said: %s", &complaints)
		}
	})
	socket := filepath.Join(dir, "shm", filepath.Base(agent.SocketPrefix)+build)
	b := &box{t: t, dir: dir}
	b.pool = guest.NewPool(guest.Provider{
		WhenPaused: guest.Freezes,
		Connect:    func(context.Context, sandbox.ID, bool) (net.Conn, error) { return b.connect(socket) },
		Running: func(context.Context, sandbox.ID) error {
			if b.paused.Load() {
				return sandbox.ErrPaused
			}
			return nil
		},
	})
	t.Cleanup(b.pool.Close)
	b.Files, b.host = b.pool.Files(id), b.pool.Host(id)
	testenv.Eventually(t, patience, "the guest to listen", func() bool { return b.pool.Client(id).Connect(t.Context()) == nil })
	return b
}

// connect stands a queue before the guest, as a frozen container's pipes are one.
func (b *box) connect(socket string) (net.Conn, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	b.connections.Add(1)
	queued := queuedConn{Conn: conn, queue: make(chan []byte, 1000), done: b.t.Context().Done()}
	go func() {
		for {
			select {
			case <-queued.done:
				return
			case data := <-queued.queue:
				b.frozen.RLock()
				_, _ = conn.Write(data)
				b.frozen.RUnlock()
			}
		}
	}()
	return queued, nil
}

type queuedConn struct {
	net.Conn
	queue chan []byte
	done  <-chan struct{}
}

func (c queuedConn) Write(p []byte) (int, error) {
	select {
	case c.queue <- bytes.Clone(p):
		return len(p), nil
	case <-c.done:
		return 0, net.ErrClosed
	}
}

func (b *box) sh(line string) string {
	b.t.Helper()
	result, err := sandbox.Run(b.t.Context(), b.host, sandbox.Command{Line: line})
	if err != nil || result.ExitCode != 0 {
		b.t.Fatalf("%s: exit code %d, %v: %s", line, result.ExitCode, err, result.Stderr)
	}
	return strings.TrimSpace(string(result.Stdout))
}

// begin starts a command that has a standard input.
func (b *box) begin(name process.ID, line string) {
	b.t.Helper()
	must(b.t, errOf(b.host.Start(b.t.Context(), name, sandbox.Command{Line: line, Stdin: true}.Spec())))
}

func (b *box) await(name process.ID) sandbox.ExecResult {
	b.t.Helper()
	var output sandbox.ExecOutput
	exit, err := b.host.Follow(b.t.Context(), name, process.Follow{}, output.Add)
	must(b.t, err)
	return output.Result(exit)
}

func (b *box) read(rel string) string {
	b.t.Helper()
	content, err := providertest.ReadFile(b.t.Context(), b, at(rel))
	must(b.t, err)
	return content
}

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
