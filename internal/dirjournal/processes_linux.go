package dirjournal

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/sandboard/sandboard/internal/journal"
)

// Events do not say who caused them. So the journal notes what each process has done
// between two cuts: one that has not run cannot have changed a file.

// proc is a process as it was at one moment.
type proc struct {
	parent, session int
	started         string
	// cpu is in nanoseconds, and negative where the kernel does not say.
	cpu int64
	// effects grows when it writes, or waits for a child that could have.
	effects int64
	// opaque means that effects could not be read.
	opaque bool
	// ours marks the guest's own processes.
	ours bool
	// inside marks one that a step has started, however long ago.
	inside bool
	// step is the one that started it, if that is known.
	step journal.StepID
}

// census is the sandbox's processes by id, without the guest itself.
type census map[int]*proc

func procFile(pid int, name string) string {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name) // One that has ended reads as nothing.
	return string(content)
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// cpuTime is one system call, and is exact where /proc counts in ticks.
func cpuTime(pid int) int64 {
	const schedClock = 2
	var t syscall.Timespec
	clock := uintptr(^pid<<3 | schedClock)                                                              //nolint:gosec // This is how Linux names a process's clock.
	_, _, errno := syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&t)), 0) //nolint:gosec // It takes a pointer.
	if errno != 0 {
		return -1
	}
	return t.Nano()
}

func listPIDs() (all []int) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if name[0] >= '1' && name[0] <= '9' {
			all = append(all, int(number(name)))
		}
	}
	return all
}

// counter takes censuses.
type counter struct {
	// marker is in the command line of each of the guest's own processes.
	marker string
	// leaders are the open steps' processes, each of which leads a session.
	leaders map[int]journal.StepID
}

// count reads only the processes that have run since the census before. With thorough it reads
// those that steps started in any case, since the clock of one that is on a core lags a little.
func (c counter) count(before census, thorough bool) census {
	now := make(census, len(before))
	self := os.Getpid()
	var born []int
	for _, pid := range listPIDs() {
		old := before[pid]
		if pid == self {
			continue
		}
		cpu := cpuTime(pid)
		idle := old != nil && cpu >= 0 && cpu == old.cpu && (!thorough || !old.inside)
		if idle || old != nil && old.ours && cpu >= old.cpu {
			now[pid] = old
			continue
		}
		p := c.read(pid, cpu)
		switch {
		case p == nil:
			continue
		case old != nil && pid == 1 && p.effects == old.effects:
			// Docker's init wakes each second to do nothing, so it counts as one that has not run.
			old.cpu = cpu
			p = old
		case old != nil && old.started == p.started:
			p.inside = old.inside
			p.step = old.step
		default:
			born = append(born, pid)
		}
		now[pid] = p
	}
	for _, pid := range born {
		c.place(pid, now, before)
	}
	return now
}

func (c counter) read(pid int, cpu int64) *proc {
	stat := procFile(pid, "stat")
	// The name may hold anything, so the fields are counted from its end.
	const parent, session, childFaults, started = 1, 3, 8, 19
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= started {
		return nil
	}
	p := &proc{
		parent:  int(number(fields[parent])),
		session: int(number(fields[session])),
		started: fields[started],
		cpu:     cpu,
		effects: number(fields[childFaults]),
	}
	_, written, found := strings.Cut(procFile(pid, "io"), "wchar: ")
	written, _, _ = strings.Cut(written, "\n")
	p.effects += number(written)
	p.opaque = !found
	// A container's runtime has a process of its own in there while it starts one of ours.
	p.ours = strings.Contains(procFile(pid, "cmdline"), c.marker) || strings.Contains(stat, "(runc:")
	return p
}

// place finds where a new process comes from: by its session, or else by its parents.
func (c counter) place(pid int, now, before census) {
	p := now[pid]
	self := os.Getpid()
	for at, depth := p, 0; at != nil && depth < len(now); at, depth = now[at.parent], depth+1 {
		if step, found := c.leaders[at.session]; found {
			p.inside = true
			p.step = step
			return
		}
		for _, old := range before {
			if old.session == at.session && old.inside {
				p.inside = true
				p.step = old.step
				return
			}
		}
		if at.parent == self {
			p.inside = true
			p.step = unplaced
			return
		}
	}
}

// unplaced is the step of a process that left its session and its parent before it was first seen.
const unplaced journal.StepID = "?"

// activity is how much some processes did between two censuses.
type activity int

const (
	idle activity = iota
	// ran may have removed or renamed something, but wrote nothing.
	ran
	wrote
)

// activitySince sums up by step. Processes of no step have the empty id.
func (now census) activitySince(before census) map[journal.StepID]activity {
	all := map[journal.StepID]activity{}
	carriers := now.carriers()
	for pid, p := range now {
		old := before[pid]
		born := old == nil || old.started != p.started
		switch {
		case p.ours, carriers[pid]:
		case !p.inside && (born || p.opaque):
			// It is the machine's own, or one of ours that has yet to show it.
		case born && p.step == unplaced:
			// Whoever started it has run, and is counted.
		case born && (p.effects > 0 || p.opaque):
			all[p.step] = wrote
		case born:
			all[p.step] = max(all[p.step], ran)
		default:
			all[p.step] = max(all[p.step], p.activitySince(old))
		}
	}
	for pid, old := range before {
		ended := now[pid] == nil || now[pid].started != old.started
		if ended && old.inside && !old.ours {
			all[old.step] = wrote
		}
	}
	return all
}

func (p *proc) activitySince(old *proc) activity {
	hasRun := p.cpu != old.cpu || p.cpu < 0
	switch {
	case p.effects != old.effects, hasRun && p.opaque:
		return wrote
	case hasRun:
		return ran
	}
	return idle
}

// carriers are the processes outside any step that pass on the guest's connections.
func (now census) carriers() map[int]bool {
	all := map[int]bool{}
	for _, p := range now {
		for pid := p.parent; p.ours && now[pid] != nil && !now[pid].inside && !all[pid]; pid = now[pid].parent {
			all[pid] = true
		}
	}
	return all
}

// running returns those of the processes, but for ours, that have run since a census.
func (now census) running(before census) (pids []int) {
	carriers := now.carriers()
	for pid, p := range now {
		if p != before[pid] && !p.ours && !carriers[pid] && (p.inside || !p.opaque) {
			pids = append(pids, pid)
		}
	}
	return pids
}
