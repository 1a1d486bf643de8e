package agent

import (
	"hash/fnv"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/sandboard/sandboard/internal/process"
)

// mark tells which command a process came from. It is kept as the value of a resource
// limit that Linux does not enforce. Every child inherits that, whatever it does to its
// group, session, parent, environment and descriptors, and it needs neither a cgroup nor
// a process in between.
type mark uint64

const (
	// unmarked is a process that no command started, or one that has changed the limit.
	unmarked mark = 0
	// guestMark is that of a guest itself, so that one which a command started is not taken for the command's.
	guestMark mark = 1 << 62
	// hashBits of a command's mark come from its id.
	hashBits = 61
)

func markFor(id process.ID) mark {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id))
	return guestMark | mark(hash.Sum64()%(1<<hashBits)) | 1
}

// unusedLimit is a resource limit, and its name in /proc.
type unusedLimit struct {
	resource int
	name     string
}

// markLimit is the first limit that may be set to any value here. With none, processes stay unmarked.
var markLimit = sync.OnceValue(func() (limit unusedLimit) {
	for _, limit = range []unusedLimit{{10, "Max file locks"}, {5, "Max resident set"}} {
		if limit.set(0, guestMark) == nil {
			break
		}
	}
	return limit
})

// set takes zero for the guest's own process.
func (l unusedLimit) set(pid int, m mark) error {
	const unlimited = ^uint64(0)
	limit := syscall.Rlimit{Cur: uint64(m), Max: unlimited}
	_, _, errno := syscall.RawSyscall6(
		syscall.SYS_PRLIMIT64, uintptr(pid), uintptr(l.resource), uintptr(unsafe.Pointer(&limit)), 0, 0, 0, //nolint:gosec // It takes a pointer.
	)
	if errno != 0 {
		return errno
	}
	return nil
}

// wear gives a mark to the guest, and so to what it starts next.
func (m mark) wear() { m.give(0) }

// give marks a process, and so what it starts next.
func (m mark) give(pid int) {
	_ = markLimit().set(pid, m) // Unmarked processes are still known by their sessions and parents.
}

func markOf(pid int) mark {
	_, rest, _ := strings.Cut(readProc(pid, "limits"), markLimit().name)
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	m := mark(integer(soft)) //nolint:gosec // It is checked next.
	if m>>hashBits != guestMark>>hashBits {
		return unmarked
	}
	return m
}

// origins names the commands that marks stand for, for as long as a process may have them.
type origins struct {
	mu     sync.Mutex
	byMark map[mark]process.ID
	// kept is how many there were after the last pruning.
	kept int
}

// add comes before the command starts, and never at the same time as another start.
func (o *origins) add(id process.ID) {
	const pruneAfter = 1000
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byMark == nil {
		o.byMark = map[mark]process.ID{}
	}
	if len(o.byMark) >= o.kept+pruneAfter {
		worn := map[mark]process.ID{}
		for _, p := range procs() {
			if m := markOf(p.PID); o.byMark[m] != "" {
				worn[m] = o.byMark[m]
			}
		}
		o.byMark, o.kept = worn, len(worn)
	}
	o.byMark[markFor(id)] = id
}

func (o *origins) of(m mark) process.ID {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byMark[m]
}
