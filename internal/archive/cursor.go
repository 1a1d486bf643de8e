package archive

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/errs"
)

// cursor reads a stored object at any offset. It keeps one stream open for as
// long as reads move forward, so that they cost one request and not one each.
type cursor struct {
	ctx  context.Context
	open func(offset int64) (io.ReadCloser, error)
	// maxSkip is the largest forward seek that discards bytes instead of making a new request.
	maxSkip int64

	stream   io.Closer
	buffered *bufio.Reader
	at       int64
	// storageErr is the storage's own failure. It tells an outage from damage, after
	// the error has passed through a parser.
	storageErr error
}

func (a *Archiver) cursor(ctx context.Context, name string) *cursor {
	return &cursor{ctx: ctx, maxSkip: 256 << 10, open: func(offset int64) (io.ReadCloser, error) { return a.storage.Get(ctx, name, offset) }}
}

func (c *cursor) ReadAt(p []byte, offset int64) (n int, err error) {
	if c.storageErr != nil {
		return 0, c.storageErr
	}
	if offset < 0 {
		return 0, io.EOF
	}
	err = c.seek(offset)
	for n < len(p) && err == nil {
		var got int
		got, err = c.buffered.Read(p[n:])
		n, c.at = n+got, c.at+int64(got)
	}
	if n == len(p) {
		return n, nil
	}
	if !errors.Is(err, io.EOF) {
		c.storageErr = err
	}
	return n, err
}

func (c *cursor) seek(offset int64) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if gap := offset - c.at; c.stream != nil && gap >= 0 && gap <= c.maxSkip {
		skipped, err := c.buffered.Discard(int(gap))
		c.at += int64(skipped)
		return err
	}
	c.close()
	stream, err := c.open(offset)
	if err != nil {
		return err
	}
	c.stream, c.buffered, c.at = stream, bufio.NewReaderSize(stream, 64<<10), offset
	return nil
}

func (c *cursor) close() {
	if c.stream != nil {
		_ = c.stream.Close()
		c.stream = nil
	}
}

// readError tells an outage from damage. Only bytes that arrived and were wrong
// count as damage, because the engine does not try a damaged archive again.
func (c *cursor) readError(what string, cause error) error {
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.storageErr == nil:
		return damaged("%s: %v", what, cause)
	case errs.CodeOf(c.storageErr) == errs.CodeInternal:
		return unavailable(c.storageErr)
	}
	return c.storageErr
}
