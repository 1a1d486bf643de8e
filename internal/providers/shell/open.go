package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// block is the size in which the range function counts.
	block = 64 << 10
	// A range is fetched in windows that double from the first size to the largest,
	// so that a look at a file's head is cheap, and a download is quick.
	firstWindow   = 4 * block
	largestWindow = 64 * block
	// maxReopens bounds how often one window is tried again in a new shell.
	maxReopens = 2
)

// Opener opens a file in a new shell.
type Opener func(context.Context, workspace.Path) (workspace.File, error)

// Open gives the shell to the file for the reads that follow, so that a preview
// costs one exec. Should the shell fail, a read goes on with again.
func (sh *Shell) Open(ctx context.Context, path workspace.Path, again Opener) (workspace.File, error) {
	held, err := sh.Files().Describe(ctx, "hold", path)
	if err != nil {
		sh.Close()
		return nil, err
	}
	return &heldFile{again, held, sh}, nil
}

// heldFile is a file that a shell holds open.
type heldFile struct {
	open Opener
	held shellfs.Record
	// sh is nil after it has failed, until a read needs another.
	sh *Shell
}

func (f *heldFile) Entry() workspace.Entry { return f.held.Entry }

// Inode tells the file from one that replaces it.
func (f *heldFile) Inode() uint64 { return f.held.Inode }

func (f *heldFile) Close() error {
	if f.sh != nil {
		f.sh.Close()
		f.sh = nil
	}
	return nil
}

func (f *heldFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, errs.Invalid("a range may not have a negative offset or length")
	}
	r := &fileRange{ctx: ctx, file: f, offset: offset, left: length, window: firstWindow}
	if r.advance(); r.err != nil {
		return nil, r.err
	}
	return io.NopCloser(r), nil
}

// fetch reads one window whole. If the sandbox has been paused or stopped, the
// file is opened again.
func (f *heldFile) fetch(ctx context.Context, into *bytes.Buffer, offset, length int64) error {
	for reopens := 0; ; reopens++ {
		if f.sh == nil {
			if err := f.reopen(ctx); err != nil {
				return err
			}
		}
		into.Reset()
		window := f.sh.start(ctx, fmt.Sprintf("range %d %d %d", offset, length/block, length%block))
		n, err := into.ReadFrom(io.LimitReader(window, length+1))
		if n > length {
			err = errors.New("the container sent more than was asked for")
		}
		if err == nil {
			return nil
		}
		f.Close()
		if ctx.Err() != nil || reopens == maxReopens {
			return err
		}
	}
}

func (f *heldFile) reopen(ctx context.Context) error {
	file, err := f.open(ctx, f.held.Path)
	if err != nil {
		return err
	}
	again, ok := file.(*heldFile)
	switch {
	case !ok:
		err = sandbox.ErrPaused
	case again.held.Inode != f.held.Inode:
		err = workspace.Replaced(f.held.Path)
	default:
		f.sh = again.sh
		return nil
	}
	file.Close()
	return err
}

// fileRange streams part of a file, a window at a time. Docker is never kept
// waiting for a slow client: with an exec's output unread, it takes 20 seconds
// to stop or remove the container.
type fileRange struct {
	ctx                  context.Context
	file                 *heldFile
	offset, left, window int64
	ahead                bytes.Buffer
	err                  error
}

func (r *fileRange) Read(p []byte) (int, error) {
	if r.ahead.Len() == 0 && r.left > 0 && r.err == nil {
		r.advance()
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.ahead.Read(p)
}

func (r *fileRange) advance() {
	want := min(r.left, r.window)
	r.ahead.Grow(int(want) + bytes.MinRead)
	r.err = r.file.fetch(r.ctx, &r.ahead, r.offset, want)
	r.offset, r.left, r.window = r.offset+want, r.left-want, min(2*r.window, largestWindow)
	if int64(r.ahead.Len()) < want {
		r.left = 0
	}
}
