package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

func read(path string) string {
	content, _ := os.ReadFile(path) // What is missing reads as nothing.
	return string(content)
}

func readProc(pid int, name string) string { return read(fmt.Sprintf("/proc/%d/%s", pid, name)) }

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

// proc is one of the sandbox's processes, as it was when it was read.
type proc struct {
	process.Identity
	parent, group, session int
	// suspended means that it handles no signal until it is continued.
	suspended bool
	// dead means that only its exit status is left.
	dead bool
	// cpu is its own, and reapedCPU that of the children that it has waited for.
	cpu, reapedCPU time.Duration
}

func statProc(pid int) (p proc, found bool) {
	const tick = 10 * time.Millisecond
	stat := readProc(pid, "stat")
	// The name may hold anything, so the fields are counted from its end.
	words := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(words) < 20 {
		return proc{}, false
	}
	state, threads := words[0], integer(words[17])
	return proc{
		Identity:  process.Identity{PID: pid, Started: integer(words[19])},
		parent:    int(integer(words[1])),
		group:     int(integer(words[2])),
		session:   int(integer(words[3])),
		suspended: state == "T",
		dead:      (state == "Z" || state == "X") && threads <= 1,
		cpu:       time.Duration(integer(words[11])+integer(words[12])) * tick,
		reapedCPU: time.Duration(integer(words[13])+integer(words[14])) * tick,
	}, true
}

// procs lists parents before their children. It looks again for those that were forked
// meanwhile, or one that forks and exits could pass between the listing and the reading.
func procs() []proc {
	const mostLooks = 10
	byPID := map[int]proc{}
	seen := map[int]bool{}
	for range mostLooks {
		fresh := slices.DeleteFunc(pids(), func(pid int) bool { return seen[pid] })
		if len(fresh) == 0 {
			break
		}
		for _, pid := range fresh {
			seen[pid] = true
			if p, found := statProc(pid); found {
				byPID[pid] = p
			}
		}
	}
	var all []proc
	var add func(pid int)
	add = func(pid int) {
		if p, found := byPID[pid]; found {
			delete(byPID, pid) // Ids that were reused during the listing must not make a loop.
			add(p.parent)
			all = append(all, p)
		}
	}
	for pid := range seen {
		add(pid)
	}
	return all
}

// privateMemory is the memory that a process does not share with a file.
func privateMemory(pid int) int64 {
	pages := strings.Fields(readProc(pid, "statm"))
	if len(pages) < 3 {
		return 0
	}
	return (integer(pages[1]) - integer(pages[2])) * int64(os.Getpagesize())
}

// send signals exactly this process, and never a later one that has its id.
func (p proc) send(sig syscall.Signal) error {
	const pidfdOpen, pidfdSendSignal = 434, 424
	fd, _, openErr := syscall.Syscall(pidfdOpen, uintptr(p.PID), 0, 0) //nolint:gosec // An id is positive.
	if openErr == 0 {
		defer syscall.Close(int(fd)) //nolint:gosec // It holds no data.
	}
	if now, found := statProc(p.PID); !found || now.Identity != p.Identity {
		return syscall.ESRCH
	}
	if openErr != 0 {
		return signalAnyone(p.PID, sig) // Before Linux 5.3, only the check above protects.
	}
	_, _, errno := syscall.Syscall6(pidfdSendSignal, fd, uintptr(sig), 0, 0, 0, 0) //nolint:gosec // A signal is positive.
	if errno == syscall.EPERM {
		return signalAnyone(p.PID, sig)
	}
	if errno != 0 {
		return errno
	}
	return nil
}

// isForbidden reports a signal to a process that has become another user's.
func isForbidden(err error) bool { return errors.Is(err, syscall.EPERM) }

// heldFile is a descriptor of some process, by its path in /proc, and what that leads to.
type heldFile struct{ descriptor, target string }

func openFiles(pid int) (all []heldFile) {
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, _ := os.ReadDir(folder) // One that has ended has none.
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(folder + descriptor.Name()); err == nil {
			all = append(all, heldFile{folder + descriptor.Name(), target})
		}
	}
	return all
}

// deleted ends the target of a file that has no name any more.
const deleted = " (deleted)"

// isWritable goes by the link's own mode, which is the descriptor's.
func (f heldFile) isWritable() bool {
	const writable = 0o200
	link, err := os.Lstat(f.descriptor)
	return err == nil && link.Mode()&writable != 0
}
