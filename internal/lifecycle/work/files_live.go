package work

import (
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/workspace"
)

// liveFiles is a workspace with its errors put in the session's terms. A read that a
// move overtakes goes on in the new sandbox.
type liveFiles struct {
	owner    *WorkspaceFiles
	provider *settings.Provider
	session  fleet.Session
}

func (l liveFiles) files() workspace.View {
	return l.provider.Reader(l.session.Sandbox, l.session.Watched)
}

func (l liveFiles) explain(ctx context.Context, err error) error {
	return l.owner.uses.Explain(ctx, l.provider, l.session.Key, l.session.Sandbox, err)
}

// afterMove returns the files in the session's new sandbox, if a move explains a failure.
func (l liveFiles) afterMove(ctx context.Context, failure error) (liveFiles, bool) {
	if failure == nil || ctx.Err() != nil {
		return l, false
	}
	session, err := l.owner.db.Get(ctx, l.session.Key)
	if err != nil || !session.MovedSince(l.session.Generation) {
		return l, false
	}
	prov, err := l.owner.settings.ReadableProvider(session)
	return liveFiles{l.owner, prov, session}, err == nil
}

func (l liveFiles) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	entry, err := l.files().Stat(ctx, path)
	if next, moved := l.afterMove(ctx, err); moved {
		return next.Stat(ctx, path)
	}
	return entry, l.explain(ctx, err)
}

func (l liveFiles) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return l.stream(ctx, func(files workspace.View, visited func(error) error) error {
		return files.List(ctx, dir, func(entry workspace.Entry) error { return visited(visit(entry)) })
	})
}

func (l liveFiles) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return l.stream(ctx, func(files workspace.View, visited func(error) error) error {
		return files.Walk(ctx, req, func(entry workspace.Entry) error { return visited(visit(entry)) })
	})
}

func (l liveFiles) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return l.stream(ctx, func(files workspace.View, visited func(error) error) error {
			return files.Pack(ctx, dir)(func(entry workspace.Entry, content io.Reader) error {
				return visited(visit(entry, content))
			})
		})
	}
}

// stream runs a read that visits entries, and passes each visit's result through visited.
// That keeps the visitor's own error from being taken for the provider's.
func (l liveFiles) stream(ctx context.Context, read func(files workspace.View, visited func(error) error) error) error {
	var stopped error
	begun := false
	err := read(l.files(), func(result error) error {
		begun = true
		stopped = result
		return result
	})
	if stopped != nil {
		return stopped
	}
	if next, moved := l.afterMove(ctx, err); moved && !begun {
		return next.stream(ctx, read)
	}
	return l.explain(ctx, err)
}

func (l liveFiles) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	file, err := l.files().Open(ctx, path)
	if next, moved := l.afterMove(ctx, err); moved {
		return next.Open(ctx, path)
	}
	if err != nil {
		return nil, l.explain(ctx, err)
	}
	return liveFile{file, l, path}, nil
}

type liveFile struct {
	workspace.File
	in   liveFiles
	path workspace.Path
}

func (f liveFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	content, err := f.File.Read(ctx, offset, length)
	if err != nil {
		if content, moved := f.readAfterMove(ctx, err, offset, length); moved {
			return content, nil
		}
		return nil, f.in.explain(ctx, err)
	}
	return &liveContent{content, ctx, f, offset, length}, f.in.explain(ctx, nil)
}

// readAfterMove reads from the new sandbox, if the file is still the same there.
func (f liveFile) readAfterMove(ctx context.Context, failure error, offset, length int64) (io.ReadCloser, bool) {
	next, moved := f.in.afterMove(ctx, failure)
	if !moved {
		return nil, false
	}
	file, err := next.Open(ctx, f.path)
	if err != nil {
		return nil, false
	}
	// Not every provider keeps fractions of a second.
	if was, is := f.Entry(), file.Entry(); was.Size == is.Size && was.Modified.Unix() == is.Modified.Unix() {
		if content, err := file.Read(ctx, offset, length); err == nil {
			return ownedContent{content, file}, true
		}
	}
	_ = file.Close()
	return nil, false
}

// ownedContent closes its file too.
type ownedContent struct {
	io.ReadCloser
	file workspace.File
}

func (c ownedContent) Close() error { return errors.Join(c.ReadCloser.Close(), c.file.Close()) }

// liveContent knows how far a read has come.
type liveContent struct {
	io.ReadCloser
	ctx          context.Context
	file         liveFile
	offset, left int64
}

// resume counts what was read, and reports whether the rest can be had after a failure.
func (c *liveContent) resume(n int64, failure error) bool {
	c.offset += n
	c.left -= n
	if failure == nil || c.left <= 0 {
		return false
	}
	rest, moved := c.file.readAfterMove(c.ctx, failure, c.offset, c.left)
	if moved {
		_ = c.Close()
		c.ReadCloser = rest
	}
	return moved
}

func (c *liveContent) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if err == io.EOF && c.offset+int64(n) >= c.file.Entry().Size { // Only a bare EOF is the end of a stream.
		return n, err
	}
	if c.resume(int64(n), err) {
		return n, nil
	}
	return n, err
}

// WriteTo lets a local file reach a socket by sendfile.
func (c *liveContent) WriteTo(to io.Writer) (int64, error) {
	n, err := io.Copy(to, c.ReadCloser)
	if !c.resume(n, err) {
		return n, err
	}
	more, err := io.Copy(to, c.ReadCloser)
	return n + more, err
}
