package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const folderMode fs.FileMode = 0o755

// change runs work that needs the sandbox running, and that a pause or a delete ends.
func (w workspaceDir) change(ctx context.Context, work func(context.Context, *os.Root) error) error {
	return w.p.locks.work(ctx, w.id, func(ctx context.Context) error {
		rec, err := w.p.record(ctx, w.id)
		if err != nil {
			return err
		}
		if rec.State.Asleep() {
			return sandbox.ErrPaused
		}
		return w.attach(ctx, func(root *os.Root) error { return work(ctx, root) })
	})
}

// Write receives the content outside the workspace, where no listing, command or
// archive sees half of it, and where a slow sender holds up no pause or delete.
func (w workspaceDir) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	// Refuse a bad path before a long upload, not after it.
	err := w.change(ctx, func(ctx context.Context, root *os.Root) error {
		_, err := dirfs.FS{Root: root}.Destination(ctx, path)
		return err
	})
	if err != nil {
		return workspace.Entry{}, err
	}
	staged, err := os.CreateTemp(w.p.staging(), "upload-")
	if err != nil {
		return workspace.Entry{}, whenFull(err)
	}
	defer os.Remove(staged.Name())
	defer staged.Close()
	// The sender's errors pass through as they are.
	if _, err := io.CopyBuffer(sink{ctx, staged, path, w.p.reserve}, struct{ io.Reader }{content}, make([]byte, 256<<10)); err != nil {
		return workspace.Entry{}, err
	}
	var entry workspace.Entry
	err = w.change(ctx, func(ctx context.Context, root *os.Root) error {
		to, err := dirfs.FS{Root: root}.Destination(ctx, path)
		if err != nil {
			return err
		}
		info, err := install(root, staged, to)
		if err == nil {
			entry = dirfs.EntryOf(path, info)
		}
		return explain(path, err)
	})
	return entry, err
}

type sink struct {
	ctx     context.Context
	file    *os.File
	path    workspace.Path
	reserve *disk.Reserve
}

func (s sink) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	if err := s.reserve.AllowGrowth(); err != nil {
		return 0, whenFull(err)
	}
	n, err := s.file.Write(p)
	return n, explain(s.path, err)
}

func install(root *os.Root, staged *os.File, to workspace.Entry) (fs.FileInfo, error) {
	chownToUser(unix.AT_FDCWD, staged.Name())
	if err := cmp.Or(staged.Chmod(to.Mode), staged.Sync()); err != nil {
		return nil, err
	}
	parent, err := makeFolder(root, to.Path.Parent())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(unix.Renameat(unix.AT_FDCWD, staged.Name(), fd(parent), to.Path.Name()), disk.SyncClose(parent)); err != nil {
		return nil, err
	}
	return staged.Stat()
}

// makeFolder opens a folder, first making it and its parents if need be.
func makeFolder(root *os.Root, path workspace.Path) (*os.File, error) {
	folder, err := dirfs.OpenFolder(root, path.Rel())
	if !errors.Is(err, fs.ErrNotExist) || path == workspace.Root {
		return folder, err
	}
	parent, err := makeFolder(root, path.Parent())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(mkdir(parent, path.Name()), disk.SyncClose(parent)); err != nil {
		return nil, err
	}
	return dirfs.OpenFolder(root, path.Rel())
}

// mkdir accepts a name that is taken: opening it shows whether it is a folder.
func mkdir(parent *os.File, name string) error {
	err := unix.Mkdirat(fd(parent), name, uint32(folderMode))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	chownToUser(fd(parent), name)
	return err
}

func makeWorkspace(dir string) error {
	err := os.Mkdir(dir, folderMode)
	chownToUser(unix.AT_FDCWD, dir)
	return err
}

func fd(file *os.File) int { return int(file.Fd()) }

// Remove moves the path to the trash first, so that it goes whole or not at all.
func (w workspaceDir) Remove(ctx context.Context, path workspace.Path) error {
	if path == workspace.Root {
		return errs.Invalid("%s cannot itself be removed", path)
	}
	trashed := filepath.Join(w.p.trash(), ident.New[string]("removed-"))
	err := w.change(ctx, func(ctx context.Context, root *os.Root) error {
		entry, err := dirfs.FS{Root: root}.Itself(ctx, path)
		if err != nil {
			return err
		}
		return explain(path, moveOut(root, entry, trashed))
	})
	if err != nil {
		return err
	}
	return explain(path, purge(trashed))
}

func moveOut(root *os.Root, entry workspace.Entry, to string) error {
	parent, err := dirfs.OpenFolder(root, entry.Path.Parent().Rel())
	if err != nil {
		return err
	}
	move := func() error { return unix.Renameat(fd(parent), entry.Path.Name(), unix.AT_FDCWD, to) }
	// Moving a folder rewrites its "..", which takes the right to write to it.
	if err = move(); errors.Is(err, fs.ErrPermission) && entry.Type == workspace.TypeDir && root.Chmod(entry.Path.Rel(), 0o700) == nil {
		if err = move(); err != nil {
			_ = root.Chmod(entry.Path.Rel(), entry.Mode)
		}
	}
	return cmp.Or(err, disk.SyncClose(parent))
}
