package agent

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	watchMask = syscall.IN_CREATE | syscall.IN_MODIFY | syscall.IN_ATTRIB | syscall.IN_DELETE | syscall.IN_MOVE | syscall.IN_ONLYDIR
	// eventsAtOnce keeps an answer within what the server reads.
	eventsAtOnce = 1000
	eventsWait   = 15 * time.Second
)

// watchers are the folders that callers watch. They are here, so that any replica can ask for their events.
type watchers struct {
	mu   sync.Mutex
	byID map[process.WatcherID]*watcher
}

type watcher struct {
	top         string
	recursive   bool
	withEntries bool
	fd          int
	inotify     *os.File
	idle        *time.Timer
	stop        func()
	// folders are relative to top, by their inotify descriptor. movedFrom is the latest rename's cookie.
	folders   map[int32]string
	movedFrom uint32

	mu     sync.Mutex
	events []process.FileEvent
	err    error
	more   chan struct{}
}

// asOwnUser keeps a watch for root in this guest, which is the one that its events are asked of.
func (h *host) asOwnUser(do func(http.ResponseWriter, *http.Request) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		if query := r.URL.Query(); needsHelper(query.Get("user")) {
			query.Del("user")
			r.URL.RawQuery = query.Encode()
		}
		return do(w, r)
	}
}

func (h *host) watch(w http.ResponseWriter, r *http.Request, path string) error {
	all := &h.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byID) >= process.MaxWatchers {
		return refuse("%d folders are being watched, which is the limit for one sandbox", process.MaxWatchers)
	}
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return err
	}
	next := &watcher{
		top: path, recursive: r.URL.Query().Has("recursive"), fd: fd, inotify: os.NewFile(uintptr(fd), "inotify"), //nolint:gosec // It is not negative.
		withEntries: r.URL.Query().Has("entries"),
		folders:     map[int32]string{}, more: make(chan struct{}, 1),
	}
	if err := next.add("", false); err != nil {
		_ = next.inotify.Close()
		return err
	}
	id, release := process.WatcherID(rand.Text()), h.hold()
	next.stop = sync.OnceFunc(func() {
		defer release()
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.byID, id)
		_ = next.inotify.SetReadDeadline(time.Now())
	})
	all.byID[id], next.idle = next, time.AfterFunc(process.WatcherIdle, next.stop)
	go next.run()
	return json.NewEncoder(w).Encode(id)
}

func (h *host) onWatcher(do func(*watcher, http.ResponseWriter, *http.Request) error) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		h.watchers.mu.Lock()
		found := h.watchers.byID[process.WatcherID(r.PathValue("id"))]
		h.watchers.mu.Unlock()
		switch {
		case found != nil:
			return do(found, w, r)
		case h.passOnWatcher(w, r):
			return nil
		}
		return fs.ErrNotExist
	}
}

// add watches a folder. In one that is new, files may have appeared before the watch did.
func (w *watcher) add(rel string, isNew bool) error {
	if len(w.folders) >= process.MaxWatchedFolders {
		return refuse("%s holds more than %d folders, the limit for one watch", w.top, process.MaxWatchedFolders)
	}
	dir := filepath.Join(w.top, rel)
	descriptor, err := syscall.InotifyAddWatch(w.fd, dir, watchMask)
	if errors.Is(err, syscall.ENOSPC) {
		return refuse("the machine is at its limit of watched folders, fs.inotify.max_user_watches")
	} else if err != nil && rel == "" {
		return &fs.PathError{Op: "watch", Path: dir, Err: err}
	} else if err != nil {
		return nil //nolint:nilerr // It has gone again, or is not ours to read.
	}
	if w.folders[int32(descriptor)] = rel; !w.recursive { //nolint:gosec // The kernel's are 32 bits.
		return nil
	}
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		name := filepath.Join(rel, child.Name())
		if isNew {
			w.tell(name, process.FileCreated)
		}
		if child.IsDir() {
			if err := w.add(name, isNew); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) run() {
	defer w.inotify.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := w.inotify.Read(buffer)
		for rest := buffer[:max(n, 0)]; len(rest) >= syscall.SizeofInotifyEvent && err == nil; {
			var event struct {
				Folder               int32
				Mask, Cookie, Length uint32
			}
			_, _ = binary.Decode(rest, binary.NativeEndian, &event) // It is long enough.
			name := rest[syscall.SizeofInotifyEvent:][:event.Length]
			rest, err = rest[syscall.SizeofInotifyEvent+len(name):], w.take(event.Folder, event.Mask, event.Cookie, string(bytes.TrimRight(name, "\x00")))
		}
		if err != nil {
			w.change(func() { w.err = err })
			return
		}
	}
}

var errTooManyEvents = refuse("files changed faster than the watch was read, so some events were lost")

func (w *watcher) take(descriptor int32, mask, cookie uint32, name string) error {
	folder, known := w.folders[descriptor]
	switch rel := filepath.Join(folder, name); {
	case mask&syscall.IN_Q_OVERFLOW != 0:
		return errTooManyEvents
	case mask&syscall.IN_IGNORED != 0:
		delete(w.folders, descriptor)
	case !known || name == "" || strings.HasPrefix(name, workspace.StagedPrefix):
	case mask&(syscall.IN_CREATE|syscall.IN_MOVED_TO) != 0:
		w.tell(rel, process.FileCreated)
		if mask&syscall.IN_ISDIR != 0 && w.recursive {
			return w.add(rel, mask&syscall.IN_CREATE != 0)
		} else if mask&(syscall.IN_MOVED_TO|syscall.IN_ISDIR) == syscall.IN_MOVED_TO && cookie != w.movedFrom {
			w.tell(rel, process.FileWritten) // An upload lands whole, with a rename from out of sight.
		}
	case mask&syscall.IN_MOVED_FROM != 0:
		w.movedFrom = cookie
		w.tell(rel, process.FileRenamed)
		if mask&syscall.IN_ISDIR != 0 { // If it stays in sight, it is added again under its new name.
			maps.DeleteFunc(w.folders, func(_ int32, below string) bool { return below == rel || strings.HasPrefix(below, rel+"/") })
		}
	case mask&syscall.IN_MODIFY != 0:
		w.tell(rel, process.FileWritten)
	case mask&syscall.IN_DELETE != 0:
		w.tell(rel, process.FileRemoved)
	case mask&syscall.IN_ATTRIB != 0:
		w.tell(rel, process.FileChmod)
	}
	return nil
}

func (w *watcher) tell(name string, kind process.FileEventKind) {
	w.change(func() {
		switch event, n := (process.FileEvent{Name: name, Kind: kind}), len(w.events); {
		case n >= process.MaxUnreadEvents:
			w.err = errTooManyEvents
		case w.err == nil && (n == 0 || w.events[n-1] != event):
			w.events = append(w.events, event)
		}
	})
}

func (w *watcher) change(edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit()
	select {
	case w.more <- struct{}{}:
	default:
	}
}

// next gives the error only after the events that came before it.
func (w *watcher) next() (events []process.FileEvent, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := min(len(w.events), eventsAtOnce)
	if events, w.events = w.events[:n:n], w.events[n:]; n == 0 {
		return nil, w.err
	}
	return events, nil
}

func (w *watcher) send(to http.ResponseWriter, r *http.Request) error {
	w.idle.Reset(process.WatcherIdle)
	events, err := w.next()
	if len(events) == 0 && err == nil && r.URL.Query().Has("wait") {
		select {
		case <-w.more:
			events, err = w.next()
		case <-time.After(eventsWait):
		case <-r.Context().Done():
		}
	}
	if err != nil {
		w.stop()
		return refusal{err}
	}
	if w.withEntries {
		w.describe(events)
	}
	return json.NewEncoder(to).Encode(events)
}

// describe leaves out what has been removed or renamed, even if something else now has its name.
func (w *watcher) describe(events []process.FileEvent) {
	names := owners{}
	for i, event := range events {
		if event.Kind == process.FileRemoved || event.Kind == process.FileRenamed {
			continue
		}
		if entry, err := names.entry(filepath.Join(w.top, event.Name)); err == nil && !entry.Missing {
			events[i].Entry = &entry
		}
	}
}
