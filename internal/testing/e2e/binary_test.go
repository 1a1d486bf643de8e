package e2e

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	adminToken = "e2e-admin-token-0123456789abcdef0123456789"
	// patience is how long anything may take on a loaded machine.
	patience = 90 * time.Second
)

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "sandboard-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var binary = sync.OnceValues(func() (string, error) {
	// go test reuses a result until a file that the test itself looked at changes.
	for _, dir := range []string{"cmd", "internal", "web"} {
		err := filepath.WalkDir(filepath.Join("..", "..", "..", dir), func(path string, _ fs.DirEntry, _ error) error {
			_, err := os.Stat(path)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	path := filepath.Join(buildDir, "dashboard")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags", "-s -w -X main.version=v0.0.0-e2e", "-o", path, "../../../cmd/dashboard").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build: %w\n%s", err, out)
	}
	// As in a release, so that no server compiles its own.
	guest := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-ldflags", "-s -w", "-o", filepath.Join(buildDir, "sandboard-guest-linux-"+runtime.GOARCH), "../../guest/cmd")
	guest.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if out, err := guest.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the guest: %w\n%s", err, out)
	}
	return path, nil
})

// An installation is the environment in which the binary runs, again and again.
type installation struct {
	t    testing.TB
	home string
	env  map[string]string
	// program, if set, runs in place of this commit's binary.
	program string
}

// install writes config, if there is any, and leaves the rest to the defaults.
func install(t testing.TB, config string) *installation {
	t.Helper()
	home := t.TempDir()
	in := &installation{t: t, home: home, env: map[string]string{
		"PATH": os.Getenv("PATH"), "HOME": home, "TMPDIR": home, "XDG_DATA_HOME": home,
		"SANDBOARD_LISTEN": "127.0.0.1:0", "SANDBOARD_ADMIN_TOKEN": adminToken, "SANDBOARD_LOG_LEVEL": "warn",
	}}
	if config != "" {
		in.env["SANDBOARD_CONFIG"] = in.path("sandboard.yaml")
		must(t, os.WriteFile(in.path("sandboard.yaml"), []byte(config), 0o600))
	}
	return in
}

func (in *installation) path(name string) string { return filepath.Join(in.home, name) }

func (in *installation) command(ctx context.Context, args ...string) *exec.Cmd {
	in.t.Helper()
	path, err := binary()
	must(in.t, err)
	cmd := exec.CommandContext(ctx, cmp.Or(in.program, path), args...)
	cmd.Dir, cmd.WaitDelay = in.home, time.Second
	for name, value := range in.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// run runs a command to its end, and returns what it printed.
func (in *installation) run(args ...string) (string, error) {
	in.t.Helper()
	_, err := binary()
	must(in.t, err)
	ctx, cancel := context.WithTimeout(in.t.Context(), patience)
	defer cancel()
	out, err := in.command(ctx, args...).CombinedOutput()
	must(in.t, ctx.Err())
	return string(out), err
}

func (in *installation) succeeds(args ...string) string {
	in.t.Helper()
	out, err := in.run(args...)
	if err != nil {
		in.t.Fatalf("dashboard %v: %v\n%s", args, err, out)
	}
	return out
}

// refuses expects a command to fail, with a message that holds want.
func (in *installation) refuses(want string, args ...string) string {
	in.t.Helper()
	out, err := in.run(args...)
	if err == nil || !strings.Contains(out, want) || strings.Contains(out, "goroutine ") {
		in.t.Errorf("dashboard %v: want a failure that says %q, got %v\n%s", args, want, err, out)
	}
	return out
}

// A process is a running server.
type process struct {
	api
	// link is the one-time sign-in link that it printed.
	link   string
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

var (
	servingLine = regexp.MustCompile(`Sandboard is serving (\S+)\n`)
	linkLine    = regexp.MustCompile(`(?m)^  (http\S+)\n`)
)

func (in *installation) start(args ...string) *process {
	t := in.t
	t.Helper()
	p := &process{cmd: in.command(context.Background(), args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // The outcome is in ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		if slices.Contains(args, "demo") { // Only a clean stop ends its agents' processes.
			_ = p.cmd.Process.Signal(syscall.SIGTERM)
			select {
			case <-p.exited:
			case <-time.After(patience):
			}
		}
		p.kill()
		if t.Failed() {
			t.Logf("dashboard %v printed:\n%s", args, p.output.String())
		}
	})
	testenv.Eventually(t, patience, "the sign-in link", func() bool {
		select {
		case <-p.exited:
			t.Fatalf("the server exited at start: %s", p.cmd.ProcessState)
		default:
		}
		return linkLine.MatchString(p.output.String())
	})
	p.api = api{t, servingLine.FindStringSubmatch(p.output.String())[1]}
	p.link = linkLine.FindStringSubmatch(p.output.String())[1]
	return p
}

func (p *process) e2bURL() string {
	served := regexp.MustCompile(`The E2B protocol is at (\S+)\n`)
	testenv.Eventually(p.t, patience, "the E2B address", func() bool { return served.MatchString(p.output.String()) })
	return served.FindStringSubmatch(p.output.String())[1]
}

// kill gives the server no chance to finish anything.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have exited already.
	<-p.exited
}

// stop asks for a clean shutdown, and expects one.
func (p *process) stop() {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // If it has exited, its status says how.
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("the server ignored SIGTERM")
	}
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("after SIGTERM: %s", p.cmd.ProcessState)
	}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count[T any](items []T, match func(T) bool) int {
	return len(slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !match(item) }))
}
