package local

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Import is durable when it returns.
func (w workspace) Import(ctx context.Context, tree lifecycle.Tree) error {
	return w.change(ctx, func(ctx context.Context, root *os.Root) error {
		flush, err := newFlusher(root)
		if err != nil {
			return explain(lifecycle.Root, err)
		}
		in := &importer{ctx: ctx, root: root, buffer: make([]byte, 256<<10), flush: flush}
		err = tree(in.add)
		in.leave()
		if err == nil {
			err = in.finishFolders()
		}
		return cmp.Or(err, flush.finish())
	})
}

type importer struct {
	ctx    context.Context
	root   *os.Root
	buffer []byte
	flush  *flusher
	// parent is the open folder at, which the next entry most likely shares.
	parent *os.File
	at     lifecycle.Path
	// folders get their modes and times last, once nothing is added to them.
	folders []lifecycle.Entry
}

func (in *importer) add(entry lifecycle.Entry, content io.Reader) error {
	if err := in.ctx.Err(); err != nil {
		return err
	}
	if clean, err := lifecycle.ParsePath(string(entry.Path)); err != nil || clean != entry.Path || clean == lifecycle.Root {
		return lifecycle.Invalid("%q is not a path under %s", entry.Path, lifecycle.Root)
	}
	if err := in.enter(entry.Path.Parent()); err != nil {
		return explain(entry.Path, err)
	}
	switch entry.Type {
	case lifecycle.TypeFile:
		return in.file(entry, content)
	case lifecycle.TypeDir:
		in.folders = append(in.folders, entry)
		return explain(entry.Path, mkdir(in.parent, entry.Path.Name()))
	case lifecycle.TypeSymlink:
		return explain(entry.Path, in.link(entry))
	}
	return nil
}

func (in *importer) enter(dir lifecycle.Path) (err error) {
	if in.parent != nil && in.at == dir {
		return nil
	}
	in.leave()
	in.at = dir
	in.parent, err = makeFolder(in.root, dir)
	return err
}

func (in *importer) leave() {
	if in.parent != nil {
		in.flush.take(in.parent, in.at)
		in.parent = nil
	}
}

func (in *importer) file(entry lifecycle.Entry, content io.Reader) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	opened, err := unix.Openat(fd(in.parent), entry.Path.Name(), flags, 0o600)
	if err != nil {
		return explain(entry.Path, err)
	}
	file := os.NewFile(uintptr(opened), string(entry.Path))
	defer in.flush.take(file, entry.Path)
	if err := receive(in.ctx, file, entry.Path, content, in.buffer); err != nil {
		return err
	}
	return explain(entry.Path, cmp.Or(in.stamp(entry), file.Chmod(entry.Mode.Perm())))
}

func (in *importer) link(entry lifecycle.Entry) error {
	if err := unix.Symlinkat(entry.Target, fd(in.parent), entry.Path.Name()); err != nil {
		return err
	}
	return in.stamp(entry)
}

// stamp sets the owner and the time of an entry of the open folder.
func (in *importer) stamp(entry lifecycle.Entry) error {
	handOver(fd(in.parent), entry.Path.Name())
	if entry.Modified.IsZero() {
		return nil
	}
	at, err := unix.TimeToTimespec(entry.Modified)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(fd(in.parent), entry.Path.Name(), []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}

// finishFolders goes from the inside out, because a mode may shut us out.
func (in *importer) finishFolders() error {
	defer in.leave()
	for _, entry := range slices.Backward(in.folders) {
		if err := cmp.Or(in.ctx.Err(), in.enter(entry.Path.Parent())); err != nil {
			return explain(entry.Path, err)
		}
		if err := cmp.Or(in.stamp(entry), in.root.Chmod(entry.Path.Rel(), entry.Mode.Perm())); err != nil {
			return explain(entry.Path, err)
		}
	}
	return nil
}
