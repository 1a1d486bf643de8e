package app

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Filesystem is all that a sandbox's user can reach. Only a caller who may run commands there gets one.
type Filesystem struct{ session Session }

// look asks the sandbox's filesystem one question, and returns the answer.
func look[T any](ctx context.Context, f Filesystem, ask func(sandbox.Filesystem) (T, error)) (answer T, err error) {
	err = f.session.engine().GuestFiles.Look(ctx, f.session.key, func(fs sandbox.Filesystem) (err error) {
		answer, err = ask(fs)
		return err
	})
	return answer, err
}

// Stat describes a path, and fails if it is missing.
func (f Filesystem) Stat(ctx context.Context, at process.Place) (process.Entry, error) {
	entry, err := f.session.engine().GuestFiles.Stat(ctx, f.session.key, at)
	if err == nil && entry.Missing {
		err = errs.Errorf(errs.CodeFileNotFound, "path '%s' does not exist", at.Path)
	}
	return entry, err
}

// List returns each folder before what it holds, down to a depth.
func (f Filesystem) List(ctx context.Context, at process.Place, depth int) ([]process.Entry, error) {
	return look(ctx, f, func(fs sandbox.Filesystem) ([]process.Entry, error) { return fs.List(ctx, at, depth) })
}

// Open opens a file, and audits that as a download. Outside the workspace, as in /proc, a file's size may
// be untrue, so exact is false there.
func (f Filesystem) Open(ctx context.Context, at process.Place) (file workspace.File, exact bool, err error) {
	entry, err := f.Stat(ctx, at)
	if err != nil {
		return nil, false, err
	}
	if !entry.TargetMode.IsRegular() {
		return nil, false, errs.Invalid("path '%s' is not a regular file", at.Path)
	}
	if path, inside := sandbox.InWorkspace(entry); inside {
		files, err := f.session.Files(ctx, "")
		if err == nil {
			file, err = files.Open(ctx, path, auth.FileDownloaded)
		}
		return file, true, err
	}
	at.Path = string(entry.Real)
	if at.Path != entry.Path {
		entry, err = f.Stat(ctx, at) // The size must be that of the link's target.
	}
	if err == nil {
		err = f.session.admit(ctx, auth.Look{Action: auth.FileDownloaded, Path: workspace.Path(at.Path)})
	}
	return guestFile{in: f, at: at, entry: entry}, false, err
}

// guestFile is a [workspace.File] outside the workspace.
type guestFile struct {
	in    Filesystem
	at    process.Place
	entry process.Entry
}

func (g guestFile) Entry() workspace.Entry {
	return workspace.Entry{
		Path:     workspace.Path(g.at.Path),
		Type:     workspace.TypeFile,
		Size:     max(g.entry.Size, 0),
		Modified: g.entry.Modified,
	}
}

func (g guestFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	content, err := look(ctx, g.in, func(fs sandbox.Filesystem) (io.ReadCloser, error) {
		return fs.Read(ctx, g.at, offset)
	})
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(content, length), content}, nil
}

func (guestFile) Close() error { return nil }

// Write replaces a file, and makes its parents. For a long upload, pass a context from [Caller.Watch].
func (f Filesystem) Write(ctx context.Context, at process.Place, content io.Reader) error {
	err := f.session.engine().GuestFiles.Write(ctx, f.session.key, at, content, f.session.caller.Actor())
	return revokedOr(ctx, err)
}

// WriteAll is [Filesystem.Write] for many small files, and far quicker.
func (f Filesystem) WriteAll(ctx context.Context, files []process.NewFile) error {
	err := f.session.engine().GuestFiles.WriteAll(ctx, f.session.key, files, f.session.caller.Actor())
	return revokedOr(ctx, err)
}

// SetMetadata replaces all that a file has.
func (f Filesystem) SetMetadata(ctx context.Context, at process.Place, metadata process.Metadata) error {
	return f.session.engine().GuestFiles.Look(ctx, f.session.key, func(fs sandbox.Filesystem) error {
		return fs.SetMetadata(ctx, at, metadata)
	})
}

// MakeDir makes a folder, and fails with a conflict if it exists.
func (f Filesystem) MakeDir(ctx context.Context, at process.Place) (process.Entry, error) {
	return f.session.engine().GuestFiles.MakeDir(ctx, f.session.key, at, f.session.caller.Actor())
}

// Move renames a file or a folder, over what is there.
func (f Filesystem) Move(ctx context.Context, from process.Place, to string) (process.Entry, error) {
	return f.session.engine().GuestFiles.Move(ctx, f.session.key, from, to, f.session.caller.Actor())
}

// Remove deletes a path. A missing one is no error.
func (f Filesystem) Remove(ctx context.Context, at process.Place) error {
	return f.session.engine().GuestFiles.Remove(ctx, f.session.key, at, f.session.caller.Actor())
}

// Watch starts to collect the changes in a folder.
func (f Filesystem) Watch(ctx context.Context, at process.Place, how process.Watching) (process.WatcherID, error) {
	return look(ctx, f, func(fs sandbox.Filesystem) (process.WatcherID, error) { return fs.Watch(ctx, at, how) })
}

// Events returns a watcher's events since the last call. With wait, it waits some seconds for the first.
func (f Filesystem) Events(ctx context.Context, id process.WatcherID, wait bool) ([]process.FileEvent, error) {
	return look(ctx, f, func(fs sandbox.Filesystem) ([]process.FileEvent, error) { return fs.Events(ctx, id, wait) })
}

// Unwatch removes a watcher.
func (f Filesystem) Unwatch(ctx context.Context, id process.WatcherID) error {
	return f.session.engine().GuestFiles.Look(ctx, f.session.key, func(fs sandbox.Filesystem) error {
		return fs.Unwatch(ctx, id)
	})
}
