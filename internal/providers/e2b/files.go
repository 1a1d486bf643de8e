package e2b

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/workspace"
)

type pathRequest struct {
	Path workspace.Path `json:"path"`
}

// envdEntry gives a link its target's type and mode.
type envdEntry struct {
	Type          string      `json:"type"`
	Size          int64       `json:"size,string"`
	Mode          fs.FileMode `json:"mode"`
	Modified      time.Time   `json:"modifiedTime"`
	SymlinkTarget string      `json:"symlinkTarget"`
}

// statDirectly uses envd's own Stat, which starts no process, where no link can
// lead it astray: at the top of the workspace. It returns the zero entry if
// the script must be asked instead.
func (w sandboxClient) statDirectly(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	if path.Parent() != workspace.Root || !utf8.ValidString(string(path)) {
		return workspace.Entry{}, nil
	}
	var reply struct {
		Entry envdEntry `json:"entry"`
	}
	err := w.rpc(ctx, "filesystem.Filesystem/Stat", pathRequest{path}, &reply)
	e := reply.Entry
	entry := workspace.Entry{Path: path, Type: workspace.TypeOther, Size: e.Size, Modified: e.Modified, Mode: e.Mode.Perm()}
	switch code := refusalOf(err).rpcCode; {
	case code == codeNotFound && path == workspace.Root:
		// Until something is written it may not exist, and looking must not make it.
		return workspace.Entry{Path: path, Type: workspace.TypeDir, Mode: 0o755}, nil
	case code == codeNotFound:
		return workspace.Entry{}, workspace.FileNotFound(path)
	case code == codeInternal || e.SymlinkTarget != "":
		return workspace.Entry{}, nil
	case err != nil:
		return workspace.Entry{}, err
	case e.Type == "FILE_TYPE_FILE":
		entry.Type = workspace.TypeFile
	case e.Type == "FILE_TYPE_DIRECTORY":
		entry.Type = workspace.TypeDir
	default:
		return workspace.Entry{}, nil
	}
	return entry, nil
}

// Stat implements [workspace.Files].
func (w sandboxClient) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	if entry, err := w.statDirectly(ctx, path); err != nil || entry.Type != "" {
		return entry, err
	}
	return w.reading().Stat(ctx, path)
}

// List implements [workspace.Files].
func (w sandboxClient) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return unlessUnmade(dir, w.reading().List(ctx, dir, visit))
}

// Open implements [workspace.Files].
func (w sandboxClient) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	entry, err := w.statDirectly(ctx, path)
	resolved := string(path)
	if err == nil && entry.Type == "" {
		var found shellfs.Record
		found, err = w.reading().Describe(ctx, "find_file", path)
		resolved, found.Target = found.Target, ""
		entry = found.Entry
	}
	switch {
	case err != nil:
		return nil, err
	case entry.Type != workspace.TypeFile:
		return nil, workspace.NotFile(path, entry.Type)
	}
	return file{w, entry, resolved}, nil
}

// file holds nothing open: each read is one ranged download.
type file struct {
	w     sandboxClient
	entry workspace.Entry
	// resolved is the file's path with no link in it.
	resolved string
}

func (f file) Entry() workspace.Entry { return f.entry }

func (f file) Close() error { return nil }

func (w sandboxClient) filesPath(path string) string {
	return "/files?" + url.Values{"path": {path}, "username": {w.p.opts.User}}.Encode()
}

func (f file) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	nothing := io.NopCloser(strings.NewReader(""))
	if offset < 0 || length < 0 {
		return nil, errs.Invalid("offset and length may not be negative")
	} else if length = min(length, math.MaxInt64-offset); length == 0 {
		return nothing, nil
	}
	reply, err := f.w.send(ctx, envdCall{
		method: http.MethodGet, path: f.w.filesPath(f.resolved), repeatable: true,
		header: http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)}},
	})
	switch status := statusOf(err); {
	case status == http.StatusRequestedRangeNotSatisfiable:
		return nothing, nil
	case status == http.StatusNotFound || status == http.StatusBadRequest:
		// A gateway's 404 can look just like envd's, so the file is looked for again.
		_, why := f.w.Open(ctx, f.entry.Path)
		return nil, cmp.Or(why, err)
	case err != nil:
		return nil, err
	}
	if reply.status != http.StatusPartialContent {
		// The file is empty, or the server ignores ranges.
		if _, err := io.Copy(io.Discard, io.LimitReader(reply, offset)); err != nil {
			reply.Close()
			return nil, f.w.broken(ctx, err)
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(reply, length), reply}, nil
}
