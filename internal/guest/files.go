package guest

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxQuickWrite is the largest file that goes through the guest. It is held in
// memory, so that it can still go another way.
const MaxQuickWrite = 256 << 10

// quickFor bounds a call that has a slower way to fall back on.
const quickFor = 5 * time.Second

// Stat describes a plain path. Without ok, the caller must use its own way.
func (c Client) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, ok bool, err error) {
	file, ok := c.file(ctx, call{method: http.MethodGet}, path)
	if ok && file.Missing {
		return entry, true, workspace.FileNotFound(path)
	}
	return entryOf(path, file), ok, nil
}

// Write replaces a small file at a plain path. Without ok, the caller must use its own way.
func (c Client) Write(ctx context.Context, path workspace.Path, content []byte) (entry workspace.Entry, ok bool) {
	file, ok := c.file(ctx, call{method: http.MethodPut, body: content}, path)
	return entryOf(path, file), ok
}

func (c Client) file(ctx context.Context, call call, path workspace.Path) (process.File, bool) {
	ctx, cancel := context.WithTimeout(ctx, quickFor)
	defer cancel()
	call.path = "/file?" + url.Values{"path": {string(path)}}.Encode()
	file, err := ask[process.File](ctx, c, call)
	return file, err == nil
}

// Warm starts the guest in the background, for the calls that follow.
func (c Client) Warm() {
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		_, _ = c.pool.link(ctx, c.id, true) // Without it, they take the slower way.
	}()
}

func entryOf(path workspace.Path, file process.File) workspace.Entry {
	entry := workspace.Entry{Path: path, Type: workspace.TypeDir, Modified: file.Modified, Mode: fs.FileMode(file.Mode).Perm()}
	if !file.Dir {
		entry.Type, entry.Size = workspace.TypeFile, max(file.Size, 0)
	}
	return entry
}

// WriteQuickly sends a small file through a guest that is connected, and warms one
// that is not. If it cannot, it returns the whole content again, for the provider's own way.
func (p *Pool) WriteQuickly(ctx context.Context, id sandbox.ID, path workspace.Path, content io.Reader) (_ workspace.Entry, rest io.Reader, _ error) {
	if !p.Connected(id) {
		if p != nil && p.Ready() {
			p.Client(id).Warm()
		}
		return workspace.Entry{}, content, nil
	}
	start, err := io.ReadAll(io.LimitReader(content, MaxQuickWrite+1))
	if err != nil {
		return workspace.Entry{}, nil, err
	}
	if len(start) <= MaxQuickWrite {
		if entry, ok := p.Client(id).Write(ctx, path, start); ok {
			return entry, nil, nil
		}
	}
	return workspace.Entry{}, io.MultiReader(bytes.NewReader(start), content), nil
}
