package dirfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/workspace"
)

// SortedNames is how many of a folder's names are held, and put in order, at once.
const SortedNames = 16 << 10

// Export streams the whole workspace, or fails.
func (f FS) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return exporter{ctx: ctx, visit: visit, whole: true}.contents(f.Root, workspace.Root)
	}
}

// Pack implements [workspace.Bulk].
func (f FS) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		at, err := f.reachFolder(ctx, dir)
		if err != nil {
			return err
		}
		top, err := f.Root.OpenRoot(at.Rel() + "/.")
		if err != nil {
			return Explain(dir, err)
		}
		defer top.Close()
		return exporter{ctx: ctx, visit: visit}.contents(top, dir)
	}
}

type exporter struct {
	ctx   context.Context
	visit func(workspace.Entry, io.Reader) error
	// whole means that nothing may be left out.
	whole bool
}

func (e exporter) contents(dir *os.Root, path workspace.Path) error {
	folder, err := OpenFolder(dir, ".")
	if err != nil {
		return unreadable(path, err)
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(SortedNames)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unreadable(path, err)
		}
		slices.Sort(names)
		for _, name := range names {
			if err := e.ctx.Err(); err != nil {
				return err
			}
			if err := e.child(dir, path.Child(name)); err != nil {
				return err
			}
		}
	}
}

func (e exporter) child(dir *os.Root, path workspace.Path) error {
	entry, err := describe(dir, path.Name(), path)
	if err != nil {
		return unreadable(path, err)
	}
	if len(path) > workspace.MaxPathLength {
		entry.Problem = fmt.Sprintf("its path is longer than %d bytes", workspace.MaxPathLength)
	}
	switch {
	case entry.Type == workspace.TypeFile:
		return e.file(dir, entry)
	case entry.Type == workspace.TypeDir && entry.Problem == "":
		return e.folder(dir, entry)
	}
	if err := e.visit(entry, nil); !errors.Is(err, fs.SkipDir) {
		return err
	}
	return nil
}

func (e exporter) folder(dir *os.Root, entry workspace.Entry) error {
	// The dot makes this fail, not block, if the folder has just become a pipe.
	name := entry.Path.Name() + "/."
	inner, openErr := dir.OpenRoot(name)
	if e.whole && errors.Is(openErr, fs.ErrPermission) {
		defer borrow(dir, entry, 0o500)()
		inner, openErr = dir.OpenRoot(name)
	}
	if openErr == nil {
		defer inner.Close()
	} else if !e.whole {
		return e.leaveOut(entry, openErr)
	}
	switch err := e.visit(entry, nil); {
	case errors.Is(err, fs.SkipDir):
		return nil
	case err != nil:
		return err
	case openErr != nil:
		return unreadable(entry.Path, openErr)
	}
	return e.contents(inner, entry.Path)
}

func (e exporter) file(dir *os.Root, entry workspace.Entry) error {
	file, err := openRegular(dir, entry.Path.Name(), entry.Path)
	if e.whole && errors.Is(err, fs.ErrPermission) {
		giveBack := borrow(dir, entry, 0o400)
		file, err = openRegular(dir, entry.Path.Name(), entry.Path)
		giveBack()
	}
	if err != nil {
		return e.leaveOut(entry, err)
	}
	defer file.Close()
	entry.Size, entry.Modified = file.entry.Size, file.entry.Modified
	entry.Sparse = dirsync.IsSparse(file.info)
	if entry.Sparse {
		return e.visit(entry, dirsync.Content(file.opened, entry))
	}
	return e.visit(entry, &stream{e.ctx, io.LimitedReader{R: file.opened, N: entry.Size}})
}

// leaveOut tells of an entry that cannot be read. That fails an export.
func (e exporter) leaveOut(entry workspace.Entry, cause error) error {
	err := unreadable(entry.Path, cause)
	if e.whole || !workspace.IsPathError(err) {
		return err
	}
	entry.Problem = err.Error()
	return e.visit(entry, nil)
}

// borrow gives the owner rights that a command took away, so that the archive
// made before a delete holds everything.
func borrow(dir *os.Root, entry workspace.Entry, rights fs.FileMode) (giveBack func()) {
	if dir.Chmod(entry.Path.Name(), entry.Mode|rights) != nil {
		return func() {}
	}
	return func() { _ = dir.Chmod(entry.Path.Name(), entry.Mode) }
}

// unreadable passes over what a command removed during the walk.
func unreadable(path workspace.Path, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return Explain(path, err)
}
