package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// view is a checkpoint in either format. Its paths hold no link.
type view interface {
	// lookup is a [workspace.Lookup].
	lookup(ctx context.Context, path workspace.Path) (workspace.Entry, error)
	list(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error
	read(ctx context.Context, file workspace.Path, offset, length int64) (io.ReadCloser, error)
}

func (s session) Files(checkpoint fleet.Checkpoint) workspace.Files {
	if isZip(checkpoint) {
		return files{zipView{s.Archiver, checkpoint}}
	}
	return files{&packedView{session: s, checkpoint: checkpoint}}
}

// files is a checkpoint as [workspace.Files].
type files struct{ view view }

type followFunc func(workspace.Lookup, workspace.Path) (workspace.Path, error)

// find returns where a path leads, and what is there under the path that was asked for.
func (f files) find(ctx context.Context, path workspace.Path, follow followFunc) (workspace.Path, workspace.Entry, error) {
	lookup := func(path workspace.Path) (workspace.Entry, error) { return f.view.lookup(ctx, path) }
	at, err := follow(lookup, path)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return "", workspace.Entry{}, err
	}
	entry, err := lookup(at)
	if entry.Path = path; errors.Is(err, fs.ErrNotExist) {
		return "", workspace.Entry{}, workspace.FileNotFound(path)
	}
	return at, entry, err
}

func (f files) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	_, entry, err := f.find(ctx, path, workspace.Lookup.FollowParent)
	return entry, err
}

func (f files) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	at, entry, err := f.find(ctx, dir, workspace.Lookup.Follow)
	if err != nil {
		return err
	}
	if entry.Type != workspace.TypeDir {
		return workspace.NotFolder(dir)
	}
	return f.view.list(ctx, at, func(child workspace.Entry) error {
		child.Path = dir.Child(child.Path.Name())
		return cmp.Or(visit(child), ctx.Err())
	})
}

func (f files) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	at, entry, err := f.find(ctx, path, workspace.Lookup.Follow)
	if err != nil {
		return nil, err
	}
	if entry.Type != workspace.TypeFile {
		return nil, workspace.NotFile(path, entry.Type)
	}
	return file{f.view, at, entry}, nil
}

type file struct {
	view  view
	at    workspace.Path
	entry workspace.Entry
}

func (f file) Entry() workspace.Entry { return f.entry }

// Read checks the first bytes at once, while the caller can still send an error
// in place of the file.
func (f file) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, errs.Invalid("offset and length may not be negative")
	}
	content, err := f.view.read(ctx, f.at, offset, length)
	if err != nil {
		return nil, err
	}
	if _, err := content.Read(nil); err != nil && err != io.EOF {
		_ = content.Close()
		return nil, err
	}
	return content, nil
}

func (file) Close() error { return nil }
