package docker

import (
	"context"
	"errors"
	"hash/maphash"
	"io"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// A change goes through the guest, and through nothing else.

func (w sandboxClient) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	return w.p.guests.Files(w.id).Write(ctx, path, content)
}

func (w sandboxClient) Remove(ctx context.Context, path workspace.Path) error {
	return w.p.guests.Files(w.id).Remove(ctx, path)
}

func (w sandboxClient) Import(ctx context.Context, tree workspace.Tree) error {
	return w.p.guests.Files(w.id).Import(ctx, tree)
}

// read goes through the guest. Only what that cannot have is read from outside: the files
// of a sandbox that is paused, broken or another program's, and those that its user may not read.
func (w sandboxClient) read(ctx context.Context, from func(sandbox.Reader) error) error {
	if !w.hasGuest(ctx) {
		return from(outsider{box: w, inPlace: !isOurs(w.id)})
	}
	err := from(w.p.guests.Files(w.id))
	if isBeyondGuest(err) {
		return from(outsider{box: w})
	}
	return err
}

func (w sandboxClient) hasGuest(ctx context.Context) bool {
	guests := w.p.guests
	if guests.Connected(w.id) {
		return true
	}
	if !isOurs(w.id) || !guests.Ready() {
		return false
	}
	_, err := w.running(ctx)
	return err == nil && guests.Client(w.id).Connect(ctx) == nil
}

func isBeyondGuest(err error) bool {
	return errors.Is(err, sandbox.ErrPaused) || errors.Is(err, errDead) || errors.Is(err, workspace.ErrDenied)
}

func (w sandboxClient) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, err error) {
	err = w.read(ctx, func(files sandbox.Reader) (err error) {
		entry, err = files.Stat(ctx, path)
		return err
	})
	return entry, err
}

func (w sandboxClient) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return w.readEach(ctx, func(files sandbox.Reader, isNew func(workspace.Entry) bool) error {
		return files.List(ctx, dir, only(isNew, visit))
	})
}

func (w sandboxClient) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return w.readEach(ctx, func(files sandbox.Reader, isNew func(workspace.Entry) bool) error {
		return files.Walk(ctx, req, only(isNew, visit))
	})
}

func (w sandboxClient) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.readEach(ctx, func(files sandbox.Reader, isNew func(workspace.Entry) bool) error {
			return files.Pack(ctx, dir)(func(entry workspace.Entry, content io.Reader) error {
				if !isNew(entry) {
					return nil
				}
				if content == nil {
					return visit(entry, nil)
				}
				rest := &lastingContent{ctx: ctx, box: w, path: entry.Path, left: entry.Size, from: io.NopCloser(content)}
				defer rest.Close()
				return visit(entry, rest)
			})
		})
	}
}

func only(keep func(workspace.Entry) bool, visit func(workspace.Entry) error) func(workspace.Entry) error {
	return func(entry workspace.Entry) error {
		if !keep(entry) {
			return nil
		}
		return visit(entry)
	}
}

// readEach is read for a stream of entries. What the guest has left out, or had not sent
// when a pause came, follows from outside. The read passes on only what isNew accepts.
func (w sandboxClient) readEach(ctx context.Context, from func(files sandbox.Reader, isNew func(workspace.Entry) bool) error) error {
	seed, sent := maphash.MakeSeed(), map[uint64]bool{}
	return w.read(ctx, func(files sandbox.Reader) error {
		if _, outside := files.(outsider); outside {
			return from(files, func(entry workspace.Entry) bool { return !sent[maphash.String(seed, string(entry.Path))] })
		}
		leftOut := false
		err := from(files, func(entry workspace.Entry) bool {
			if entry.Problem != "" {
				leftOut = true
				return false
			}
			if len(sent) < maxRemembered {
				sent[maphash.String(seed, string(entry.Path))] = true
			}
			return true
		})
		if err == nil && leftOut {
			return workspace.ErrDenied
		}
		return err
	})
}

// maxRemembered is above the most entries that any listing shows.
const maxRemembered = 4_000_000

func (w sandboxClient) Open(ctx context.Context, path workspace.Path) (file workspace.File, err error) {
	err = w.read(ctx, func(files sandbox.Reader) (err error) {
		file, err = files.Open(ctx, path)
		if _, outside := files.(outsider); err == nil && !outside {
			file = lastingFile{file, w}
		}
		return err
	})
	return file, err
}

// inoded is a file of the guest or of a shell.
type inoded interface{ Inode() uint64 }

// lastingFile is a file of the guest that can be read across a pause.
type lastingFile struct {
	workspace.File
	box sandboxClient
}

func (f lastingFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	content := &lastingContent{
		ctx:    ctx,
		box:    f.box,
		path:   f.Entry().Path,
		inode:  f.File.(inoded).Inode(),
		offset: offset,
		left:   length,
	}
	var err error
	content.from, err = f.File.Read(ctx, offset, length)
	if isBeyondGuest(err) {
		err = content.goOutside()
	}
	if err != nil {
		return nil, err
	}
	return content, nil
}

// lastingContent goes on from outside where a pause has cut the guest's stream.
type lastingContent struct {
	ctx  context.Context
	box  sandboxClient
	path workspace.Path
	// inode, if it is known, is that of the file that the rest must come from.
	inode        uint64
	offset, left int64

	from io.ReadCloser
	// outside is the file once it has been opened again.
	outside workspace.File
}

func (c *lastingContent) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.offset += int64(n)
	c.left -= int64(n)
	if c.outside == nil && errors.Is(err, sandbox.ErrPaused) {
		return n, c.goOutside()
	}
	return n, err
}

func (c *lastingContent) goOutside() error {
	file, err := outsider{box: c.box}.Open(c.ctx, c.path)
	if err != nil {
		return err
	}
	if c.inode != 0 && file.(inoded).Inode() != c.inode {
		_ = file.Close()
		return workspace.Replaced(c.path)
	}
	rest, err := file.Read(c.ctx, c.offset, max(c.left, 0))
	if err != nil {
		_ = file.Close()
		return err
	}
	_ = c.Close()
	c.from, c.outside = rest, file
	return nil
}

func (c *lastingContent) Close() error {
	if c.outside != nil {
		defer c.outside.Close()
	}
	if c.from == nil {
		return nil
	}
	return c.from.Close()
}
