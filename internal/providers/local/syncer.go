package local

import (
	"cmp"
	"context"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Syncer implements [sandbox.Syncers].
func (p *Provider) Syncer(id sandbox.ID) sandbox.Syncer { return syncer{workspaceDir{p, id}} }

// syncer has the Walk of a [workspace.Scanner].
type syncer struct{ workspaceDir }

// attachWhole is for a read that passes over what vanishes, and so would not notice a delete.
func (w workspaceDir) attachWhole(ctx context.Context, read func(*os.Root) error) error {
	if err := w.attach(ctx, read); err != nil {
		return err
	}
	return w.attach(ctx, func(*os.Root) error { return nil })
}

func (w syncer) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return w.attachWhole(ctx, func(root *os.Root) error { return dirsync.Walk(ctx, root, exclude, visit) })
}

func (w workspaceDir) Read(ctx context.Context, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.attachWhole(ctx, func(root *os.Root) error { return dirsync.Read(ctx, root, paths)(visit) })
	}
}

func (w workspaceDir) Check(ctx context.Context, spans []workspace.Span) (differing []workspace.Path, err error) {
	err = w.attachWhole(ctx, func(root *os.Root) (err error) {
		differing, err = dirsync.Check(ctx, root, spans)
		return err
	})
	return differing, err
}

func (w workspaceDir) Import(ctx context.Context, tree workspace.Tree) error {
	return w.Apply(ctx, nil, tree)
}

// Apply is durable when it returns.
func (w workspaceDir) Apply(ctx context.Context, remove []workspace.Path, write workspace.Tree) error {
	return w.change(ctx, func(ctx context.Context, root *os.Root) error {
		flush, err := newFlusher(root)
		if err != nil {
			return explain(workspace.Root, err)
		}
		return cmp.Or(dirsync.Apply(ctx, root, remove, write, applyHooks{flush, w.p.reserve}), flush.finish())
	})
}

type applyHooks struct {
	flush   *flusher
	reserve *disk.Reserve
}

func (h applyHooks) Grow() error                                { return h.reserve.AllowGrowth() }
func (h applyHooks) Done(file *os.File, path workspace.Path)    { h.flush.take(file, path) }
func (applyHooks) Explain(path workspace.Path, err error) error { return explain(path, err) }

func (applyHooks) Made(dir *os.File, name string, entry workspace.Entry) {
	chownToUser(fd(dir), name)
	if at, err := unix.TimeToTimespec(entry.Modified); entry.Type == workspace.TypeSymlink && err == nil && !entry.Modified.IsZero() {
		_ = unix.UtimesNanoAt(fd(dir), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) // A link works without its time.
	}
}
