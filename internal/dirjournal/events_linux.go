package dirjournal

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// A write through a mapping shows only as the close of its file.
	writeEvents = syscall.IN_MODIFY | syscall.IN_CLOSE_WRITE
	nameEvents  = syscall.IN_CREATE | syscall.IN_DELETE | syscall.IN_MOVED_FROM | syscall.IN_MOVED_TO
	watchMask   = writeEvents | nameEvents | syscall.IN_ATTRIB | syscall.IN_ONLYDIR | syscall.IN_DONT_FOLLOW

	// All sandboxes of one user share the kernel's watches, so each takes only a part of them.
	watchShare = 8
	maxWatches = 32_768
	// maxHints bounds the names that wait for a cut. Past it, listing every folder is as quick.
	maxHints = 50_000
)

// events turns inotify's events into hints. Every method needs the journal's lock: a read outside
// it could take an event that a cut then misses.
type events struct {
	// file is nil while there is no instance. No folder is watched then.
	file    *os.File
	fd      int
	budget  int
	folders map[int32]*folder
	buffer  []byte
	// hints counts the events since the last cut. With lost, some were dropped.
	hints int
	lost  bool
}

// open does nothing if the kernel refuses.
func (e *events) open(budget int) {
	if e.file != nil || budget == 0 {
		return
	}
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return
	}
	e.file = os.NewFile(uintptr(fd), "inotify") //nolint:gosec // A descriptor is not negative.
	e.fd = fd
	e.budget = budget
	e.folders = map[int32]*folder{}
	e.buffer = make([]byte, 16<<10)
}

// close gives the instance back, since a user has few and the sandbox's own programs need them too.
func (e *events) close() {
	if e.file == nil {
		return
	}
	for _, f := range e.folders {
		f.watch = 0
		f.markAbove()
	}
	_ = e.file.Close()
	*e = events{hints: e.hints, lost: e.lost}
}

// DefaultWatches returns how many folders one journal may watch on this machine.
func DefaultWatches() int {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		limit = 8192 // The least that Linux has had.
	}
	return min(limit/watchShare, maxWatches)
}

// watch leaves the folder unwatched if that is refused. It lies at dir.
func (e *events) watch(f *folder, dir string) {
	if e.file == nil || len(e.folders) >= e.budget {
		return
	}
	number, err := syscall.InotifyAddWatch(e.fd, dir, watchMask)
	if err != nil {
		return
	}
	watch := int32(number) //nolint:gosec // The kernel's own type.
	if moved := e.folders[watch]; moved != nil {
		moved.watch = 0 // A folder keeps its watch when it is renamed.
	}
	f.watch = watch
	e.folders[watch] = f
}

func (e *events) unwatch(f *folder) {
	if f.watch != 0 {
		_, _ = syscall.InotifyRmWatch(e.fd, uint32(f.watch)) //nolint:gosec // It may have gone with its folder.
		delete(e.folders, f.watch)
		f.watch = 0
	}
}

// drain takes the events that are waiting, and reports whether any was of a change. It gives
// up on a program that makes them faster than they can be read.
func (e *events) drain() (changed bool) {
	for reads := 0; e.file != nil; reads++ {
		n, _ := syscall.Read(e.fd, e.buffer)
		if n <= 0 {
			break
		}
		for data := e.buffer[:n]; len(data) >= syscall.SizeofInotifyEvent; {
			watch := int32(binary.NativeEndian.Uint32(data)) //nolint:gosec // The kernel's own type.
			mask := binary.NativeEndian.Uint32(data[4:])
			end := syscall.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
			name := bytes.TrimRight(data[syscall.SizeofInotifyEvent:end], "\x00")
			changed = e.take(watch, mask, name) || changed
			data = data[end:]
		}
		if reads > maxHints/100 {
			e.lost = true
			break
		}
	}
	return changed
}

func (e *events) take(watch int32, mask uint32, name []byte) (changed bool) {
	f := e.folders[watch]
	switch {
	case mask&syscall.IN_Q_OVERFLOW != 0:
		e.lost = true
	case f == nil:
		return false
	case mask&syscall.IN_IGNORED != 0:
		delete(e.folders, watch)
		f.watch = 0
		f.markAbove()
	case len(name) == 0, bytes.HasPrefix(name, []byte(workspace.StagedPrefix)):
		return false
	case e.hints >= maxHints:
		e.lost = true
	default:
		f.hint(string(name), mask&writeEvents != 0)
	}
	e.hints++
	return true
}
