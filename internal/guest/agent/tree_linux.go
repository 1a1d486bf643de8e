package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/workspace"
)

// These calls let a checkpoint read, and a rewind write, only what differs.

func inWorkspace(use func(*os.Root) error) error {
	top, err := os.OpenRoot(root + "/.")
	if err != nil {
		return dirfs.Explain(workspace.Root, err)
	}
	defer top.Close()
	return use(top)
}

func walkTree(w http.ResponseWriter, r *http.Request) error {
	exclude, err := workspace.ParseExclusions(r.URL.Query()["exclude"])
	if err != nil {
		return err
	}
	return inWorkspace(func(top *os.Root) error {
		_ = dirsync.Send(w, func(visit func(workspace.Entry, io.Reader) error) error { // The stream tells of a failure.
			return dirsync.Walk(r.Context(), top, exclude, func(entry workspace.Entry) error { return visit(entry, nil) })
		})
		return nil
	})
}

func receive(from io.Reader) workspace.Tree {
	return dirsync.Receive(from, func(err error) error { return err })
}

func receiveNames(from io.Reader) (paths []workspace.Path, err error) {
	err = receive(from)(func(entry workspace.Entry, _ io.Reader) error {
		paths = append(paths, entry.Path)
		return nil
	})
	return paths, err
}

func readTree(w http.ResponseWriter, r *http.Request) error {
	paths, err := receiveNames(r.Body)
	if err != nil {
		return err
	}
	return inWorkspace(func(top *os.Root) error {
		_ = dirsync.Send(w, dirsync.Read(r.Context(), top, paths)) // The stream tells of a failure.
		return nil
	})
}

// statTree describes those of the paths that are still there.
func statTree(w http.ResponseWriter, r *http.Request) error {
	paths, err := receiveNames(r.Body)
	if err != nil {
		return err
	}
	return inWorkspace(func(top *os.Root) error {
		_ = dirsync.Send(w, dirsync.Stat(top, paths)) // The stream tells of a failure.
		return nil
	})
}

// checkTree answers with the names of the files that are not as the request describes them.
func checkTree(w http.ResponseWriter, r *http.Request) error {
	spans, err := dirsync.ReadSpans(r.Body)
	if err != nil {
		return err
	}
	return inWorkspace(func(top *os.Root) error {
		differing, err := dirsync.Check(r.Context(), top, spans)
		if err != nil {
			return err
		}
		_ = dirsync.Send(w, dirsync.Names(differing)) // A stream that is cut has no end marker.
		return nil
	})
}

// applyTree takes two trees: the names to remove, and what to write.
func applyTree(_ http.ResponseWriter, r *http.Request) error {
	body := bufio.NewReaderSize(r.Body, dirsync.BufferSize) // Shared, so that the first does not read into the second.
	remove, err := receiveNames(body)
	if err != nil {
		return err
	}
	hooks := &applyHooks{slots: make(chan struct{}, syncsAtOnce)}
	err = inWorkspace(func(top *os.Root) error { return dirsync.Apply(r.Context(), top, remove, receive(body), hooks) })
	if syncErr := hooks.wait(); err == nil {
		err = syncErr
	}
	switch {
	case isFull(err):
		return err
	case errors.As(err, new(syscall.Errno)):
		return refusal{err}
	}
	return err
}

const (
	// maxSynced files and folders of a tree are made durable, as a single write is. For
	// a restore that would take too long, and its checkpoint outlasts a crash.
	maxSynced = 512
	// syncsAtOnce lets the disk commit several together. Each takes a thread.
	syncsAtOnce = 6
)

type applyHooks struct {
	done    int
	slots   chan struct{}
	failure atomic.Pointer[error]
}

func (*applyHooks) Grow() error                            { return nil }
func (*applyHooks) Made(*os.File, string, workspace.Entry) {}

func (h *applyHooks) Done(file *os.File, _ workspace.Path) {
	h.done++
	if h.done > maxSynced {
		_ = file.Close()
		return
	}
	h.slots <- struct{}{}
	go func() {
		defer func() { <-h.slots }()
		defer file.Close()
		// Some file systems cannot sync a folder.
		if err := file.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) {
			h.failure.Store(&err)
		}
	}()
}

func (h *applyHooks) wait() error {
	for range syncsAtOnce {
		h.slots <- struct{}{}
	}
	if failure := h.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (*applyHooks) Explain(path workspace.Path, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("%s: %w", path, errno)
	}
	return err
}
