package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// workspaceDir is a sandbox's workspace, which the server reaches as a folder of its own machine.
type workspaceDir struct {
	p  *Provider
	id sandbox.ID
}

func (w workspaceDir) dir() string { return filepath.Join(w.p.folder(w.id), workspaceName) }

// attach runs use on the workspace's folder. What fails in a sandbox that was
// deleted meanwhile is reported as that, and not as a missing file.
func (w workspaceDir) attach(ctx context.Context, use func(*os.Root) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !validID(w.id) {
		return sandbox.ErrGone
	}
	// A command can take away its owner's right to enter /workspace itself. The
	// dot makes that show here, even if the right to list it is left.
	root, err := os.OpenRoot(w.dir() + "/.")
	if errors.Is(err, fs.ErrPermission) && os.Chmod(w.dir(), folderMode) == nil {
		root, err = os.OpenRoot(w.dir())
	}
	if err != nil {
		return w.p.absence(w.id, err)
	}
	defer root.Close()
	if err = use(root); err != nil && errors.Is(w.p.absence(w.id, err), sandbox.ErrGone) {
		return sandbox.ErrGone
	}
	return err
}

func (w workspaceDir) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, err error) {
	err = w.attach(ctx, func(root *os.Root) error {
		entry, err = dirfs.FS{Root: root}.Stat(ctx, path)
		return err
	})
	return entry, err
}

func (w workspaceDir) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return w.attach(ctx, func(root *os.Root) error { return dirfs.FS{Root: root}.List(ctx, dir, visit) })
}

func (w workspaceDir) Open(ctx context.Context, path workspace.Path) (file workspace.File, err error) {
	err = w.attach(ctx, func(root *os.Root) error {
		opened, err := dirfs.FS{Root: root}.Open(ctx, path)
		if err == nil {
			file = opened
		}
		return err
	})
	return file, err
}

func (w workspaceDir) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return w.attachWhole(ctx, func(root *os.Root) error { return dirfs.FS{Root: root}.Walk(ctx, req, visit) })
}

func (w workspaceDir) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.attachWhole(ctx, func(root *os.Root) error { return dirfs.FS{Root: root}.Pack(ctx, dir)(visit) })
	}
}

func (w workspaceDir) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return w.attachWhole(ctx, func(root *os.Root) error { return dirfs.FS{Root: root}.Export(ctx)(visit) })
	}
}

func explain(path workspace.Path, err error) error { return whenFull(dirfs.Explain(path, err)) }

func whenFull(err error) error {
	if !disk.Full(err) {
		return err
	}
	return errs.Errorf(errs.CodeDiskFull, "the disk that holds local sandboxes is full").
		WithRemedy("Free some space, or reclaim sandboxes, and try again.")
}
