package dirsync

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/sandboard/sandboard/internal/workspace"
)

// folders keeps one folder open, which the next entry most likely shares.
type folders struct {
	top *os.Root
	dir *os.Root
	at  workspace.Path
}

// enter goes down one name at a time, and refuses a link. With makeFolder it makes what is missing.
func (f *folders) enter(path workspace.Path, makeFolder func(parent *os.Root, path workspace.Path) error) error {
	if f.dir != nil && f.at == path {
		return nil
	}
	if f.dir == nil || !path.Within(f.at) {
		f.leave()
		f.dir, f.at = f.top, workspace.Root
	}
	for name := range strings.SplitSeq(string(path[len(f.at):]), "/") {
		if name == "" {
			continue
		}
		at := f.at.Child(name)
		next, err := OpenFolder(f.dir, name)
		if errors.Is(err, fs.ErrNotExist) && makeFolder != nil {
			if err = makeFolder(f.dir, at); err == nil {
				next, err = OpenFolder(f.dir, name)
			}
		}
		if f.leave(); err != nil {
			return err
		}
		f.dir, f.at = next, at
	}
	return nil
}

func (f *folders) leave() {
	if f.dir != nil && f.dir != f.top {
		_ = f.dir.Close()
	}
	f.dir = nil
}

// openFile opens a regular file to read it. Anything else is missing.
func (f *folders) openFile(path workspace.Path) (*os.File, fs.FileInfo, error) {
	if err := f.enter(path.Parent(), nil); err != nil {
		return nil, nil, err
	}
	if info, err := f.dir.Lstat(path.Name()); err != nil || !info.Mode().IsRegular() {
		return nil, nil, cmp.Or(err, fs.ErrNotExist)
	}
	// This does not block, even if the file has just become a pipe.
	file, err := f.dir.OpenFile(path.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, nil, cmp.Or(err, fs.ErrNotExist)
	}
	return file, info, nil
}

// OpenFolder refuses a link. One that is swapped in meanwhile still cannot lead out of dir.
func OpenFolder(dir *os.Root, name string) (*os.Root, error) {
	if info, err := dir.Lstat(name); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, syscall.ENOTDIR
	}
	// The dot makes this fail, not block, if the folder has just become a pipe.
	return dir.OpenRoot(name + "/.")
}
