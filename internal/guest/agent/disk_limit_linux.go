package agent

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// No file system that every provider has can limit a folder. So the guest watches the free space, which is
// cheap, and walks when enough has gone for the sandbox to be past its limit.
const (
	// fastestWrite, in bytes a second, decides how soon to look again.
	fastestWrite = 2 << 30
	soonestLook  = 20 * time.Millisecond
	latestLook   = 10 * time.Second
	// spareGrowth lets a command that frees space write a little, such as a lock file.
	spareGrowth = 1 << 20
	// untracedWalks is how many walks in a row must find growth that no process owns up to, before the busiest is stopped.
	untracedWalks = 3
)

// limitDisk is called at each command's start.
func (h *host) limitDisk(limit int64) {
	if limit > 0 {
		h.disk.limit.Store(limit)
		h.disk.watching.Do(func() { go (&diskWatch{host: h}).run() })
		h.disk.poke()
	}
}

type diskWatch struct {
	*host
	// free is that of each place at the last look, and lost all that has gone since the last walk.
	free [len(writablePlaces)]int64
	lost int64
	// tolerated is the least that the sandbox has had since a writer was last stopped.
	tolerated int64
	efforts   map[process.Identity]effort
	untraced  int
}

var writablePlaces = [...]string{root, "/tmp", "/"}

// effort is what a process has done so far, with the children that it has waited for.
type effort struct {
	wrote int64
	cpu   time.Duration
}

func (w *diskWatch) run() {
	w.noteFreeSpace()
	w.lost = 0
	w.tolerated = w.disk.walkNow().total()
	for {
		room := w.disk.limit.Load() - w.disk.known().total() - w.lost
		wait := min(max(time.Duration(float64(room)/fastestWrite*float64(time.Second)), soonestLook), latestLook)
		if wait < time.Second && !w.hasWork() {
			<-w.disk.poked
		}
		select {
		case <-w.disk.poked:
		case <-time.After(wait):
		}
		w.look()
	}
}

// hasWork spares the census while a command runs.
func (h *host) hasWork() bool {
	running, _ := h.running()
	return len(running) > 0 || slices.ContainsFunc(h.census(), func(r *resident) bool { return r.isWork })
}

// noteFreeSpace takes the greatest loss, since the places may share a disk.
func (w *diskWatch) noteFreeSpace() {
	var most int64
	for i, place := range writablePlaces {
		var space syscall.Statfs_t
		if syscall.Statfs(place, &space) == nil {
			free := int64(space.Bfree) * space.Bsize //nolint:gosec // No disk holds 8 EiB.
			most = max(most, w.free[i]-free)
			w.free[i] = free
		}
	}
	w.lost += most
}

func (w *diskWatch) look() {
	w.noteFreeSpace()
	limit := w.disk.limit.Load()
	known := w.disk.known().total()
	w.tolerated = min(w.tolerated, known)
	if known+w.lost <= max(limit, w.tolerated+spareGrowth) && (known <= limit || w.lost == 0) {
		return
	}
	began := time.Now()
	w.lost = 0
	total := w.disk.walkNow().total()
	writer, traced := w.findWriter()
	switch {
	case total <= max(limit, w.tolerated+spareGrowth):
		w.tolerated = min(w.tolerated, total)
		w.untraced = 0
	case writer != nil && (traced || w.untraced+1 >= untracedWalks):
		w.stopWriter(writer)
		time.Sleep(soonestLook)
		w.tolerated = w.disk.walkNow().total()
		w.findWriter()
		w.untraced = 0
	default:
		w.tolerated = total
		w.untraced++
	}
	time.Sleep(2 * time.Since(began)) // Others on the same disk can cause a walk at every look.
}

// findWriter returns the work that has written most since the last call. If the kernel
// counts no writes, as for space that is only allocated, it returns the busiest, untraced.
func (w *diskWatch) findWriter() (writer *resident, traced bool) {
	var most effort
	efforts := map[process.Identity]effort{}
	for _, r := range w.census() {
		if !r.isWork {
			continue
		}
		wrote, _ := field(fmt.Sprintf("/proc/%d/io", r.PID), "write_bytes:")
		now, before := effort{wrote, r.cpu + r.reapedCPU}, w.efforts[r.Identity]
		efforts[r.Identity] = now
		since := effort{now.wrote - before.wrote, now.cpu - before.cpu}
		if since.wrote < spareGrowth/4 {
			since.wrote = 0
		}
		if since.wrote > most.wrote || since.wrote == most.wrote && since.cpu > most.cpu {
			writer, most = r, since
		}
	}
	w.efforts = efforts
	return writer, most.wrote > 0
}

func (h *host) stopWriter(writer *resident) {
	c := h.find(writer.origin)
	if writer.isKernel {
		c = h.cellIn(writer.PID)
	}
	if c != nil && !c.hasEnded() {
		_ = c.signal(process.Kill, process.CauseOutOfDisk) // That signal is known.
		return
	}
	familyBelow(writer.head.Identity).kill()
}

// cellIn returns the cell that a kernel is running, or nil.
func (h *host) cellIn(pid int) *child {
	h.mu.Lock()
	k := h.kernels[pid]
	h.mu.Unlock()
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running
}
