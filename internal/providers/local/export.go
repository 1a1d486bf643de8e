package local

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

// sortedNames is how many of a folder's names are held, and put in order, at once.
const sortedNames = 16 << 10

func (w workspaceDir) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.attachWhole(ctx, func(root *os.Root) error { return exporter{ctx, visit}.contents(root, workspace.Root) })
	}
}

type exporter struct {
	ctx   context.Context
	visit func(workspace.Entry, io.Reader) error
}

func (e exporter) contents(dir *os.Root, path workspace.Path) error {
	folder, err := openFolder(dir, ".")
	if err != nil {
		return unreadable(path, err)
	}
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(sortedNames)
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
	if entry.Type == workspace.TypeFile {
		return e.file(dir, entry)
	}
	switch err := e.visit(entry, nil); {
	case errors.Is(err, fs.SkipDir):
		return nil
	case err != nil || entry.Type != workspace.TypeDir || entry.Problem != "":
		return err
	}
	defer borrow(dir, entry, 0o500)()
	// The dot makes this fail, not block, if the folder has just become a pipe.
	inner, err := dir.OpenRoot(path.Name() + "/.")
	if err != nil {
		return unreadable(path, err)
	}
	defer inner.Close()
	return e.contents(inner, path)
}

func (e exporter) file(dir *os.Root, entry workspace.Entry) error {
	giveBack := borrow(dir, entry, 0o400)
	opened, err := openRegular(dir, entry.Path.Name(), entry.Path)
	giveBack()
	if err != nil {
		return unreadable(entry.Path, err)
	}
	defer opened.Close()
	entry.Size, entry.Modified = opened.entry.Size, opened.entry.Modified
	if info, err := opened.opened.Stat(); err == nil && dirsync.IsSparse(info) {
		entry.Sparse = true
		return e.visit(entry, dirsync.Content(opened.opened, entry))
	}
	return e.visit(entry, &stream{e.ctx, io.LimitedReader{R: opened.opened, N: entry.Size}})
}

// borrow gives the owner rights that a command took away, so that the archive
// made before a delete holds everything. Root needs none.
func borrow(dir *os.Root, entry workspace.Entry, rights fs.FileMode) (giveBack func()) {
	if entry.Mode&rights == rights || isRoot() || dir.Chmod(entry.Path.Name(), entry.Mode|rights) != nil {
		return func() {}
	}
	return func() { _ = dir.Chmod(entry.Path.Name(), entry.Mode) }
}

// unreadable passes over what a command removed during the walk.
func unreadable(path workspace.Path, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return explain(path, err)
}
