package agent

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

func read(path string) string {
	content, _ := os.ReadFile(path) // What is missing reads as nothing.
	return string(content)
}

func integer(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// field returns the number after a name, in a file of "name number" lines.
func field(path, name string) (n int64, found bool) {
	for line := range strings.Lines(read(path)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return integer(words[1]), true
		}
	}
	return 0, false
}

func pids() (all []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid)
		}
	}
	slices.Sort(all)
	return all
}

type procStat struct {
	pid, session int
	cpu          time.Duration
	// private is the memory that it does not share with a file.
	private int64
}

func procStats() (all []procStat) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids() {
		stat := read(fmt.Sprintf("/proc/%d/stat", pid))
		// The name may hold anything, so the fields are counted from its end.
		words, pages := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]), strings.Fields(read(fmt.Sprintf("/proc/%d/statm", pid)))
		if len(words) > 14 && len(pages) > 2 {
			ticks := integer(words[11]) + integer(words[12]) + integer(words[13]) + integer(words[14])
			all = append(all, procStat{pid, int(integer(words[3])), time.Duration(ticks) * tick, (integer(pages[1]) - integer(pages[2])) * int64(os.Getpagesize())})
		}
	}
	return all
}

// Where a sandbox sees its own cgroup, in each version.
const (
	cgroup1 = "/sys/fs/cgroup/memory/"
	cgroup2 = "/sys/fs/cgroup/"
)

func (h *host) outOfMemoryKills() int64 {
	for _, path := range []string{cgroup2 + "memory.events", cgroup1 + "memory.oom_control", "/proc/vmstat"} {
		if n, found := field(path, "oom_kill"); found {
			return n + h.memoryKills.Load()
		}
	}
	return h.memoryKills.Load()
}

func (h *host) resources() (r process.Resources) {
	stats := procStats()
	slices.SortFunc(stats, func(a, b procStat) int { return cmp.Or(cmp.Compare(b.private, a.private), a.pid-b.pid) })
	for _, stat := range stats {
		r.CPUTime, r.Memory = r.CPUTime+stat.cpu, r.Memory+stat.private
		if len(r.Processes) < process.MaxProcesses {
			line := strings.TrimSpace(strings.ReplaceAll(read(fmt.Sprintf("/proc/%d/cmdline", stat.pid)), "\x00", " "))
			if line != "" && !strings.Contains(line, " "+Role+" ") {
				line = h.secrets.maskCommandLine(stat.pid, line)
				r.Processes = append(r.Processes, process.Info{PID: stat.pid, Command: line[:min(len(line), 300)], Memory: stat.private})
			}
		}
	}
	machine, _ := field("/proc/meminfo", "MemTotal:")
	r.MemoryLimit = min(machine<<10, cmp.Or(h.memoryLimit, integer(read(cgroup2+"memory.max")), integer(read(cgroup1+"memory.limit_in_bytes")), machine<<10))
	// A cgroup also counts files held in memory, and shared pages only once.
	if anonymous, found := field(cgroup2+"memory.stat", "anon"); found && read(cgroup2+"memory.max") != "" {
		shared, _ := field(cgroup2+"memory.stat", "shmem")
		r.Memory = anonymous + shared
	} else if anonymous, found := field(cgroup1+"memory.stat", "rss"); found {
		shared, _ := field(cgroup1+"memory.stat", "shmem")
		r.Memory = max(anonymous+shared, r.Memory)
	}
	r.CPUs, r.Ports = cpus(), ports()
	r.Disk, r.Folders = h.disk.measure()
	var space syscall.Statfs_t
	if syscall.Statfs(root, &space) == nil {
		r.DiskLimit = r.Disk + int64(space.Bavail)*space.Bsize //nolint:gosec // No disk holds 8 EiB.
	}
	return r
}

func cpus() float64 {
	quota, period, _ := strings.Cut(read(cgroup2+"cpu.max"), " ")
	if quota == "" {
		quota, period = read(cgroup2+"cpu/cpu.cfs_quota_us"), read(cgroup2+"cpu/cpu.cfs_period_us")
	}
	if integer(quota) > 0 && integer(period) > 0 {
		return float64(integer(quota)) / float64(integer(period))
	}
	return float64(runtime.NumCPU())
}

func ports() (all []uint16) {
	const listening, envd = "0A", 49983
	for line := range strings.Lines(read("/proc/net/tcp") + read("/proc/net/tcp6")) {
		if words := strings.Fields(line); len(words) > 3 && words[3] == listening {
			if port, _ := strconv.ParseUint(words[1][strings.IndexByte(words[1], ':')+1:], 16, 16); port != envd {
				all = append(all, uint16(port))
			}
		}
	}
	slices.Sort(all)
	all = slices.Compact(all)
	return all[:min(len(all), process.MaxPorts)]
}

// diskUsage is the latest walk of the workspace.
type diskUsage struct {
	mu      sync.Mutex
	walking bool
	next    time.Time
	total   int64
	folders []process.Folder
}

// measure waits only a moment for a new walk. Walks take a fiftieth of the time at most.
func (d *diskUsage) measure() (int64, []process.Folder) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.walking && time.Now().After(d.next) {
		done := make(chan struct{})
		d.walking = true
		go d.walk(done)
		d.mu.Unlock()
		select {
		case <-done:
		case <-time.After(500 * time.Millisecond):
		}
		d.mu.Lock()
	}
	return d.total, d.folders
}

func (d *diskUsage) walk(done chan<- struct{}) {
	defer close(done)
	began, total, byName := time.Now(), int64(0), map[string]int64{}
	_ = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && syscall.Lstat(path, &stat) == nil {
			total += stat.Blocks * 512
			if top, _, below := strings.Cut(strings.TrimPrefix(path, root+"/"), "/"); top != "" && (below || entry.IsDir()) {
				byName[top] += stat.Blocks * 512
			}
		}
		return nil
	})
	var folders []process.Folder
	for name, size := range byName {
		folders = append(folders, process.Folder{Name: name, Size: size})
	}
	slices.SortFunc(folders, func(a, b process.Folder) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.walking, d.next = false, time.Now().Add(50*time.Since(began))
	d.total, d.folders = total, folders[:min(len(folders), process.MaxFolders)]
}
