package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const patience = 2 * time.Minute

func sh(t *testing.T, w workspaceDir, line string) string {
	t.Helper()
	result, err := w.Exec(t.Context(), sandbox.Command{Line: line, Timeout: patience})
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("%s: exit code %d, %v: %s%s", line, result.ExitCode, err, result.Stdout, result.Stderr)
	}
	return string(result.Stdout)
}

// daemons returns a command that leaves two processes outside its process group,
// and a count of the live processes that it started.
func daemons(marker string) (line string, alive func() int) {
	line = fmt.Sprintf(`for n in 1 2; do (setsid sh -c ": > up$n; sleep 300; : %s" >/dev/null 2>&1 &); done
		until [ -e up1 ] && [ -e up2 ]; do sleep 0.01; done; : > up`, marker)
	return line, func() (n int) {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if cmdline, _ := os.ReadFile(path); strings.Contains(string(cmdline), marker) {
				n++
			}
		}
		return n
	}
}

func awaitDaemons(t *testing.T, w workspaceDir, alive func() int) {
	t.Helper()
	testenv.Eventually(t, patience, "the command to start", func() bool { return errOf(w.Stat(t.Context(), pt.At("up"))) == nil })
	if n := alive(); n < 2 {
		t.Fatalf("saw %d of the command's processes", n)
	}
}

func TestWithoutBubblewrapOnlyCommandsAreRefused(t *testing.T) {
	scratch := t.TempDir()
	marker := filepath.Join(scratch, "ran-on-the-host")
	for program, words := range map[string]string{
		filepath.Join(scratch, "missing"):                "install bubblewrap",
		testenv.Program(t, "false", "install coreutils"): "bubblewrap does not work",
		testenv.Program(t, "true", "install coreutils"):  "bubblewrap does not work",
	} {
		p, err := New(Options{Dir: t.TempDir(), Bubblewrap: program})
		must(t, err)
		w := create(t, p, "a")
		must(t, errOf(w.Write(t.Context(), pt.At("a"), strings.NewReader("works"))))
		wantFile(t, w, "a", "works")
		if p.Capabilities().ExecProblem == "" {
			t.Errorf("%s passes for bubblewrap", program)
		}
		if runtime.GOOS != "linux" {
			words = "only on Linux"
		}
		wantCode(t, errOf(w.Exec(t.Context(), sandbox.Command{Line: ": > " + marker})), errs.CodeUnsupported, words)
		must(t, p.Delete(t.Context(), w.id))
	}
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a command ran on the host: %v", err)
	}
}

func TestCommandIsConfined(t *testing.T) { confined(t) }

func TestCommandOfOrdinaryUserIsConfined(t *testing.T) {
	testenv.AsOrdinaryUser(t, func() { confined(t) })
}

func confined(t *testing.T) {
	t.Setenv("SANDBOARD_CANARY", "canary-value")
	p := openWithCommands(t, t.TempDir())
	other, w := create(t, p, "other", pt.File("secret", "secret")), create(t, p, "a")
	sh(t, other, ": > /tmp/from-another-sandbox")
	for promise, line := range map[string]string{
		"has no root":                  `test "$(id -u)" != 0`,
		"has no capabilities":          `grep -q '^CapEff:.0*$' /proc/self/status && grep -q '^NoNewPrivs:.1' /proc/self/status`,
		"sees no other sandbox":        fmt.Sprintf("test ! -e %s && test ! -e ../%s", other.dir(), recordName),
		"sees no home or settings":     `test "$(echo /home/* /var/*)" = "/home/user /var/tmp" && test ! -e /root && test ! -e /etc/shadow`,
		"cannot write to the system":   "test ! -w /usr/bin && test ! -w / && test ! -w /dev && test ! -w /proc/sys/kernel/core_pattern",
		"has no network":               `test "$(grep -c : /proc/net/dev)" = 1 || test "$(wc -l < /proc/net/route)" -le 1`,
		"sees none of our processes":   `set -- /proc/[0-9]*; test "$*" = "/proc/1 /proc/$$"`,
		"sees none of our environment": "! cat /proc/[0-9]*/environ | grep -qa 'canary-valu[e]'",
		"holds none of our files":      "test ! -e /proc/$$/fd/3 && test ! -e /proc/$$/fd/4",
		"has a /tmp of its own":        `test -z "$(ls -A /tmp)"`,
	} {
		if result, err := w.Exec(t.Context(), sandbox.Command{Line: line}); err != nil || result.ExitCode != 0 {
			t.Errorf("it is not so that a command %s: %s, %v", promise, result.Stderr, err)
		}
	}
	_, err := w.Exec(t.Context(), sandbox.Command{Line: "true", Env: map[string]string{"A": "a\x00--setenv\x00B\x00b"}})
	wantCode(t, err, errs.CodeInvalid, "NUL")
}

func TestProcessesLastAsLongAsTheirSandbox(t *testing.T) {
	p := openWithCommands(t, t.TempDir())
	line, alive := daemons(ident.New[string]("marker-"))
	w := create(t, p, "a")
	sh(t, w, line)
	must(t, cmp.Or(p.Pause(t.Context(), w.id), p.Resume(t.Context(), w.id)))
	awaitDaemons(t, w, alive)
	must(t, cmp.Or(p.Pause(t.Context(), w.id), p.Delete(t.Context(), w.id)))
	if n := alive(); n != 0 {
		t.Errorf("%d processes outlived their sandbox", n)
	}
}

func TestATimeoutOrAPauseEndsTheWaitForACommand(t *testing.T) {
	p := openWithCommands(t, t.TempDir())
	marker := ident.New[string]("marker-")
	line, alive := daemons(marker)
	w := create(t, p, "a")
	// The shortest of these end while the shell is still starting.
	for timeout := time.Nanosecond; timeout < 100*time.Millisecond; timeout = timeout*3/2 + time.Millisecond {
		if result, err := w.Exec(t.Context(), sandbox.Command{Line: "(sleep 300; : " + marker + ") & wait", Timeout: timeout}); err != nil || !result.TimedOut {
			t.Fatalf("after %s: %+v, %v", timeout, result, err)
		}
	}
	testenv.Eventually(t, patience, "timeouts to end the processes", func() bool { return alive() == 0 })

	ended := make(chan error, 1)
	go func() {
		ended <- errOf(w.Exec(t.Context(), sandbox.Command{Line: line + "; sleep 300", Timeout: patience}))
	}()
	awaitDaemons(t, w, alive)
	must(t, p.Pause(t.Context(), w.id))
	if err := <-ended; !errors.Is(err, sandbox.ErrPaused) {
		t.Errorf("a command whose sandbox was paused gave %v", err)
	}
}

func TestAKilledServerLeavesItsCommandsForTheNextToEnd(t *testing.T) {
	const dirVariable, idVariable = "SANDBOARD_TEST_DIR", "SANDBOARD_TEST_SANDBOX"
	if dir, id := os.Getenv(dirVariable), os.Getenv(idVariable); dir != "" {
		line, _ := daemons(id)
		sh(t, workspaceDir{open(t, dir), sandbox.ID(id)}, "echo kept > out.txt; "+line+"; sleep 300")
		return
	}
	dir := t.TempDir()
	w := create(t, openWithCommands(t, dir), "a")
	_, alive := daemons(string(w.id))
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	server.Env = slices.Concat(os.Environ(), []string{dirVariable + "=" + dir, idVariable + "=" + string(w.id)})
	must(t, server.Start())
	awaitDaemons(t, w, alive)
	must(t, server.Process.Kill())
	_ = server.Wait()
	next := open(t, dir)
	if got := sh(t, workspaceDir{next, w.id}, "cat out.txt"); got != "kept\n" || alive() < 3 {
		t.Errorf("after the restart: %q, and %d processes", got, alive())
	}
	if must(t, next.Delete(t.Context(), w.id)); alive() != 0 {
		t.Errorf("%d processes outlived their sandbox", alive())
	}
}

func TestGibibyteOfOutputIsCapped(t *testing.T) {
	w := create(t, openWithCommands(t, t.TempDir()), "a")
	result, err := w.Exec(t.Context(), sandbox.Command{Line: "head -c 1073741824 /dev/zero && echo done >&2", Timeout: patience})
	if err != nil || len(result.Stdout) != sandbox.MaxOutput || cap(result.Stdout) > 2*sandbox.MaxOutput || !result.Truncated || string(result.Stderr) != "done\n" {
		t.Errorf("got %d bytes, truncated %v, stderr %q, %v", len(result.Stdout), result.Truncated, result.Stderr, err)
	}
}

func TestAForbiddenBubblewrapNamesAppArmorsSettingAndProfile(t *testing.T) {
	p, err := New(Options{Dir: t.TempDir(), Bubblewrap: "false"})
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"kernel.apparmor_restrict_unprivileged_userns", "bwrap-userns-restrict"} {
		if problem := p.Capabilities().ExecProblem; !strings.Contains(problem, part) {
			t.Errorf("%q does not name %s", problem, part)
		}
	}
}

// Exec runs a command through the guest.
func (w workspaceDir) Exec(ctx context.Context, cmd sandbox.Command) (sandbox.ExecResult, error) {
	return sandbox.Run(ctx, w.p.guests.Host(w.id), cmd)
}
