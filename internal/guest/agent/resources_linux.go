package agent

import (
	"cmp"
	"io/fs"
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

// resources walks a workspace in which nothing has happened only for someone who is looking.
func (h *host) resources(looking bool) (r process.Resources) {
	var work workDone
	var listed []*resident
	memory := map[*resident]int64{}
	for _, p := range h.census() {
		memory[p] = privateMemory(p.PID)
		r.CPUTime += p.cpu + p.reapedCPU
		r.Memory += memory[p]
		if !p.ours {
			work.cpu += p.cpu + p.reapedCPU
		}
		if !p.ours && p.line != "" {
			listed = append(listed, p)
		}
	}
	slices.SortFunc(listed, func(a, b *resident) int { return cmp.Or(cmp.Compare(memory[b], memory[a]), a.PID-b.PID) })
	for _, p := range listed[:min(len(listed), process.MaxProcesses)] {
		r.Processes = append(r.Processes, h.infoOf(p))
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
	r.CPUs, r.Ports = cpus(), slices.DeleteFunc(ports(), func(port uint16) bool { return int(port) == h.proxy.port() })
	h.mu.Lock()
	work.lastUsed = h.lastUsed
	h.mu.Unlock()
	r.Disk, r.Folders = h.disk.measure(work, looking)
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
	// E2B's daemon and Docker's name server, on 127.0.0.11, are none of the session's.
	const listening, envd, dockerDNS = "0A", 49983, "0B00007F:"
	for line := range strings.Lines(read("/proc/net/tcp") + read("/proc/net/tcp6")) {
		if words := strings.Fields(line); len(words) > 3 && words[3] == listening && !strings.HasPrefix(words[1], dockerDNS) {
			if port, _ := strconv.ParseUint(words[1][strings.IndexByte(words[1], ':')+1:], 16, 16); port != envd {
				all = append(all, uint16(port))
			}
		}
	}
	slices.Sort(all)
	all = slices.Compact(all)
	return all[:min(len(all), process.MaxPorts)]
}

// workDone changes whenever a call or a process may have written much.
type workDone struct {
	cpu      time.Duration
	lastUsed time.Time
}

// diskUsage is the latest walk of the workspace.
type diskUsage struct {
	mu      sync.Mutex
	walking bool
	next    time.Time
	// after is the work that the walk followed.
	after   workDone
	total   int64
	folders []process.Folder
}

// measure waits only a moment for a new walk. Walks take a fiftieth of the time at most.
func (d *diskUsage) measure(work workDone, looking bool) (int64, []process.Folder) {
	const longestUnwalked = 15 * time.Minute
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted := looking || work != d.after || time.Since(d.next) > longestUnwalked
	if wanted && !d.walking && time.Now().After(d.next) {
		done := make(chan struct{})
		d.after = work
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
