package agent

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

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
	used := h.disk.measure(work, looking)
	r.Disk, r.DiskOutside, r.Folders = used.total(), used.scratch+used.layer, used.folders
	var space syscall.Statfs_t
	if syscall.Statfs(root, &space) == nil {
		r.DiskLimit = r.Disk + int64(space.Bavail)*space.Bsize //nolint:gosec // No disk holds 8 EiB.
	}
	if limit := h.disk.limit.Load(); limit > 0 {
		r.DiskLimit = min(r.DiskLimit, limit)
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

// tcpSockets leaves out a table that is known to be empty, since the kernel searches all of the machine's sockets to write one.
func tcpSockets() (rows string) {
	for _, family := range []string{"", "6"} {
		if !strings.Contains(read("/proc/net/sockstat"+family), "TCP"+family+": inuse 0") {
			rows += read("/proc/net/tcp" + family)
		}
	}
	return rows
}

func ports() (all []uint16) {
	// E2B's daemon and Docker's name server, on 127.0.0.11, are none of the session's.
	const listening, envd, dockerDNS = "0A", 49983, "0B00007F:"
	for line := range strings.Lines(tcpSockets()) {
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
