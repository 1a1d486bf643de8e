// Package dirfs reads and writes a workspace that is a folder on this machine. The
// guest and the local provider share it, so it uses only the standard library.
package dirfs

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Source is this package, for compiling the guest.
//
//go:embed dirfs.go export.go file.go write.go
var Source embed.FS

// listedAtOnce is how many of a folder's entries are held at a time.
const listedAtOnce = 1024

// FS finds where a path leads by the rules of [workspace.Lookup], which give the right
// errors and know absolute links. Safety does not rest on that: every access goes
// through Root, so a command that swaps a link in between gains nothing.
type FS struct{ Root *os.Root }

func (f FS) lookup(ctx context.Context) workspace.Lookup {
	return func(path workspace.Path) (workspace.Entry, error) {
		if err := ctx.Err(); err != nil {
			return workspace.Entry{}, err
		}
		if len(path) > workspace.MaxPathLength {
			return workspace.Entry{}, syscall.ENAMETOOLONG
		}
		return describe(f.Root, path.Rel(), path)
	}
}

// describe returns the entry called name in root, under the given path.
func describe(root *os.Root, name string, path workspace.Path) (workspace.Entry, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return workspace.Entry{}, err
	}
	entry := EntryOf(path, info)
	if entry.Type == workspace.TypeSymlink {
		entry.Target, err = root.Readlink(name)
	}
	return entry, err
}

// EntryOf describes a file, but not where a link leads.
func EntryOf(path workspace.Path, info fs.FileInfo) workspace.Entry {
	entry := workspace.Entry{
		Path:     path,
		Type:     workspace.TypeOf(info.Mode()),
		Modified: info.ModTime(),
		Mode:     info.Mode().Perm(),
	}
	if entry.Type == workspace.TypeFile {
		entry.Size = info.Size()
	}
	return entry
}

// reach follows path to something that exists, and returns it under its real path.
func (f FS) reach(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	lookup := f.lookup(ctx)
	at, err := lookup.Follow(path)
	if err != nil {
		return workspace.Entry{}, Explain(path, err)
	}
	entry, err := lookup(at)
	return entry, Explain(path, err)
}

func (f FS) reachFolder(ctx context.Context, path workspace.Path) (workspace.Path, error) {
	entry, err := f.reach(ctx, path)
	if err == nil && entry.Type != workspace.TypeDir {
		err = workspace.NotFolder(path)
	}
	return entry.Path, err
}

// Itself returns what is at path under its real path. It stops at a link in the last place.
func (f FS) Itself(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	lookup := f.lookup(ctx)
	at, err := lookup.FollowParent(path)
	if err != nil {
		return workspace.Entry{}, Explain(path, err)
	}
	entry, err := lookup(at)
	return entry, Explain(path, err)
}

// OpenFolder does not block, even if the folder has just become a pipe.
func OpenFolder(root *os.Root, name string) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// Stat implements [workspace.Names].
func (f FS) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	entry, err := f.Itself(ctx, path)
	entry.Path = path
	return entry, err
}

// List implements [workspace.Names].
func (f FS) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	at, err := f.reachFolder(ctx, dir)
	if err != nil {
		return err
	}
	return f.listAt(ctx, dir, at, visit)
}

// listAt names the entries of the folder at a real path as if that were dir.
func (f FS) listAt(ctx context.Context, dir, at workspace.Path, visit func(workspace.Entry) error) error {
	folder, err := OpenFolder(f.Root, at.Rel())
	if err != nil {
		return Explain(dir, err)
	}
	defer folder.Close()
	var stopped error
	err = EachChild(folder, func(info fs.FileInfo) error {
		entry := EntryOf(dir.Child(info.Name()), info)
		if entry.Type == workspace.TypeSymlink {
			entry.Target, _ = f.Root.Readlink(at.Child(info.Name()).Rel()) // A listing may leave it out.
		}
		stopped = ctx.Err()
		if stopped == nil {
			stopped = visit(entry)
		}
		return stopped
	})
	if stopped != nil {
		return stopped
	}
	return Explain(dir, err)
}

// EachChild visits a folder's entries, in bounded memory.
func EachChild(folder *os.File, visit func(fs.FileInfo) error) error {
	for {
		infos, readErr := folder.Readdir(listedAtOnce)
		for _, info := range infos {
			if err := visit(info); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// Walk implements [workspace.Bulk].
func (f FS) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	at, err := f.reachFolder(ctx, req.Dir)
	if err != nil {
		return err
	}
	return workspace.WalkByListing(ctx, below{f, req.Dir, at}, req, visit)
}

// below lists the folders of one walk. That follows no link, so only its top must be looked up name by name.
type below struct {
	FS
	top, at workspace.Path
}

func (b below) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return b.listAt(ctx, dir, b.at+dir[len(b.top):], visit)
}

// Explain words a system error for the user, in terms of the workspace: the
// machine's own paths stay out of it.
func Explain(path workspace.Path, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case !ok || errs.CodeOf(err) != errs.CodeInternal:
		return err
	case errno == syscall.ENOENT:
		return workspace.FileNotFound(path)
	case errors.Is(errno, fs.ErrPermission):
		return workspace.Denied(path)
	case errno == syscall.ENOTDIR, errno == syscall.EISDIR, errno == syscall.ELOOP,
		errno == syscall.ENAMETOOLONG, errno == syscall.EILSEQ:
		return errs.Invalid("%s: %w", path, errno)
	}
	return fmt.Errorf("%s: %w", path, errno)
}
