package e2bapi

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

const filesystemService = "/filesystem.Filesystem/"

func (a *api) filesystemRoutes() {
	unary(a, filesystemService+"Stat", stat)
	unary(a, filesystemService+"ListDir", listDir)
	unary(a, filesystemService+"MakeDir", makeDir)
	unary(a, filesystemService+"Move", move)
	unary(a, filesystemService+"Remove", remove)
	streaming(a, filesystemService+"WatchDir", watchedJSON{Keepalive: &empty{}}, watchDir)
	unary(a, filesystemService+"CreateWatcher", createWatcher)
	unary(a, filesystemService+"GetWatcherEvents", watcherEvents)
	unary(a, filesystemService+"RemoveWatcher", removeWatcher)
}

type pathJSON struct {
	Path string `json:"path"`
}

// place takes an empty path for the user's home.
func (c call) place(raw string) (process.Place, error) { return placeOf(cmp.Or(raw, "~"), c.user()) }

// entryJSON gives a link the type and mode of what it leads to, as envd does.
type entryJSON struct {
	Name        string           `json:"name"`
	Type        string           `json:"type,omitempty"`
	Path        string           `json:"path"`
	Size        int64            `json:"size,string"`
	Mode        uint32           `json:"mode"`
	Permissions string           `json:"permissions"`
	Owner       string           `json:"owner"`
	Group       string           `json:"group"`
	Modified    time.Time        `json:"modifiedTime"`
	Target      string           `json:"symlinkTarget,omitempty"`
	Metadata    process.Metadata `json:"metadata,omitempty"`
}

func showEntry(e process.Entry) entryJSON {
	shown := entryJSON{
		Name: path.Base(e.Path), Path: e.Path, Size: e.Size, Mode: uint32(e.TargetMode.Perm()), Permissions: e.Mode.String(),
		Owner: e.Owner, Group: e.Group, Modified: e.Modified, Metadata: e.Metadata,
	}
	if e.TargetMode.IsDir() {
		shown.Type = "FILE_TYPE_DIRECTORY"
	} else if e.TargetMode.IsRegular() {
		shown.Type = "FILE_TYPE_FILE"
	}
	if e.Path == process.Home { // To its programs it is a folder.
		shown.Permissions = e.TargetMode.String()
	} else if e.Mode&fs.ModeSymlink != 0 {
		shown.Target = cmp.Or(string(e.Real), e.Path)
		if rest, inside := strings.CutPrefix(shown.Target+"/", string(workspace.Root)+"/"); inside && strings.HasPrefix(e.Path, process.Home+"/") {
			shown.Target = path.Join(process.Home, rest)
		}
	}
	return shown
}

type oneEntryJSON struct {
	Entry entryJSON `json:"entry"`
}

func oneEntry(entry process.Entry, err error) (oneEntryJSON, error) {
	return oneEntryJSON{showEntry(entry)}, err
}

func stat(ctx context.Context, c call, in *pathJSON) (oneEntryJSON, error) {
	at, err := c.place(in.Path)
	if err != nil {
		return oneEntryJSON{}, err
	}
	return oneEntry(c.Files.Stat(ctx, at))
}

type entriesJSON struct {
	Entries []entryJSON `json:"entries,omitempty"`
}

func listDir(ctx context.Context, c call, in *struct {
	pathJSON
	Depth uint32 `json:"depth"`
}) (out entriesJSON, err error) {
	at, err := c.place(in.Path)
	if err != nil {
		return out, err
	}
	entries, err := c.Files.List(ctx, at, int(max(in.Depth, 1)))
	for _, entry := range entries {
		out.Entries = append(out.Entries, showEntry(entry))
	}
	return out, err
}

func makeDir(ctx context.Context, c call, in *pathJSON) (oneEntryJSON, error) {
	at, err := c.place(in.Path)
	if err != nil {
		return oneEntryJSON{}, err
	}
	entry, err := c.Files.MakeDir(ctx, at)
	if errs.CodeOf(err) == errs.CodeConflict {
		err = rpcError(connect.CodeAlreadyExists, err.Error())
	}
	return oneEntry(entry, err)
}

func move(ctx context.Context, c call, in *struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}) (oneEntryJSON, error) {
	from, fromErr := placeOf(in.Source, c.user())
	to, toErr := placeOf(in.Destination, c.user())
	if err := cmp.Or(fromErr, toErr); err != nil {
		return oneEntryJSON{}, err
	}
	return oneEntry(c.Files.Move(ctx, from, to.Path))
}

func remove(ctx context.Context, c call, in *pathJSON) (empty, error) {
	at, err := placeOf(in.Path, c.user())
	if err != nil {
		return empty{}, err
	}
	return empty{}, c.Files.Remove(ctx, at)
}
