package dirfs

import (
	"context"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Open opens a regular file, or a link to one.
func (f FS) Open(ctx context.Context, path workspace.Path) (*File, error) {
	entry, err := f.reach(ctx, path)
	if err != nil {
		return nil, err
	}
	if entry.Type != workspace.TypeFile {
		return nil, workspace.NotFile(path, entry.Type)
	}
	opened, err := openRegular(f.Root, entry.Path.Rel(), path)
	return opened, Explain(path, err)
}

// openRegular does not block, even if the file has just become a pipe.
func openRegular(root *os.Root, name string, path workspace.Path) (*File, error) {
	opened, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := opened.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = workspace.NotFile(path, workspace.TypeOf(info.Mode()))
	}
	if err != nil {
		_ = opened.Close()
		return nil, err
	}
	return &File{opened, EntryOf(path, info), info}, nil
}

// File is a [workspace.File].
type File struct {
	opened *os.File
	entry  workspace.Entry
	info   fs.FileInfo
}

// Entry implements [workspace.File].
func (f *File) Entry() workspace.Entry { return f.entry }

// Inode tells the file from one that replaces it.
func (f *File) Inode() uint64 { return f.info.Sys().(*syscall.Stat_t).Ino }

// Close implements [workspace.File].
func (f *File) Close() error { return f.opened.Close() }

// Read implements [workspace.File].
func (f *File) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if _, err := f.opened.Seek(offset, io.SeekStart); err != nil {
		return nil, Explain(f.entry.Path, err)
	}
	return &stream{ctx, io.LimitedReader{R: f.opened, N: length}}, nil
}

type stream struct {
	ctx  context.Context
	rest io.LimitedReader
}

func (s *stream) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.rest.Read(p)
}

// WriteTo hands w the bare file, so that a socket can use sendfile. It goes in
// steps, to notice a caller who has left.
func (s *stream) WriteTo(w io.Writer) (total int64, err error) {
	const step = 16 << 20
	for s.rest.N > 0 {
		if err := s.ctx.Err(); err != nil {
			return total, err
		}
		n, err := io.Copy(w, io.LimitReader(s.rest.R, min(step, s.rest.N)))
		total, s.rest.N = total+n, s.rest.N-n
		if err != nil || n < step {
			return total, err
		}
	}
	return total, nil
}

func (*stream) Close() error { return nil }
