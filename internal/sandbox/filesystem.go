package sandbox

import (
	"context"
	"io"
	"strings"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Filesystem is all that the sandbox's user can reach, in the workspace or not. It
// follows links anywhere, so it is only for callers who could as well run a command.
type Filesystem interface {
	// Stat also describes what is missing.
	Stat(ctx context.Context, at process.Place) (process.Entry, error)
	// List returns each folder before what it holds, down to a depth.
	List(ctx context.Context, at process.Place, depth int) ([]process.Entry, error)
	// Read streams a regular file from an offset to its end.
	Read(ctx context.Context, at process.Place, offset int64) (io.ReadCloser, error)
	// Write, MakeDir and Move make missing parents. Write works in place.
	Write(ctx context.Context, at process.Place, content io.Reader) (process.Entry, error)
	// SetMetadata replaces all that a file has.
	SetMetadata(ctx context.Context, at process.Place, metadata process.Metadata) error
	// MakeDir fails with a conflict if the folder exists.
	MakeDir(ctx context.Context, at process.Place) (process.Entry, error)
	Move(ctx context.Context, from process.Place, to string) (process.Entry, error)
	// Remove takes a folder with all that it holds, and returns what was there.
	Remove(ctx context.Context, at process.Place) (process.Entry, error)

	Watch(ctx context.Context, at process.Place, how process.Watching) (process.WatcherID, error)
	// Events returns those since the last call. With wait, it gives one some seconds to come.
	Events(ctx context.Context, id process.WatcherID, wait bool) ([]process.FileEvent, error)
	Unwatch(ctx context.Context, id process.WatcherID) error
}

// HomeLinker is a provider whose sandboxes do not come with [process.Home].
type HomeLinker interface {
	// LinkHome makes that path lead to the workspace. It may be repeated.
	LinkHome(ctx context.Context, id ID) error
}

// InWorkspace returns the path of a file that [Workspace] can read or write as well, and faster.
func InWorkspace(entry process.Entry) (workspace.Path, bool) {
	path, err := workspace.ParsePath(string(entry.Real))
	return path, err == nil && path != workspace.Root && (entry.Missing || entry.TargetMode.IsRegular())
}

// PathOf spells a path below [process.Home] as the workspace has it, and leaves any other.
func PathOf(path string) workspace.Path {
	if rest, found := strings.CutPrefix(path+"/", process.Home+"/"); found {
		return workspace.Path(strings.TrimSuffix(string(workspace.Root)+"/"+rest, "/"))
	}
	return workspace.Path(path)
}
