package dirfs

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Destination returns the real path and the mode of the file that a write makes.
func (f FS) Destination(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	lookup := f.lookup(ctx)
	at, err := lookup.Follow(path)
	if err != nil {
		return workspace.Entry{}, Explain(path, err)
	}
	old, err := lookup(at)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return workspace.Entry{Path: at, Mode: 0o644}, nil
	case err == nil && old.Type != workspace.TypeFile:
		return old, workspace.NotFile(path, old.Type)
	}
	return old, Explain(path, err)
}

// Write replaces a file in one step, from a copy that it stages in the workspace.
func (f FS) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	to, err := f.Destination(ctx, path)
	if err != nil {
		return workspace.Entry{}, err
	}
	staged, name, err := f.stage(to.Path.Parent())
	if err != nil {
		return workspace.Entry{}, Explain(path, err)
	}
	defer staged.Close()
	info, err := fill(staged, content, to.Mode)
	if err == nil {
		err = f.land(ctx, name, to.Path)
	}
	if err != nil {
		_ = f.Root.Remove(name)
		return workspace.Entry{}, Explain(path, err)
	}
	return EntryOf(path, info), nil
}

// stage makes a file in the deepest folder on the way to dir that exists, so that an
// upload which fails leaves no folders behind.
func (f FS) stage(dir workspace.Path) (*os.File, string, error) {
	for ; ; dir = dir.Parent() {
		name := dir.Child(workspace.StagedPrefix + rand.Text()).Rel()
		file, err := f.Root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrNotExist) || dir == workspace.Root {
			return file, name, err
		}
	}
}

func fill(file *os.File, content io.Reader, mode fs.FileMode) (fs.FileInfo, error) {
	if _, err := io.Copy(file, content); err != nil {
		return nil, err
	}
	if err := file.Chmod(mode); err != nil {
		return nil, err
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	return file.Stat()
}

// landing makes the last look at a write's caller one step with its rename. A write that
// was given up can then never land over one that was made afterwards.
var landing sync.Mutex

func (f FS) land(ctx context.Context, staged string, to workspace.Path) error {
	landing.Lock()
	defer landing.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := f.Root.MkdirAll(to.Parent().Rel(), 0o755); err != nil {
		return err
	}
	return f.Root.Rename(staged, to.Rel())
}

// Remove deletes a file, a link, or a folder with all that it holds.
func (f FS) Remove(ctx context.Context, path workspace.Path) error {
	if path == workspace.Root {
		return errs.Invalid("%s cannot itself be removed", path)
	}
	entry, err := f.Itself(ctx, path)
	if err != nil {
		return err
	}
	return Explain(path, dirsync.RemoveAll(f.Root, entry.Path.Rel()))
}
