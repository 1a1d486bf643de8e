package work

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// GuestFiles reaches all that a sandbox's user can, through its guest. The sandbox must be running.
type GuestFiles struct {
	settings *settings.Current

	files    *WorkspaceFiles
	commands *Commands
	uses     *lifecycle.Uses
}

// NewGuestFiles returns the GuestFiles of an engine.
func NewGuestFiles(core *lifecycle.Core, files *WorkspaceFiles, commands *Commands) *GuestFiles {
	return &GuestFiles{
		settings: core.Settings,
		uses:     core.Uses,
		files:    files,
		commands: commands,
	}
}

// Look calls look with the sandbox's filesystem. It is for calls that change no file.
func (f *GuestFiles) Look(ctx context.Context, key fleet.SessionKey, look func(sandbox.Filesystem) error) error {
	return f.commands.withHost(ctx, key, func(_ sandbox.Ref, host sandbox.Host) error {
		return look(host.Filesystem())
	})
}

// Stat describes a path. A path that does not exist gives an entry with Missing set.
func (f *GuestFiles) Stat(
	ctx context.Context,
	key fleet.SessionKey,
	at process.Place,
) (entry process.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	err = f.Look(ctx, key, func(fs sandbox.Filesystem) (err error) {
		entry, err = fs.Stat(ctx, at)
		return err
	})
	return entry, err
}

// Write replaces a file. In the workspace that is all or nothing, and elsewhere it writes in place.
func (f *GuestFiles) Write(
	ctx context.Context,
	key fleet.SessionKey,
	at process.Place,
	content io.Reader,
	actor fleet.Actor,
) error {
	there, err := f.Stat(ctx, key, at)
	if err != nil {
		return err
	}
	if path, inside := sandbox.InWorkspace(there); inside {
		_, _, err := f.files.Write(ctx, key, path, content, actor)
		return err
	}
	body := &upload{from: content}
	write := func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Write(ctx, at, body)
		if err != nil && body.err != nil {
			err = body.err
		}
		size := humanize.IBytes(uint64(body.size)) //nolint:gosec // It is not negative.
		return entry, fleet.Event{Type: fleet.EventFileWritten, Path: sandbox.PathOf(at.Path), Detail: size}, err
	}
	_, err = f.change(ctx, key, actor, phraseOf("write", at), write)
	return err
}

// WriteAll writes small files in order. If all lie in the workspace, that takes one
// transfer and one commit.
func (f *GuestFiles) WriteAll(
	ctx context.Context,
	key fleet.SessionKey,
	files []process.NewFile,
	actor fleet.Actor,
) error {
	if len(files) > 1 {
		entries, inside, err := f.destinations(ctx, key, files)
		if err != nil {
			return err
		}
		if inside {
			return f.writeTogether(ctx, key, files, entries, actor)
		}
	}
	for _, file := range files {
		if err := f.Write(ctx, key, file.At, bytes.NewReader(file.Content), actor); err != nil {
			return err
		}
	}
	return nil
}

// statsAtOnce is how many Stat calls are sent to a guest together, so that their round trips overlap.
const statsAtOnce = 32

// destinations describes the files as they are to be, and reports whether all lie in the workspace.
func (f *GuestFiles) destinations(
	ctx context.Context, key fleet.SessionKey, files []process.NewFile,
) (entries []workspace.Entry, inside bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	found := make([]process.Entry, len(files))
	err := f.Look(ctx, key, func(fs sandbox.Filesystem) error {
		var stats errgroup.Group
		stats.SetLimit(statsAtOnce)
		for i, file := range files {
			stats.Go(func() (err error) {
				found[i], err = fs.Stat(ctx, file.At)
				return err
			})
		}
		return stats.Wait()
	})
	if err != nil {
		return nil, false, err
	}
	for i, there := range found {
		path, inside := sandbox.InWorkspace(there)
		if !inside {
			return nil, false, nil
		}
		entry := workspace.Entry{
			Path:     path,
			Type:     workspace.TypeFile,
			Size:     int64(len(files[i].Content)),
			Mode:     0o644,
			Modified: time.Now(),
		}
		if !there.Missing {
			entry.Mode = there.TargetMode.Perm()
		}
		entries = append(entries, entry)
	}
	return entries, true, nil
}

func (f *GuestFiles) writeTogether(
	ctx context.Context, key fleet.SessionKey, files []process.NewFile, entries []workspace.Entry, actor fleet.Actor,
) error {
	u, err := f.uses.BeginIfRunning(ctx, key, fleet.ActivityWrite, fleet.Cause{Actor: actor})
	if err != nil {
		return err
	}
	defer u.Finish()
	tree := func(visit func(workspace.Entry, io.Reader) error) error {
		for i, entry := range entries {
			if err := visit(entry, bytes.NewReader(files[i].Content)); err != nil {
				return err
			}
		}
		return nil
	}
	u.BeginFileCall("")
	bounded, cancel := context.WithTimeout(u.Context(), settings.ChangeTimeout)
	defer cancel()
	if err := u.Provider().Patch(bounded, u.Resolution().Sandbox.ID, nil, tree, 0); err != nil {
		return u.Failure(err)
	}
	return u.Acknowledge(func(rec lifecycle.WorkRecord) {
		paths := make([]workspace.Path, len(entries))
		for i, entry := range entries {
			paths[i] = entry.Path
			rec.Emit(fileWritten(u.Resolution().Sandbox, entry))
		}
		rec.RecordFileStep(u, fleet.PathsPhrase("write", paths...))
	})
}

// MakeDir makes a folder and its parents.
func (f *GuestFiles) MakeDir(
	ctx context.Context,
	key fleet.SessionKey,
	at process.Place,
	actor fleet.Actor,
) (process.Entry, error) {
	makeDir := func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.MakeDir(ctx, at)
		event := fleet.Event{Type: fleet.EventFileWritten, Path: sandbox.PathOf(at.Path), Detail: "a new folder"}
		return entry, event, err
	}
	return f.change(ctx, key, actor, phraseOf("make the folder", at), makeDir)
}

// Move renames a file or a folder, over what is there.
func (f *GuestFiles) Move(
	ctx context.Context,
	key fleet.SessionKey,
	from process.Place,
	to string,
	actor fleet.Actor,
) (process.Entry, error) {
	move := func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Move(ctx, from, to)
		event := fleet.Event{
			Type:   fleet.EventFileMoved,
			Path:   sandbox.PathOf(from.Path),
			Detail: "to " + string(sandbox.PathOf(to)),
		}
		return entry, event, err
	}
	return f.change(ctx, key, actor, phraseOf("move", from)+" to "+fleet.ShortPath(sandbox.PathOf(to)), move)
}

// Remove deletes a file or a folder. It succeeds if the path does not exist.
func (f *GuestFiles) Remove(ctx context.Context, key fleet.SessionKey, at process.Place, actor fleet.Actor) error {
	remove := func(ctx context.Context, fs sandbox.Filesystem) (process.Entry, fleet.Event, error) {
		entry, err := fs.Remove(ctx, at)
		if entry.Missing {
			return entry, fleet.Event{}, err
		}
		return entry, fleet.Event{Type: fleet.EventFileRemoved, Path: sandbox.PathOf(at.Path)}, err
	}
	_, err := f.change(ctx, key, actor, phraseOf("remove", at), remove)
	return err
}

func phraseOf(verb string, at process.Place) string {
	return fleet.PathsPhrase(verb, sandbox.PathOf(at.Path))
}

// fileChange changes a file, and returns the event to record. A zero event records nothing.
type fileChange func(context.Context, sandbox.Filesystem) (process.Entry, fleet.Event, error)

// change runs do, and acknowledges it like any write: only if the workspace was not taken away meanwhile.
func (f *GuestFiles) change(
	ctx context.Context,
	key fleet.SessionKey,
	actor fleet.Actor,
	text string,
	do fileChange,
) (process.Entry, error) {
	u, err := f.uses.BeginIfRunning(ctx, key, fleet.ActivityWrite, fleet.Cause{Actor: actor})
	if err != nil {
		return process.Entry{}, err
	}
	defer u.Finish()
	host, err := f.settings.Host(u.Resolution().Sandbox)
	if err != nil {
		return process.Entry{}, err
	}
	u.BeginFileCall("")
	bounded, cancel := context.WithTimeout(u.Context(), settings.TransferTimeout)
	defer cancel()
	entry, event, err := do(bounded, host.Filesystem())
	if err != nil {
		return process.Entry{}, u.Failure(err)
	}
	return entry, u.Acknowledge(func(rec lifecycle.WorkRecord) {
		rec.RecordFileStep(u, text)
		event.Sandbox = u.Resolution().Sandbox
		if event.Type != "" {
			rec.Emit(event)
		}
	})
}
