package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Files is a [sandbox.Workspace] as its guest serves it. Each method is one call, which starts
// the guest if none runs.
type Files struct{ client Client }

// Files does no I/O.
func (p *Pool) Files(id sandbox.ID) Files { return Files{Client{p, id}} }

// fileCall takes further parameters as pairs of name and value.
func fileCall(method, route string, path workspace.Path, pairs ...string) call {
	query := url.Values{"path": {string(path)}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return call{method: method, path: "/workspace/" + route + "?" + query.Encode(), start: true}
}

func aboutPath(path workspace.Path, err error) error {
	switch {
	case errors.Is(err, errMissing):
		return workspace.FileNotFound(path)
	case errors.Is(err, workspace.ErrDenied):
		return workspace.Denied(path)
	case errors.Is(err, errExists):
		return workspace.Replaced(path)
	case errors.Is(err, process.ErrUnknown):
		return errOtherRelease
	}
	return err
}

var errOtherRelease = errs.Errorf(errs.CodeUnsupported, "the guest program is not of this server's release").
	WithRemedy("Replace " + agent.Role + "-linux-* beside the server with those of its own package.")

// Stat implements [workspace.Names].
func (f Files) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	found, err := ask[agent.FileInfo](ctx, f.client, fileCall(http.MethodGet, "entry", path))
	return found.Entry(path), aboutPath(path, err)
}

// Write replaces a file in one step.
func (f Files) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	written, err := upload[agent.FileInfo](ctx, f.client, fileCall(http.MethodPut, "file", path), content)
	return written.Entry(path), aboutPath(path, err)
}

// Remove deletes a file, a link, or a folder with all that it holds.
func (f Files) Remove(ctx context.Context, path workspace.Path) error {
	request := fileCall(http.MethodDelete, "entry", path)
	request.stream = http.NoBody // So that it is never repeated.
	return aboutPath(path, f.client.send(ctx, request))
}

// Import writes a tree over what is there.
func (f Files) Import(ctx context.Context, tree workspace.Tree) error {
	return syncer(f).Apply(ctx, nil, tree)
}

// List implements [workspace.Names].
func (f Files) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return f.tree(ctx, fileCall(http.MethodGet, "folder", dir), dir)(func(entry workspace.Entry, _ io.Reader) error {
		if entry.Path.Parent() != dir {
			return misplaced(entry.Path)
		}
		return visit(entry)
	})
}

// Walk implements [workspace.Bulk].
func (f Files) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	request := fileCall(http.MethodGet, "walk", req.Dir, "after", string(req.After), "limit", strconv.Itoa(req.Limit))
	return f.tree(ctx, request, req.Dir)(func(entry workspace.Entry, _ io.Reader) error { return visit(entry) })
}

// Pack implements [workspace.Bulk].
func (f Files) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	request := fileCall(http.MethodGet, "pack", dir)
	request.lane = bulk
	return f.tree(ctx, request, dir)
}

// Export implements [sandbox.Reader].
func (f Files) Export(ctx context.Context) workspace.Tree {
	request := fileCall(http.MethodGet, "export", workspace.Root)
	request.lane = bulk
	return func(visit func(workspace.Entry, io.Reader) error) error {
		skipped := workspace.PathSet{}
		return f.tree(ctx, request, workspace.Root)(func(entry workspace.Entry, content io.Reader) error {
			if skipped.Covers(entry.Path) {
				return nil
			}
			err := visit(entry, content)
			if entry.Type == workspace.TypeDir && errors.Is(err, fs.SkipDir) {
				skipped[entry.Path] = true
				return nil
			}
			return err
		})
	}
}

// tree checks that each entry of an answer lies under dir.
func (f Files) tree(ctx context.Context, request call, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		body, err := f.client.do(ctx, request)
		if err != nil {
			return aboutPath(dir, err)
		}
		defer body.Close()
		return dirsync.Receive(body, body.explain)(func(entry workspace.Entry, content io.Reader) error {
			if !entry.Path.IsBelow(dir) {
				return misplaced(entry.Path)
			}
			return visit(entry, content)
		})
	}
}

func misplaced(path workspace.Path) error {
	return fmt.Errorf("the sandbox's guest listed the impossible path %.100q", path)
}

// Open gets a small file's content with its description, so reading that takes no further call.
func (f Files) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	body, err := f.client.do(ctx, fileCall(http.MethodGet, "file", path))
	if err != nil {
		return nil, aboutPath(path, err)
	}
	defer body.Close()
	answer, err := io.ReadAll(io.LimitReader(body, maxAnswer))
	if err != nil {
		return nil, err
	}
	description, content, _ := bytes.Cut(answer, []byte("\n"))
	opened := &file{client: f.client, path: path, content: content}
	if err := json.Unmarshal(description, &opened.info); err != nil {
		return nil, body.explain(err)
	}
	return opened, nil
}

// file is a [workspace.File]. It holds nothing open between reads.
type file struct {
	client Client
	path   workspace.Path
	info   agent.FileInfo
	// content is all of a small file.
	content []byte
}

func (f *file) Entry() workspace.Entry { return f.info.Entry(f.path) }

// Inode tells the file from one that replaces it.
func (f *file) Inode() uint64 { return f.info.Inode }

func (*file) Close() error { return nil }

func (f *file) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, errs.Invalid("a range may not have a negative offset or length")
	}
	if f.info.Whole {
		rest := f.content[min(offset, int64(len(f.content))):]
		return io.NopCloser(bytes.NewReader(rest[:min(length, int64(len(rest)))])), nil
	}
	request := fileCall(http.MethodGet, "range", f.path,
		"inode", strconv.FormatUint(f.info.Inode, 10),
		"offset", strconv.FormatInt(offset, 10),
		"length", strconv.FormatInt(length, 10))
	if length > 4*agent.SmallFile {
		request.lane = bulk
	}
	body, err := f.client.do(ctx, request)
	if err != nil {
		return nil, aboutPath(f.path, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(body, length), body}, nil
}
