package dirsync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// sortedNames is how many of a folder's names are held, and put in order, at once.
	sortedNames = 64 << 10
	// A file's times move in ticks. It is known to keep its stamp until it next
	// changes only once a tick has passed. Some file systems count whole seconds.
	fineTick, coarseTick = 15 * time.Millisecond, 2 * time.Second
)

// Walk is [workspace.Scanner.Walk] for a folder.
func Walk(ctx context.Context, root *os.Root, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return walker{ctx, exclude, visit}.walk(root, workspace.Root)
}

type walker struct {
	ctx     context.Context
	exclude workspace.Exclusions
	visit   func(workspace.Entry) error
}

func (w walker) walk(dir *os.Root, path workspace.Path) error {
	inner, err := w.list(dir, path)
	for i := 0; i < len(inner) && err == nil; i++ {
		err = w.descend(dir, inner[i])
	}
	return err
}

func (w walker) descend(parent *os.Root, path workspace.Path) error {
	dir, err := OpenFolder(parent, path.Name())
	if err != nil {
		return unreadable(path, err)
	}
	defer dir.Close()
	return w.walk(dir, path)
}

// list visits a folder's entries, and returns the folders to go into.
func (w walker) list(dir *os.Root, path workspace.Path) (inner []workspace.Path, _ error) {
	folder, err := dir.Open(".")
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer folder.Close()
	for w.ctx.Err() == nil {
		names, err := folder.Readdirnames(sortedNames)
		if errors.Is(err, io.EOF) {
			return inner, nil
		} else if err != nil {
			return nil, unreadable(path, err)
		}
		slices.Sort(names)
		for _, name := range names {
			entry, _, err := Describe(dir, name, path.Child(name))
			if err != nil {
				err = unreadable(path.Child(name), err)
			} else {
				err = w.visit(entry)
			}
			if err != nil {
				return nil, err
			}
			if entry.Type == workspace.TypeDir && entry.Problem == "" && w.exclude.Match(entry.Path) == "" {
				inner = append(inner, entry.Path)
			}
		}
	}
	return nil, w.ctx.Err()
}

// Describe returns the entry of one name in a folder, which has the path given.
func Describe(dir *os.Root, name string, path workspace.Path) (workspace.Entry, fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return workspace.Entry{}, nil, err
	}
	entry := entryOf(path, info)
	switch {
	case len(path) > workspace.MaxPathLength:
		entry.Problem = fmt.Sprintf("its path is longer than %d bytes", workspace.MaxPathLength)
	case entry.Type == workspace.TypeFile && strings.HasPrefix(name, workspace.StagedPrefix):
		entry.Problem = "it is an upload that had not finished"
	case entry.Type == workspace.TypeSymlink:
		entry.Target, err = dir.Readlink(name)
	}
	return entry, info, err
}

// entryOf stamps a file with its inode and the time at which that last changed. No
// program can set those, so they show a rename, and an edit whose date was put back.
func entryOf(path workspace.Path, info fs.FileInfo) workspace.Entry {
	entry := workspace.Entry{Path: path, Type: workspace.TypeOf(info.Mode()), Mode: info.Mode().Perm(), Modified: info.ModTime()}
	if stat := info.Sys().(*syscall.Stat_t); entry.Type == workspace.TypeFile {
		entry.Size, entry.Stamp = info.Size(), workspace.Stamp(changeTime(stat).UnixNano())^workspace.Stamp(stat.Ino<<44|stat.Ino>>20) //nolint:gosec // Any bits will do.
		entry.Sparse = IsSparse(info)
	}
	return entry
}

// unreadable passes over what a command removed or replaced meanwhile.
func unreadable(path workspace.Path, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("%w: %s: %s", workspace.ErrCannotScan, path, err.Error())
}

// Read is [workspace.Scanner.Read] for a folder.
func Read(ctx context.Context, root *os.Root, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		r := reader{folders: folders{top: root}, began: time.Now()}
		defer r.leave()
		for _, path := range paths {
			if err := ctx.Err(); err != nil {
				return err
			}
			file, entry, err := r.open(path)
			if err != nil {
				err = unreadable(path, err)
			} else {
				err = visit(entry, Content(file, entry))
				_ = file.Close()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// Stat describes those of the paths that can be reached without following a link.
func Stat(root *os.Root, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		at := folders{top: root}
		defer at.leave()
		for _, path := range paths {
			if at.enter(path.Parent(), nil) != nil {
				continue
			}
			entry, _, err := Describe(at.dir, path.Name(), path)
			if err != nil {
				continue
			}
			if err := visit(entry, nil); err != nil {
				return err
			}
		}
		return nil
	}
}

type reader struct {
	folders
	began time.Time
}

// open gives no stamp to a file that could change under it. That is one which is very
// new, or one which a program could write through a mapping.
func (r *reader) open(path workspace.Path) (*os.File, workspace.Entry, error) {
	file, info, err := r.openFile(path)
	if err != nil {
		return nil, workspace.Entry{}, err
	}
	entry := entryOf(path, info)
	if !r.settled(changeTime(info.Sys().(*syscall.Stat_t))) || hasWriter(file) {
		entry.Stamp = 0
	}
	return file, entry, nil
}

// settled waits out a fine tick for a file from before the read, which can happen only once.
func (r *reader) settled(changed time.Time) bool {
	if changed.Nanosecond() != 0 && !changed.After(r.began) {
		time.Sleep(time.Until(changed.Add(fineTick)))
	}
	return Settled(changed)
}

// Settled reports whether a file that last changed at a time will get another at its next change.
func Settled(changed time.Time) bool {
	if changed.Nanosecond() == 0 {
		return time.Since(changed) > coarseTick
	}
	return time.Since(changed) >= fineTick
}
