package agent

import (
	"sync"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// family is the processes that end together: all that a command started, or one process
// and those below it.
type family struct {
	// mark and session are those of its command, if it is a command's.
	mark    mark
	session int
	// spared is a cell's kernel, which wears the cell's mark and outlives it.
	spared int

	mu sync.Mutex
	// known are the members seen so far. They stay members when their parents die.
	known map[process.Identity]bool
	// killAt is when the patience with them runs out. It is zero until they are told to end.
	killAt time.Time
}

func familyOfCommand(id process.ID, pid int) *family {
	return &family{mark: markFor(id), session: pid, known: map[process.Identity]bool{}}
}

func familyOfCell(id process.ID, kernel int) *family {
	return &family{mark: markFor(id), spared: kernel, known: map[process.Identity]bool{}}
}

func familyBelow(head process.Identity) *family {
	return &family{known: map[process.Identity]bool{head: true}}
}

// members returns those that are alive, parents first.
func (f *family) members() (alive []proc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	marks := map[int]mark{}
	for _, p := range procs() {
		own := markOf(p.PID)
		inherited, isChild := marks[p.parent]
		switch {
		case p.PID == f.spared:
			continue
		case f.known[p.Identity]:
		case own == unmarked && (isChild || f.session != 0 && p.session == f.session):
		case own != unmarked && (own == f.mark || own == inherited):
		default:
			continue
		}
		f.known[p.Identity] = true
		marks[p.PID] = own
		if !p.dead {
			alive = append(alive, p)
		}
	}
	return alive
}

// killBy brings the deadline forward, and reports whether there was none.
func (f *family) killBy(at time.Time) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first = f.killAt.IsZero()
	if first || at.Before(f.killAt) {
		f.killAt = at
	}
	return first
}

func (f *family) overdue() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.killAt)
}

// terminate asks the members to end within grace, unless they have been asked. Those in
// the group told, if that is not zero, have had their TERM: a second could cut their cleanup short.
func (f *family) terminate(grace time.Duration, told int) {
	if !f.killBy(time.Now().Add(grace)) {
		return
	}
	for _, p := range f.members() {
		if told == 0 || p.group != told {
			_ = p.send(syscall.SIGTERM)
		}
		if p.suspended {
			_ = p.send(syscall.SIGCONT)
		}
	}
}

// kill returns how many members it found, and how many of those it may not kill.
func (f *family) kill() (found, forbidden int) {
	f.killBy(time.Now())
	members := f.members()
	for _, p := range members {
		if isForbidden(p.send(syscall.SIGKILL)) {
			forbidden++
		}
	}
	return len(members), forbidden
}

// await follows terminate or kill. It kills whoever outstays the deadline, and returns
// when all are gone, or else with the number that cannot be ended.
func (f *family) await() (survivors int) {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if overdue := f.overdue(); overdue >= 0 {
			found, forbidden := f.kill()
			if found == forbidden || overdue > process.DyingTime {
				return found
			}
		} else if len(f.members()) == 0 {
			return 0
		}
		time.Sleep(pause)
	}
}
