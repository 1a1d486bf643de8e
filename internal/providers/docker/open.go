package docker

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

const (
	// block is the size in which the range function counts.
	block = 64 << 10
	// worthDraining is the most that is read and dropped to keep a shell, when a
	// range is closed early. Any more takes longer than a new shell.
	worthDraining = 1 << 20
	// maxReopens bounds how often one range carries on in a new shell.
	maxReopens = 2
)

// Open keeps its shell for the reads that follow, so that a preview costs one exec.
func (w workspace) Open(ctx context.Context, path lifecycle.Path) (file lifecycle.File, err error) {
	err = w.look(ctx, func(sh *shell) error {
		held, err := sh.describe(ctx, path, "hold")
		if err != nil {
			sh.Close()
			return err
		}
		file = &heldFile{w, held, sh}
		return nil
	}, func(c copier) (err error) {
		file, err = c.open(ctx, path)
		return err
	})
	return file, err
}

// heldFile is a file that a shell holds open.
type heldFile struct {
	in   workspace
	held record
	// sh is nil after a range was broken off, until the next one needs it.
	sh *shell
}

func (f *heldFile) Entry() lifecycle.Entry { return f.held.Entry }

func (f *heldFile) Close() error {
	if f.sh != nil {
		f.sh.Close()
		f.sh = nil
	}
	return nil
}

func (f *heldFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if offset < 0 || length < 0 {
		return nil, lifecycle.Invalid("a range may not have a negative offset or length")
	}
	r := &fileRange{ctx: ctx, file: f, offset: offset, left: length}
	if err := r.start(); err != nil {
		return nil, err
	}
	return r, nil
}

func (f *heldFile) reopen(ctx context.Context) error {
	file, err := f.in.Open(ctx, f.held.Path)
	if err != nil {
		return err
	}
	again, ok := file.(*heldFile)
	switch {
	case !ok:
		err = lifecycle.ErrSandboxPaused
	case again.held.inode != f.held.inode:
		err = lifecycle.Errorf(lifecycle.CodeConflict, "%s was replaced while it was being read", f.held.Path).WithRemedy("Open it again.")
	default:
		f.sh = again.sh
		return nil
	}
	file.Close()
	return err
}

// fileRange streams part of a file. If the sandbox is paused or stopped
// meanwhile, it carries on from the same byte through the reader.
type fileRange struct {
	ctx          context.Context
	file         *heldFile
	offset, left int64
	job          *job
	reopens      int
	// err is how the range ended, and is nil until it has.
	err error
}

func (r *fileRange) start() error {
	if r.file.sh == nil {
		if err := r.file.reopen(r.ctx); err != nil {
			return err
		}
	}
	r.job = r.file.sh.start(r.ctx, fmt.Sprintf("range %d %d %d", r.offset, r.left/block, r.left%block))
	return nil
}

func (r *fileRange) Read(p []byte) (int, error) {
	for r.err == nil {
		n, err := r.job.Read(p)
		if int64(n) > r.left {
			n, err = 0, errors.New("the container sent more than was asked for")
		}
		r.offset, r.left = r.offset+int64(n), r.left-int64(n)
		switch {
		case err == nil:
			return n, nil
		case errors.Is(err, io.EOF):
			r.err = io.EOF
		case r.ctx.Err() != nil || r.reopens == maxReopens:
			r.file.Close()
			r.err = err
		default:
			r.file.Close()
			r.reopens++
			r.err = r.start()
		}
	}
	return 0, r.err
}

func (r *fileRange) Close() error {
	if r.err != nil {
		return nil
	}
	r.err = io.ErrClosedPipe
	if min(r.left, r.file.held.Size-r.offset) <= worthDraining {
		if _, err := io.CopyN(io.Discard, r.job, worthDraining+1); errors.Is(err, io.EOF) {
			return nil
		}
	}
	return r.file.Close()
}
