package dirsync

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// stagedName is always the same, so that a second try takes over what a crash left.
const stagedName = workspace.StagedPrefix + "replacement"

// Hooks let the owner of a folder take part in [Apply].
type Hooks interface {
	// Grow comes before each write, and may refuse it.
	Grow() error
	// Made follows the making of name in dir, for an entry.
	Made(dir *os.File, name string, entry workspace.Entry)
	// Done takes a file or a folder that has been written, and closes it.
	Done(file *os.File, path workspace.Path)
	// Explain words a failure of the system for the user.
	Explain(path workspace.Path, err error) error
}

// Apply is [sandbox.Syncer.Apply] for a folder. The tree's own errors are returned as they are.
func Apply(ctx context.Context, root *os.Root, remove []workspace.Path, write workspace.Tree, hooks Hooks) error {
	a := &applier{ctx: ctx, hooks: hooks, folders: folders{top: root}, buffer: make([]byte, 256<<10)}
	a.madeAt = map[workspace.Path]int{}
	defer a.leave()
	defer a.release()
	for _, path := range remove {
		if err := a.check(path); err != nil {
			return err
		}
		if err := a.remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return hooks.Explain(path, err)
		}
	}
	err := write(func(entry workspace.Entry, content io.Reader) error {
		if err := a.check(entry.Path); err != nil {
			return err
		}
		return hooks.Explain(entry.Path, a.write(entry, content))
	})
	// From the inside out, because a mode may shut us out.
	slices.SortFunc(a.made, func(x, y workspace.Entry) int { return cmp.Compare(x.Path, y.Path) })
	for _, entry := range slices.Backward(a.made) {
		if err != nil {
			break
		}
		err = hooks.Explain(entry.Path, a.finishFolder(entry))
	}
	return err
}

type applier struct {
	folders
	ctx    context.Context
	hooks  Hooks
	buffer []byte
	// parent is the folder that is being changed, and mode what it had before we let ourselves in.
	parent   *os.File
	parentAt workspace.Path
	mode     fs.FileMode
	// made are the folders, which get their modes and times once nothing is added to them.
	made   []workspace.Entry
	madeAt map[workspace.Path]int
}

func (a *applier) check(path workspace.Path) error {
	if clean, err := workspace.ParsePath(string(path)); err != nil || clean != path || clean == workspace.Root {
		return errs.Invalid("%q is not a path under %s", path, workspace.Root)
	}
	return a.ctx.Err()
}

// open enters a folder to change it. Its owner may have made it read-only.
func (a *applier) open(path workspace.Path, makeFolder func(*os.Root, workspace.Path) error) (err error) {
	if a.parent != nil && a.parentAt == path {
		return nil
	}
	a.release()
	err = a.enter(path, makeFolder)
	if errors.Is(err, fs.ErrPermission) {
		a.borrow(path)
		err = a.enter(path, makeFolder)
	}
	if err != nil {
		return err
	}
	parent, err := a.dir.Open(".")
	if err != nil {
		return err
	}
	a.parent, a.parentAt, a.mode = parent, path, 0
	if info, err := parent.Stat(); err == nil && info.Mode()&0o200 == 0 && parent.Chmod(info.Mode()|0o200) == nil {
		a.mode = info.Mode()
	}
	return nil
}

// borrow opens the folders down to path that their owner has shut. They get their
// modes back with the folders that were made.
func (a *applier) borrow(path workspace.Path) {
	if path == workspace.Root {
		return
	}
	a.borrow(path.Parent())
	info, err := a.top.Lstat(path.Rel())
	if err != nil || !info.IsDir() || info.Mode()&0o500 == 0o500 || a.top.Chmod(path.Rel(), info.Mode()|0o700) != nil {
		return
	}
	if _, known := a.madeAt[path]; !known {
		a.noteFolder(entryOf(path, info))
	}
}

// noteFolder says how a folder is to be left.
func (a *applier) noteFolder(entry workspace.Entry) {
	if i, known := a.madeAt[entry.Path]; known {
		a.made[i] = entry
		return
	}
	a.madeAt[entry.Path] = len(a.made)
	a.made = append(a.made, entry)
}

func (a *applier) release() {
	if a.parent == nil {
		return
	}
	if a.mode != 0 {
		_ = a.parent.Chmod(a.mode) // We have just changed it the other way.
	}
	a.hooks.Done(a.parent, a.parentAt)
	a.parent = nil
}

func (a *applier) remove(path workspace.Path) error {
	if err := a.open(path.Parent(), nil); err != nil {
		return err
	}
	return RemoveAll(a.dir, path.Name())
}

// RemoveAll also removes folders that their owner has made read-only, such as Go's module cache.
func RemoveAll(dir *os.Root, name string) error {
	err := dir.RemoveAll(name)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if info, statErr := dir.Lstat(name); statErr != nil || !info.IsDir() {
		return err
	}
	_ = fs.WalkDir(dir.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = dir.Chmod(name, 0o700) // If this fails, so does the removal.
		}
		return nil
	})
	return dir.RemoveAll(name)
}

func (a *applier) write(entry workspace.Entry, content io.Reader) error {
	if err := a.open(entry.Path.Parent(), a.makeMissing); err != nil {
		return err
	}
	name := entry.Path.Name()
	if entry.Type == workspace.TypeDir {
		a.noteFolder(entry)
		if info, err := a.dir.Lstat(name); err == nil && info.IsDir() {
			return nil
		}
		_ = a.dir.Remove(name) // If it stays, the next call says so.
		defer a.hooks.Made(a.parent, name, entry)
		return a.dir.Mkdir(name, 0o755)
	}
	// What is new is made in its place, which spares a restore a rename for each file.
	if err := a.create(name, entry, content); !errors.Is(err, fs.ErrExist) {
		return err
	}
	_ = a.dir.Remove(stagedName)
	if err := a.create(stagedName, entry, content); err != nil {
		return err
	}
	err := a.dir.Rename(stagedName, name)
	if err != nil {
		_ = a.dir.Remove(stagedName)
	}
	return err
}

func (a *applier) makeMissing(parent *os.Root, path workspace.Path) error {
	dir, err := parent.Open(".")
	if err != nil {
		return err
	}
	defer a.hooks.Done(dir, path.Parent())
	defer a.hooks.Made(dir, path.Name(), workspace.Entry{Path: path, Type: workspace.TypeDir})
	return parent.Mkdir(path.Name(), 0o755)
}

// create reads no content if the name is taken.
func (a *applier) create(name string, entry workspace.Entry, content io.Reader) (err error) {
	switch entry.Type {
	case workspace.TypeSymlink:
		err = a.dir.Symlink(entry.Target, name)
	case workspace.TypeFile:
		var file *os.File
		if file, err = a.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		defer a.hooks.Done(file, entry.Path)
		if err = cmp.Or(a.fill(file, content), file.Chmod(entry.Mode.Perm()), a.dir.Chtimes(name, entry.Modified, entry.Modified)); err != nil {
			_ = a.dir.Remove(name) // Half a file is worse than none.
		}
	default:
		return nil
	}
	if err == nil {
		a.hooks.Made(a.parent, name, entry)
	}
	return err
}

// fill leaves a hole wherever a whole block is zeros.
func (a *applier) fill(file *os.File, content io.Reader) error {
	var size, written int64
	err := eachRun(content, a.buffer, func(data []byte, zeros int64) error {
		if len(data) > 0 {
			if err := a.hooks.Grow(); err != nil {
				return err
			}
			if _, err := file.WriteAt(data, size); err != nil {
				return err
			}
			written = size + int64(len(data))
		}
		size += int64(len(data)) + zeros
		return a.ctx.Err()
	})
	if err != nil || written == size {
		return err
	}
	return file.Truncate(size)
}

func (a *applier) finishFolder(entry workspace.Entry) error {
	a.release()
	if err := cmp.Or(a.ctx.Err(), a.enter(entry.Path.Parent(), nil)); err != nil {
		return err
	}
	name := entry.Path.Name()
	info, err := a.dir.Lstat(name)
	if err != nil || !info.IsDir() {
		return cmp.Or(err, error(syscall.ENOTDIR))
	}
	_ = a.dir.Chtimes(name, time.Time{}, entry.Modified) // Another user's folder keeps its time.
	if info.Mode().Perm() == entry.Mode.Perm() {
		return nil
	}
	return a.dir.Chmod(name, entry.Mode.Perm())
}
