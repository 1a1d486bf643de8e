package local

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	cgroupRoot  = "/sys/fs/cgroup"
	defaultPids = 1024
	// The least that the guest and a shell with a pipe need.
	minMemory = 32 << 20
	minPids   = 8
	// guestPids are bubblewrap and the guest's threads, which come on top of the limit.
	guestPids = 32
)

// limits bound one sandbox.
type limits struct{ memory, pids int64 }

// cgroups are the folders in which sandboxes' cgroups are made. They are the same
// one in version 2, and empty where the server may make none.
type cgroups struct {
	memory, pids string
	// cpu gives each sandbox an even share, however many processes it has. In version 2 it is not needed.
	cpu string
	// outerMemory and outerPids are the cgroups whose limits the defaults stay below.
	outerMemory, outerPids string
	// root is where cgroups are mounted.
	root string
	v2   bool
	// inServersUnit means that systemd may refuse to restart the server while a sandbox is alive.
	inServersUnit bool
}

func findCgroups() cgroups {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return cgroupsUnder(cgroupRoot, string(membership))
}

// cgroupsUnder takes the server's own cgroups, as /proc/self/cgroup lists them.
func cgroupsUnder(root, membership string) cgroups {
	own := map[string]string{}
	for line := range strings.Lines(membership) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 {
			for controller := range strings.SplitSeq(parts[1], ",") {
				own[controller] = filepath.Join(root, parts[1], parts[2])
			}
		}
	}
	if own["memory"] == "" {
		return version2(root, own[""])
	}
	c := cgroups{root: root, outerMemory: own["memory"], outerPids: own["pids"]}
	if writable(own["memory"]) && writable(own["pids"]) {
		c.memory, c.pids = own["memory"], own["pids"]
		if writable(own["cpu"]) {
			c.cpu = own["cpu"]
		}
	}
	return c
}

// version2 needs a cgroup that holds no process, because only such a one can limit its children. It prefers
// that of the unit for sandboxes in deploy/systemd. Recent systemd starts a unit in the unit's top cgroup,
// which the kernel refuses while that one limits its children.
func version2(root, own string) cgroups {
	c := cgroups{root: root, v2: true, outerMemory: own, outerPids: own}
	parent := filepath.Dir(own)
	sandboxesUnit := strings.TrimSuffix(own, ".service") + "-sandboxes.service"
	switch {
	case writable(filepath.Join(parent, "cgroup.procs")) && enableLimits(sandboxesUnit):
		c.memory, c.pids = sandboxesUnit, sandboxesUnit
		c.outerMemory, c.outerPids = sandboxesUnit, sandboxesUnit
	case filepath.Base(own) == "server" && enableLimits(parent):
		c.memory, c.pids = parent, parent
		c.inServersUnit = true
	}
	return c
}

func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

func enableLimits(dir string) bool {
	enable := func(controllers string) bool {
		return os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte(controllers), 0) == nil
	}
	return enable("+memory +pids +cpu") || enable("+memory +pids") // Not every systemd hands CPU down.
}

// limitsFor defaults to what stops one sandbox from endangering the server: half of
// the memory and processes that the server itself may have.
func (c cgroups) limitsFor(opts Options) limits {
	var machine int64
	info, _ := os.ReadFile("/proc/meminfo")
	_, _ = fmt.Sscanf(string(info), "MemTotal: %d", &machine)
	memory := c.leastAbove(c.outerMemory, cmp.Or(machine<<10, 4<<30), "memory.max", "memory.limit_in_bytes")
	pids := c.leastAbove(c.outerPids, 2*(defaultPids+guestPids), "pids.max")
	return limits{cmp.Or(opts.Memory, memory/2), cmp.Or(opts.Pids, max(pids/2-guestPids, minPids))}
}

// leastAbove returns the least limit of a cgroup and those above it.
func (c cgroups) leastAbove(dir string, least int64, files ...string) int64 {
	for ; strings.HasPrefix(dir, c.root); dir = filepath.Dir(dir) {
		for _, name := range files {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}

func (c cgroups) dirs(id sandbox.ID) (memory, pids string) {
	return filepath.Join(c.memory, string(id)), filepath.Join(c.pids, string(id))
}

// all lists each of a sandbox's cgroups once.
func (c cgroups) all(id sandbox.ID) (dirs []string) {
	for _, parent := range []string{c.memory, c.pids, c.cpu} {
		if dir := filepath.Join(parent, string(id)); parent != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// make reports whether the sandbox has a cgroup with its limits.
func (c cgroups) make(id sandbox.ID, l limits) bool {
	if c.memory == "" {
		return false
	}
	memory, pids := c.dirs(id)
	set := func(dir, name string, n int64) error {
		return os.WriteFile(filepath.Join(dir, name), strconv.AppendInt(nil, n, 10), 0)
	}
	limit, swap, swapLimit := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", l.memory
	if c.v2 {
		limit, swap, swapLimit = "memory.max", "memory.swap.max", 0
	}
	for _, dir := range c.all(id) {
		if os.MkdirAll(dir, 0o755) != nil { //nolint:gosec // The sandbox reads its own.
			return false
		}
	}
	// Version 1 refuses a memory limit above the one that includes swap, so that is set before for a rise
	// and after for a fall. Not every kernel counts swap.
	_ = set(memory, swap, swapLimit)
	memoryErr := set(memory, limit, l.memory)
	_ = set(memory, swap, swapLimit)
	pidsErr := set(pids, "pids.max", l.pids+guestPids)
	return memoryErr == nil && pidsErr == nil
}

// sandboxes lists those that have a cgroup, which may be another server's.
func (c cgroups) sandboxes() (ids []sandbox.ID) {
	entries, _ := os.ReadDir(c.memory) // Without cgroups there are none.
	for _, entry := range entries {
		if id := sandbox.ID(entry.Name()); validID(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (c cgroups) enter(id sandbox.ID, pid int) error {
	return c.writeEach(id, "cgroup.procs", strconv.Itoa(pid))
}

func (c cgroups) writeEach(id sandbox.ID, name, text string) (err error) {
	for _, dir := range c.all(id) {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0))
	}
	return err
}

// enterThread is for a thread that ends once it has started the sandbox. Moving a
// whole process makes the kernel wait some 15 ms, and moving oneself does not.
func (c cgroups) enterThread(id sandbox.ID) error {
	return c.writeEach(id, "tasks", "0")
}

// mounts show a sandbox its own cgroup where programs look for it.
func (c cgroups) mounts(id sandbox.ID) []string {
	memory, _ := c.dirs(id)
	if c.v2 {
		return []string{"--ro-bind-try", memory, cgroupRoot}
	}
	return []string{"--ro-bind-try", memory, cgroupRoot + "/memory"}
}

// remove reports false, and does nothing, for a cgroup that is in use.
func (c cgroups) remove(id sandbox.ID) (gone bool) {
	gone = true
	for _, dir := range c.all(id) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			gone = false
		}
	}
	return gone
}

func (c cgroups) sharesCPU() bool {
	enabled, _ := os.ReadFile(filepath.Join(c.memory, "cgroup.subtree_control"))
	return c.cpu != "" || c.memory != "" && slices.Contains(strings.Fields(string(enabled)), "cpu")
}

// describe tells the providers page what bounds a sandbox.
func (j jail) describe(disk int64) string {
	if j.problem != "" {
		return ""
	}
	how := "by cgroups"
	if j.cgroups.memory == "" {
		how = "without cgroups: memory is checked ten times a second, so a sandbox can pass it for a moment"
	}
	text := fmt.Sprintf("Each sandbox is limited to %s of memory and %d processes, %s. It may write %s.",
		humanize.IBytes(uint64(max(j.memory, 0))), j.pids, how, humanize.IBytes(uint64(max(disk, 0))))
	if j.cgroups.sharesCPU() {
		text += " CPU is shared evenly."
	} else {
		text += " One with many processes takes more than its share of CPU."
	}
	if j.cgroups.inServersUnit {
		text += " They share the server's unit, which recent systemd cannot restart while one is alive: " +
			"install both units from deploy/systemd."
	}
	return text
}
