package settings

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// timedReader puts a deadline on each call but Export, which has that of the archive that it serves.
type timedReader struct{ sandbox.Reader }

// timedWorkspace is a [timedReader] that writes too. Import has its deadline from its caller.
type timedWorkspace struct {
	timedReader
	files sandbox.Workspace
}

// Workspace returns a sandbox's files, with a deadline on each call.
func (p *Provider) Workspace(id sandbox.ID) sandbox.Workspace {
	files := p.Provider.Workspace(id)
	return timedWorkspace{timedReader{files}, files}
}

// Reader returns a sandbox's files for reading. It installs nothing in a watched sandbox, which is another program's.
func (p *Provider) Reader(id sandbox.ID, watched bool) sandbox.Reader {
	if watched && p.Watcher != nil {
		return timedReader{p.Watcher.Watch(id)}
	}
	return timedReader{p.Provider.Workspace(id)}
}

func (t timedReader) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	w := Watch(ctx, CallTimeout)
	entry, err := t.Reader.Stat(w.Context, path)
	return entry, w.End(err)
}

func (t timedReader) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	w := Watch(ctx, CallTimeout)
	return w.End(t.Reader.List(w.Context, dir, func(entry workspace.Entry) error {
		defer w.ourTurn()()
		return visit(entry)
	}))
}

func (t timedReader) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	w := Watch(ctx, CallTimeout)
	return w.End(t.Reader.Walk(w.Context, req, func(entry workspace.Entry) error {
		defer w.ourTurn()()
		return visit(entry)
	}))
}

func (t timedReader) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		// Some providers must copy a whole folder before they can answer.
		w := Watch(ctx, ChangeTimeout)
		return w.End(t.Reader.Pack(w.Context, dir)(func(entry workspace.Entry, content io.Reader) error {
			defer w.ourTurn()()
			if content != nil {
				content = timedContent{io.NopCloser(struct{ io.Reader }{content}), w}
			}
			return visit(entry, content)
		}))
	}
}

func (t timedReader) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	w := Watch(ctx, CallTimeout)
	file, err := t.Reader.Open(w.Context, path)
	if err := w.End(err); err != nil {
		return nil, err
	}
	return timedFile{file}, nil
}

func (t timedWorkspace) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	w := Watch(ctx, ChangeTimeout)
	entry, err := t.files.Write(w.Context, path, timedUpload{content, w})
	return entry, w.End(err)
}

func (t timedWorkspace) Remove(ctx context.Context, path workspace.Path) error {
	w := Watch(ctx, ChangeTimeout)
	return w.End(t.files.Remove(w.Context, path))
}

func (t timedWorkspace) Import(ctx context.Context, tree workspace.Tree) error {
	return t.files.Import(ctx, tree)
}

type timedUpload struct {
	from io.Reader
	*Watchdog
}

func (u timedUpload) Read(p []byte) (int, error) {
	defer u.ourTurn()()
	return u.from.Read(p)
}

type timedFile struct{ workspace.File }

func (f timedFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	// Some providers must copy a whole range before they can answer.
	w := Watch(ctx, ChangeTimeout)
	content, err := f.File.Read(w.Context, offset, length)
	if err != nil {
		return nil, w.End(err)
	}
	w.timer.Stop()
	return timedContent{content, w}, nil
}

type timedContent struct {
	from io.ReadCloser
	*Watchdog
}

func (c timedContent) Read(p []byte) (int, error) {
	c.timer.Reset(CallTimeout)
	defer c.timer.Stop()
	n, err := c.from.Read(p)
	return n, c.explain(err)
}

// WriteTo lets a local file reach a socket by sendfile.
func (c timedContent) WriteTo(to io.Writer) (int64, error) {
	if direct, ok := c.from.(io.WriterTo); ok {
		return direct.WriteTo(to)
	}
	return io.Copy(to, struct{ io.Reader }{c})
}

func (c timedContent) Close() error { return c.End(c.from.Close()) }
