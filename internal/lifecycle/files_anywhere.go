package lifecycle

import (
	"context"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Filesystems reaches all that a sandbox's user can, through its guest. The sandbox must be running.
type Filesystems struct {
	*core
	files     *Files
	processes *Processes
	uses      *uses
}

// Look is for calls that change no file.
func (f *Filesystems) Look(ctx context.Context, key fleet.SessionKey, look func(sandbox.Filesystem) error) error {
	return f.processes.withHost(ctx, key, func(_ sandbox.Ref, host sandbox.Host) error { return look(host.Filesystem()) })
}

// Stat also describes what is missing.
func (f *Filesystems) Stat(ctx context.Context, key fleet.SessionKey, at process.Place) (entry process.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	err = f.Look(ctx, key, func(fs sandbox.Filesystem) (err error) {
		entry, err = fs.Stat(ctx, at)
		return err
	})
	return entry, err
}

// Write is all or nothing in the workspace. Elsewhere it writes in place.
func (f *Filesystems) Write(ctx context.Context, key fleet.SessionKey, at process.Place, content io.Reader, actor fleet.Actor) error {
	there, err := f.Stat(ctx, key, at)
	if err != nil {
		return err
	}
	if path, inside := sandbox.InWorkspace(there); inside {
		_, _, err := f.files.Write(ctx, key, path, content, actor)
		return err
	}
	body := &upload{from: content}
	_, err = f.change(ctx, key, actor, func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Write(ctx, at, body)
		if err != nil && body.err != nil {
			err = body.err
		}
		return entry, fleet.Event{Type: fleet.EventFileWritten, Path: sandbox.PathOf(at.Path), Detail: humanize.IBytes(uint64(body.size))}, err //nolint:gosec // It is not negative.
	})
	return err
}

// MakeDir makes a folder and its parents.
func (f *Filesystems) MakeDir(ctx context.Context, key fleet.SessionKey, at process.Place, actor fleet.Actor) (process.Entry, error) {
	return f.change(ctx, key, actor, func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.MakeDir(ctx, at)
		return entry, fleet.Event{Type: fleet.EventFileWritten, Path: sandbox.PathOf(at.Path), Detail: "a new folder"}, err
	})
}

// Move renames a file or a folder, over what is there.
func (f *Filesystems) Move(ctx context.Context, key fleet.SessionKey, from process.Place, to string, actor fleet.Actor) (process.Entry, error) {
	return f.change(ctx, key, actor, func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Move(ctx, from, to)
		return entry, fleet.Event{Type: fleet.EventFileMoved, Path: sandbox.PathOf(from.Path), Detail: "to " + string(sandbox.PathOf(to))}, err
	})
}

// Remove succeeds for what is missing.
func (f *Filesystems) Remove(ctx context.Context, key fleet.SessionKey, at process.Place, actor fleet.Actor) error {
	_, err := f.change(ctx, key, actor, func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Remove(ctx, at)
		if entry.Missing {
			return entry, fleet.Event{}, err
		}
		return entry, fleet.Event{Type: fleet.EventFileRemoved, Path: sandbox.PathOf(at.Path)}, err
	})
	return err
}

type fileChange func(context.Context, sandbox.Filesystem) (process.Entry, fleet.Event, error)

// change is acknowledged as any write is: only if the workspace was not taken meanwhile.
func (f *Filesystems) change(ctx context.Context, key fleet.SessionKey, actor fleet.Actor, do fileChange) (process.Entry, error) {
	u, err := f.uses.start(ctx, key, fleet.ActivityWrite, actor, f.currentSandbox)
	if err != nil {
		return process.Entry{}, err
	}
	defer u.finish()
	host, err := f.hostOf(u.res.Sandbox)
	if err != nil {
		return process.Entry{}, err
	}
	bounded, cancel := context.WithTimeout(u.ctx, transferTimeout)
	defer cancel()
	entry, event, err := do(bounded, host.Filesystem())
	if err != nil {
		return process.Entry{}, u.failure(err)
	}
	return entry, u.acknowledge(func(c *change) {
		if event.Sandbox = u.res.Sandbox; event.Type != "" {
			c.emit(event)
		}
	})
}
