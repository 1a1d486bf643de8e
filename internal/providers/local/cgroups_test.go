package local

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func textOf(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return strings.TrimSpace(string(text))
}

func TestAStartSetsTheLimitsOfSandboxesThatAreStillAlive(t *testing.T) {
	dir := t.TempDir()
	first := openWith(t, Options{Dir: dir, Memory: 96 << 20, Pids: 20})
	groups := first.jail.cgroups
	if groups.memory == "" {
		t.Skip("this test needs to make cgroups")
	}
	shaped, err := first.Create(t.Context(), sandbox.CreateRequest{Labels: labelsOf("b"), Shape: sandbox.Shape{Memory: 64 << 20}})
	must(t, err)
	plain := create(t, first, "a")
	for _, w := range []workspaceDir{plain, {first, shaped.ID}} {
		sh(t, w, "nohup sleep 300 >/dev/null 2>&1 & echo $! > /tmp/pid")
		_, pids := groups.dirs(w.id)
		must(t, os.WriteFile(filepath.Join(pids, "pids.max"), []byte("max"), 0))
	}
	limitFile := "memory.limit_in_bytes"
	if groups.v2 {
		limitFile = "memory.max"
	}

	// The limit rises and then falls, which version 1 takes in different orders.
	for _, usual := range []int64{128 << 20, 80 << 20} {
		next := openWith(t, Options{Dir: dir, Memory: usual, Pids: 20})
		for id, want := range map[sandbox.ID]int64{plain.id: usual, shaped.ID: 64 << 20} {
			memory, pids := groups.dirs(id)
			if got := textOf(t, memory, limitFile); got != strconv.FormatInt(want, 10) {
				t.Errorf("the memory limit is %s, want %d", got, want)
			}
			if got := textOf(t, pids, "pids.max"); got != strconv.Itoa(20+guestPids) {
				t.Errorf("the limit on processes is %s", got)
			}
			sh(t, workspaceDir{next, id}, `kill -0 "$(cat /tmp/pid)"`)
		}
	}
}

func TestEachSandboxHasAShareOfCPUAndLeavesNoCgroupAfterARestart(t *testing.T) {
	dir := t.TempDir()
	first := openWithCommands(t, dir)
	groups := first.jail.cgroups
	if !groups.sharesCPU() {
		t.Skip("this test needs to make cgroups")
	}
	var ids []sandbox.ID
	for i := range 5 {
		w := create(t, first, fleet.SessionID(strconv.Itoa(i)))
		sh(t, w, "nohup sleep 300 >/dev/null 2>&1 &")
		if textOf(t, cmp.Or(groups.cpu, groups.memory), string(w.id), "cgroup.procs") == "" {
			t.Errorf("%s has no cgroup for CPU", w.id)
		}
		ids = append(ids, w.id)
	}
	next := openWithCommands(t, dir)
	for _, id := range ids {
		must(t, next.Delete(t.Context(), id))
		for _, left := range groups.all(id) {
			if _, err := os.Stat(left); err == nil {
				t.Errorf("%s is left", left)
			}
		}
	}
}

// Folders stand in for the cgroups, which only a machine with systemd and version 2 has.
func TestSandboxesGetAUnitOfTheirOwnWithVersion2(t *testing.T) {
	const server, sandboxes = "sandboard.slice/sandboard.service", "sandboard.slice/sandboard-sandboxes.service"
	for name, c := range map[string]struct {
		own   string
		files []string
		want  string
		warns bool
	}{
		"both units":             {own: server, files: []string{"sandboard.slice/cgroup.procs", sandboxes + "/cgroup.subtree_control"}, want: sandboxes},
		"only the server's":      {own: server, files: []string{"sandboard.slice/cgroup.procs"}},
		"no right to move there": {own: server, files: []string{sandboxes + "/cgroup.subtree_control"}},
		"one delegated unit":     {own: server + "/server", files: []string{server + "/cgroup.subtree_control"}, want: server, warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			for _, file := range c.files {
				must(t, os.MkdirAll(filepath.Join(root, filepath.Dir(file)), 0o700))
				must(t, os.WriteFile(filepath.Join(root, file), nil, 0o600))
			}
			groups := cgroupsUnder(root, "0::/"+c.own+"\n")
			if got := strings.TrimPrefix(groups.memory, root+"/"); got != c.want {
				t.Fatalf("sandboxes go in %q, want %q", got, c.want)
			}
			if said := (jail{cgroups: groups}).describe(0); strings.Contains(said, "cannot restart") != c.warns {
				t.Errorf("the providers page says %q", said)
			}
			if c.want == "" {
				return
			}
			if got := textOf(t, groups.memory, "cgroup.subtree_control"); got != "+memory +pids +cpu" {
				t.Errorf("the controllers are %q", got)
			}
			must(t, os.WriteFile(filepath.Join(groups.memory, "memory.max"), []byte("209715200\n"), 0o600))
			if got := groups.limitsFor(Options{}).memory; got != 100<<20 {
				t.Errorf("under a unit of 200 MiB, the default limit is %d", got)
			}
		})
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze", "apt-get install systemd")
	dir, args := t.TempDir(), []string{"verify", "--man=no"}
	for _, name := range []string{"sandboard.service", "sandboard-sandboxes.service"} {
		// It checks that each program exists.
		unit := strings.ReplaceAll(textOf(t, "../../../deploy/systemd", name), "/usr/local/bin/dashboard", "/bin/true")
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(unit), 0o644))
		args = append(args, filepath.Join(dir, name))
	}
	said, err := exec.CommandContext(t.Context(), analyze, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	for line := range strings.Lines(string(said)) {
		// A release before 254 ignores that key, and says so.
		if strings.Contains(line, "sandboard") && !strings.Contains(line, "DelegateSubgroup") {
			t.Error(line)
		}
	}
}
