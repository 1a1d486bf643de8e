package work

import (
	"context"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Write resolves the session and replaces a file, all or nothing. A write that
// races an archive is either in that archive or refused.
func (f *WorkspaceFiles) Write(
	ctx context.Context,
	key fleet.SessionKey,
	path workspace.Path,
	content io.Reader,
	actor fleet.Actor,
) (workspace.Entry, fleet.Resolution, error) {
	if path == workspace.Root {
		return workspace.Entry{}, fleet.Resolution{}, errs.Invalid("path must name a file under %s", workspace.Root)
	}
	u, err := f.uses.Begin(ctx, key, fleet.ActivityWrite, actor)
	if err != nil {
		return workspace.Entry{}, fleet.Resolution{}, err
	}
	defer u.Finish()
	u.BeginFileCall(path)
	body := &upload{from: content}
	entry, err := u.Workspace().Write(u.Context(), path, body)
	if err != nil && body.err != nil {
		return workspace.Entry{}, fleet.Resolution{}, body.err
	}
	if err != nil {
		return workspace.Entry{}, fleet.Resolution{}, u.Failure(err)
	}
	err = u.Acknowledge(func(rec lifecycle.WorkRecord) {
		rec.RecordFileStep(u, fleet.PathsPhrase("write", path))
		rec.Emit(fileWritten(u.Resolution().Sandbox, entry))
	})
	return entry, u.Resolution(), err
}

func fileWritten(in sandbox.Ref, entry workspace.Entry) fleet.Event {
	size := humanize.IBytes(uint64(max(entry.Size, 0)))
	return fleet.Event{Type: fleet.EventFileWritten, Sandbox: in, Path: entry.Path, Detail: size}
}

// upload enforces the size limit, and tells the sender's failure from the provider's.
type upload struct {
	from io.Reader
	size int64
	err  error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	u.size += int64(n)
	switch {
	case u.size > sandbox.MaxUpload:
		limit := humanize.IBytes(sandbox.MaxUpload)
		u.err = errs.Errorf(errs.CodeTooLarge, "the file is larger than the limit of %s", limit)
	case err == nil || err == io.EOF: // Only a bare EOF is the end of a stream.
		return n, err
	case errs.CodeOf(err) == errs.CodeInternal:
		u.err = errs.Invalid("the upload was cut after %d bytes, and nothing was written: %w", u.size, err)
	default:
		u.err = err
	}
	return n, u.err
}

// Remove deletes a file or a folder. It never provisions or wakes.
func (f *WorkspaceFiles) Remove(
	ctx context.Context,
	key fleet.SessionKey,
	path workspace.Path,
	actor fleet.Actor,
) error {
	if path == workspace.Root {
		return errs.Invalid("path must be under %s, which cannot itself be removed", workspace.Root)
	}
	u, err := f.uses.BeginIfRunning(ctx, key, fleet.ActivityRemove, fleet.Cause{Actor: actor})
	if err != nil {
		return err
	}
	defer u.Finish()
	u.BeginFileCall(path)
	if err := u.Workspace().Remove(u.Context(), path); err != nil {
		return u.Failure(err)
	}
	return u.Acknowledge(func(rec lifecycle.WorkRecord) {
		rec.RecordFileStep(u, fleet.PathsPhrase("remove", path))
		rec.Emit(fleet.Event{Type: fleet.EventFileRemoved, Sandbox: u.Resolution().Sandbox, Path: path})
	})
}
