package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/disk"
)

const partialSuffix = ".partial"

// folder is storage on the local disk.
type folder struct {
	dir     string
	reserve *disk.Reserve
}

func newFolder(dir string, reserve *disk.Reserve) (folder, error) {
	if dir == "" {
		return folder{}, errors.New("archives need a folder or a bucket")
	}
	if err := cmp.Or(os.MkdirAll(dir, 0o700), disk.SyncDir(filepath.Dir(dir))); err != nil {
		return folder{}, fmt.Errorf("prepare the folder for archives: %w", err)
	}
	return folder{filepath.Clean(dir), reserve}, nil
}

func (f folder) Put(_ context.Context, name string, write func(io.Writer) error) error {
	path := filepath.Join(f.dir, name)
	f.reserve.MakeRoom()
	partial, err := f.create(path + partialSuffix)
	if err != nil {
		return diskError(err)
	}
	defer os.Remove(partial.Name())
	if err := write(diskWriter{partial, f.reserve}); err != nil {
		_ = partial.Close()
		return err
	}
	if err := disk.SyncClose(partial); err != nil {
		return diskError(err)
	}
	return diskError(cmp.Or(os.Rename(partial.Name(), path), disk.SyncDir(filepath.Dir(path))))
}

// create makes the file's folders, which Remove may be taking away as empty.
func (f folder) create(path string) (file *os.File, err error) {
	for range 5 {
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if failure := f.makeFolder(filepath.Dir(path)); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
			return nil, failure
		}
	}
	return file, err
}

// makeFolder never makes the top, which may be on a disk that is not mounted.
func (f folder) makeFolder(dir string) error {
	if dir == f.dir {
		return nil
	}
	if err := f.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(dir))
}

func (f folder) Get(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(filepath.Join(f.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		// If the whole folder is away, as on a disk that is not mounted, nothing is known.
		if _, err = os.Stat(f.dir); err == nil {
			return nil, missing(name)
		}
	}
	if err != nil {
		return nil, diskError(err)
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		_ = file.Close()
		return nil, damaged("%s points past its own end", name)
	}
	return file, nil
}

func (f folder) Remove(_ context.Context, names ...string) error {
	changed := map[string]bool{f.dir: true}
	for _, name := range names {
		path := filepath.Join(f.dir, name)
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return diskError(err)
		}
		changed[filepath.Dir(path)] = true
	}
	for dir := range changed {
		// An empty folder would still name a session.
		for dir != f.dir && os.Remove(dir) == nil {
			dir = filepath.Dir(dir)
		}
		if err := disk.SyncDir(dir); err != nil && (dir == f.dir || !errors.Is(err, fs.ErrNotExist)) {
			return diskError(err)
		}
	}
	return nil
}

func (f folder) List(ctx context.Context, dir string, deep bool, visit func(Object) error) error {
	entries, err := os.ReadDir(filepath.Join(f.dir, dir))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(f.dir)
	}
	if err != nil {
		return diskError(err)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return diskError(err)
		case deep && entry.IsDir():
			err = f.List(ctx, filepath.Join(dir, entry.Name()), deep, func(inner Object) error {
				return visit(Object{entry.Name() + "/" + inner.Name, inner.Size})
			})
		default:
			err = visit(Object{entry.Name(), info.Size()})
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

type diskWriter struct {
	file    *os.File
	reserve *disk.Reserve
}

func (w diskWriter) Write(p []byte) (int, error) {
	if err := w.reserve.AllowGrowth(); err != nil {
		return 0, diskError(err)
	}
	n, err := w.file.Write(p)
	return n, diskError(err)
}

func diskError(err error) error {
	switch {
	case err == nil:
		return nil
	case disk.Full(err):
		return storageFull()
	}
	return unavailable(err)
}
