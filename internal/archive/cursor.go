package archive

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"

	"github.com/sandboard/sandboard/internal/errs"
)

// cursor reads a stored object at any offset. It keeps one stream open for as
// long as reads move forward, so that they cost one request and not one each.
type cursor struct {
	ctx  context.Context
	open func(offset int64) (io.ReadCloser, error)
	// openRange, if set, replaces open. It is told how much is wanted, and says where its stream ends.
	openRange func(offset, wanted int64) (stream io.ReadCloser, end int64, err error)
	// maxSkip is the largest forward seek that discards bytes instead of making a new request.
	maxSkip int64

	stream   io.Closer
	buffered *bufio.Reader
	at, end  int64
	// storageErr is the storage's own failure. It tells an outage from damage, after
	// the error has passed through a parser.
	storageErr error
}

func (a *Archiver) cursor(ctx context.Context, name string) *cursor {
	open := func(offset int64) (io.ReadCloser, error) { return a.storage.Get(ctx, name, offset) }
	return &cursor{ctx: ctx, maxSkip: 256 << 10, open: open}
}

const (
	// minRange holds most headers, and most pages of a manifest.
	minRange = 32 << 10
	// readAhead is the most that a request asks for, as a multiple of what has been read.
	readAhead = 8
)

// objectCursor asks a bucket for bounded ranges. They grow with what the caller has read so
// far, which it counts in read, so a small read fetches little and a restore needs few requests.
func (s session) objectCursor(ctx context.Context, object Object, read *int64) *cursor {
	c := s.cursor(ctx, s.path(object.Name))
	remote, isRemote := s.storage.(rangeGetter)
	if !isRemote {
		return c
	}
	c.openRange = func(offset, wanted int64) (io.ReadCloser, int64, error) {
		length := min(max(wanted, minRange, readAhead*(*read)), object.Size-offset)
		if length <= 0 {
			return nil, 0, io.EOF
		}
		stream, err := remote.getRange(ctx, s.path(object.Name), offset, length)
		return stream, offset + length, err
	}
	return c
}

func (c *cursor) ReadAt(p []byte, offset int64) (n int, err error) {
	if c.storageErr != nil {
		return 0, c.storageErr
	}
	if offset < 0 {
		return 0, io.EOF
	}
	err = c.seek(offset, len(p))
	for n < len(p) && err == nil {
		if c.at == c.end {
			err = c.seek(c.at, len(p)-n)
			continue
		}
		var got int
		got, err = c.buffered.Read(p[n:])
		n, c.at = n+got, c.at+int64(got)
		if c.at == c.end {
			err = nil // The range has ended, but the object may go on.
		}
	}
	if n == len(p) {
		return n, nil
	}
	if !errors.Is(err, io.EOF) {
		c.storageErr = err
	}
	return n, err
}

func (c *cursor) seek(offset int64, wanted int) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if gap := offset - c.at; c.stream != nil && gap >= 0 && gap <= c.maxSkip && offset < c.end {
		skipped, err := c.buffered.Discard(int(gap))
		c.at += int64(skipped)
		return err
	}
	c.close()
	stream, end, err := c.start(offset, int64(wanted))
	if err != nil {
		return err
	}
	c.stream, c.buffered, c.at = stream, bufio.NewReaderSize(stream, 64<<10), offset
	c.end = end
	return nil
}

func (c *cursor) start(offset, wanted int64) (stream io.ReadCloser, end int64, err error) {
	if c.openRange != nil {
		return c.openRange(offset, wanted)
	}
	stream, err = c.open(offset)
	return stream, math.MaxInt64, err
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
