package local

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestASandboxIsASmallRealMachine(t *testing.T) {
	w := create(t, openWithCommands(t, t.TempDir()), "a")
	sh(t, w, "echo 1 > /tmp/t; nohup sleep 300 >/dev/null 2>&1 & echo $! > /tmp/pid")
	got := sh(t, w, `whoami; getent ahosts localhost | grep -om1 127.0.0.1; cat /tmp/t; kill "$(cat /tmp/pid)" && echo "it lived"`)
	if want := "user\n127.0.0.1\n1\nit lived\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	env := map[string]string{}
	for i := range 3100 {
		env[fmt.Sprint("V", i)] = "1"
	}
	result, err := w.Exec(t.Context(), sandbox.Command{Line: "env | grep -c ^V; seq 400000; echo FINAL ERROR", Env: env})
	if err != nil || !bytes.HasPrefix(result.Stdout, []byte("3100\n")) || !bytes.HasSuffix(result.StdoutTail, []byte("400000\nFINAL ERROR\n")) {
		t.Errorf("got %.20q and a tail of %d bytes, %v", result.Stdout, len(result.StdoutTail), err)
	}
}

func TestAnIdleSandboxCostsNoProcess(t *testing.T) {
	defer func(was time.Duration) { guestIdle = was }(guestIdle)
	guestIdle = 100 * time.Millisecond
	w := create(t, openWithCommands(t, t.TempDir()), "a")
	sh(t, w, "echo kept > /tmp/t")
	noted, err := os.ReadFile(filepath.Join(w.p.folder(w.id), pidName))
	must(t, err)
	pid, err := strconv.Atoi(strings.Fields(string(noted))[0])
	must(t, err)
	testenv.Eventually(t, patience, "the guest to exit", func() bool { return startTime(pid) == "" })
	if got := sh(t, w, "cat /tmp/t"); got != "kept\n" {
		t.Errorf("/tmp holds %q", got)
	}
}

func TestLimitsKillTheCommand(t *testing.T) { limited(t) }

func TestLimitsKillTheCommandWithoutCgroups(t *testing.T) {
	testenv.AsOrdinaryUser(t, func() { limited(t) })
}

// These are finite with no limit at all. The hog first sets a limit of its own, and checks it.
const (
	hog       = `ulimit -v 900000 && [ "$(ulimit -v)" = 900000 ] && { head -c 500000000 /dev/zero; sleep 1; } | tail -n 1 >/dev/null`
	forkCount = `grep -q '^Max processes  *[0-9]\{1,3\} ' /proc/self/limits || exit 9
		(for n in $(seq 150); do sleep 2 & echo $n > started; done) 2>/dev/null; read n < started; echo $n`
)

func limited(t *testing.T) {
	p := openWith(t, Options{Dir: t.TempDir(), Memory: 96 << 20, Pids: 20})
	wantLimits(t, create(t, p, "a"), 20+guestPids)
	if limits := p.Capabilities().Limits; !strings.Contains(limits, "96 MiB of memory and 20 processes") || strings.Contains(limits, "without cgroups") != (p.jail.cgroups.memory == "") {
		t.Errorf("the providers page says %q", limits)
	}
}

func wantLimits(t *testing.T, w workspaceDir, mostForks int) {
	t.Helper()
	if result, err := w.Exec(t.Context(), sandbox.Command{Line: hog}); err != nil || result.Cause != process.CauseOutOfMemory {
		t.Errorf("the hog ended with %d, cause %q: %s, %v", result.ExitCode, result.Cause, result.Stderr, err)
	}
	if forks, _ := strconv.Atoi(strings.TrimSpace(sh(t, w, forkCount))); forks < minPids || forks > mostForks {
		t.Errorf("%d processes were started", forks)
	}
	testenv.Eventually(t, patience, "the sandbox to run commands again", func() bool {
		result, err := w.Exec(t.Context(), sandbox.Command{Line: "echo ok | cat"})
		return err == nil && string(result.Stdout) == "ok\n"
	})
}

// The server is a second process, in a cgroup that this test makes.
func TestTheDefaultLimitsSpareAServerThatIsItselfLimited(t *testing.T) {
	const outerVariable = "SANDBOARD_TEST_CGROUP"
	groups := findCgroups()
	if name := os.Getenv(outerVariable); name != "" {
		must(t, groups.enter(sandbox.ID(name), os.Getpid()))
		if in := findCgroups(); in.leastAbove(in.outerMemory, 1<<40, "memory.limit_in_bytes") != 400<<20 || in.leastAbove(in.outerPids, 1<<20, "pids.max") != 100 {
			t.Fatalf("the outer limits are not in force: %+v", in)
		}
		w := create(t, openWithCommands(t, t.TempDir()), "a")
		sh(t, w, "for n in 1 2 3 4 5; do head -c 100000000 /dev/zero > /tmp/$n; done; rm /tmp/?")
		wantLimits(t, w, 50)
		return
	}
	name := ident.New[sandbox.ID]("test-")
	if groups.v2 || !groups.make(name, limits{memory: 400 << 20, pids: 100 - guestPids}) {
		t.Skip("this test needs to make a cgroup of version 1; TestLimitsKillTheCommand covers the rest")
	}
	defer groups.remove(name)
	server := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	server.Env = append(os.Environ(), outerVariable+"="+string(name))
	if out, err := server.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
		t.Errorf("%v\n%s", err, out)
	}
}

const gateway, faraway = "192.0.2.254", "198.51.100.7"

// These are on the test's own loopback, in its own network.
const private, linkLocal = "10.9.8.7", "169.254.7.7"

// addDefaultRoute is for a test that has a network of its own.
func addDefaultRoute(t *testing.T) {
	setUp := exec.Command(testenv.Program(t, "ip", "apt-get install iproute2"), "-batch", "-")
	setUp.Stdin = strings.NewReader("link set lo up\nlink add near type veth peer name far\nlink set near up\nlink set far up\n" +
		"address add 192.0.2.1/24 dev near\nroute add default via " + gateway + "\naddress add " + faraway + "/32 dev lo\n" +
		"address add " + private + "/32 dev lo\naddress add " + linkLocal + "/32 dev lo\n")
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// refusing returns a PATH on which a program fails, as it does where AppArmor or a container forbids its work.
func refusing(t *testing.T, program, complaint string) string {
	dir, err := os.MkdirTemp("/var/tmp", "refusing") // The user who runs commands cannot see the test's own folder.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	must(t, os.WriteFile(filepath.Join(dir, program), fmt.Appendf(nil, "#!/bin/sh\necho '%s' >&2\nexit 1\n", complaint), 0o755))
	return dir + ":" + os.Getenv("PATH")
}

func TestTheTrialTakesTheWayToTheInternet(t *testing.T) {
	testenv.Program(t, "pasta", "apt-get install passt")
	testenv.InOwnNetwork(t, func() {
		openWithCommands(t, t.TempDir())
		problemOn := func(path string) string {
			t.Setenv("PATH", path)
			p, err := New(Options{Dir: t.TempDir(), Internet: true})
			must(t, err)
			return p.Capabilities().ExecProblem
		}
		usual := os.Getenv("PATH")
		noUnshare := refusing(t, "unshare", "unshare: write failed /proc/self/uid_map: Operation not permitted")
		noPasta := refusing(t, "pasta", "Failed to open() /dev/net/tun")
		if got := problemOn(usual); got != "" {
			t.Errorf("a machine that has no route yet has commands turned off: %s", got)
		}
		addDefaultRoute(t)
		if got := problemOn(noUnshare); !strings.Contains(got, "uid_map") || !strings.Contains(got, "AppArmor") {
			t.Errorf("with unshare forbidden, the problem is %q", got)
		}
		if got := problemOn(noPasta); !strings.Contains(got, "Failed to open() /dev/net/tun") {
			t.Errorf("with pasta forbidden, the problem is %q", got)
		}
		if got := problemOn(usual); got != "" {
			t.Errorf("with both allowed, the problem is %q", got)
		}
	})
}

func TestInternetLeadsOutAndNeverToAPrivateAddress(t *testing.T) {
	testenv.Program(t, "pasta", "apt-get install passt")
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	testenv.InOwnNetwork(t, func() {
		addDefaultRoute(t)
		for _, address := range []string{faraway + ":8000", "127.0.0.1:8001", private + ":8002", linkLocal + ":8002"} {
			listener, err := net.Listen("tcp", address)
			must(t, err)
			web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") })}
			go func() { _ = web.Serve(listener) }()
			defer web.Close()
		}
		reaches := func(w workspaceDir, address string) bool {
			return sh(t, w, "timeout 2 busybox wget -qO- http://"+address+" || true") == "reached"
		}
		if reaches(create(t, openWithCommands(t, t.TempDir()), "closed"), faraway+":8000") {
			t.Error("a sandbox has a network by default")
		}
		w := create(t, openWith(t, Options{Dir: t.TempDir(), Internet: true}), "open")
		sh(t, w, "! busybox ip rule del priority 2 2>/dev/null")
		for address, want := range map[string]bool{
			faraway + ":8000":   true,
			"127.0.0.1:8001":    false,
			gateway + ":8001":   false,
			"0.0.0.0:8001":      false,
			private + ":8002":   false,
			linkLocal + ":8002": false,
		} {
			if got := reaches(w, address); got != want {
				t.Errorf("%s is reached: %v", address, got)
			}
		}
	})
}
