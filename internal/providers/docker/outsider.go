package docker

import (
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// outsider reads a sandbox without its guest, and so installs nothing and wakes nothing.
type outsider struct {
	box sandboxClient
	// inPlace tries a shell in the sandbox's own container first, which spares starting a reader.
	inPlace bool
}

// way is how to make one read with a shell, which it must close, and how with copies.
type way struct {
	shell  func(*shell.Shell) error
	copier func(copier) error
	// begun means that part of the answer has been passed on, so the read cannot start over.
	begun bool
}

// read uses the reader, or for another program's container copies, where a shell in the
// sandbox sleeps, is broken or may not read the path.
func (o outsider) read(ctx context.Context, by *way) error {
	p := o.box.p
	inspected, err := p.find(ctx, o.box.id)
	if err != nil {
		return err
	}
	try := func(sh *shell.Shell, err error) error {
		if err != nil {
			return err
		}
		return by.shell(sh)
	}
	conclusive := func(err error) bool {
		return err == nil || ctx.Err() != nil || by.begun || workspace.IsPathError(err) && !errors.Is(err, workspace.ErrDenied)
	}
	if o.inPlace && inspected.State == sandbox.StateRunning {
		if err := try(p.openShellWith(ctx, inspected.container, shell.Functions)); conclusive(err) {
			return err
		}
	}
	if !isOurs(o.box.id) {
		return o.box.checkGone(ctx, by.copier(copier{p.engine, inspected.container}))
	}
	err = try(p.enterReader(ctx, inspected))
	if errors.Is(err, shell.ErrEnded) && !conclusive(err) {
		// The reader chose this very moment to leave for idleness.
		err = try(p.enterReader(ctx, inspected))
	}
	return o.box.checkGone(ctx, err)
}

func (o outsider) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, err error) {
	err = o.read(ctx, &way{
		shell: func(sh *shell.Shell) (err error) {
			defer sh.Close()
			entry, err = sh.Files().Stat(ctx, path)
			return err
		},
		copier: func(c copier) (err error) {
			entry, err = c.stat(ctx, path)
			return err
		},
	})
	return entry, err
}

// Open goes on across a pause, by opening the file again.
func (o outsider) Open(ctx context.Context, path workspace.Path) (file workspace.File, err error) {
	err = o.read(ctx, &way{
		shell: func(sh *shell.Shell) (err error) {
			file, err = sh.Open(ctx, path, o.Open)
			return err
		},
		copier: func(c copier) (err error) {
			file, err = c.open(ctx, path)
			return err
		},
	})
	return file, err
}

func (o outsider) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	by := &way{copier: func(c copier) error { return c.list(ctx, dir, visit) }}
	by.shell = func(sh *shell.Shell) error {
		defer sh.Close()
		return sh.Files().List(ctx, dir, func(entry workspace.Entry) error {
			by.begun = true
			return visit(entry)
		})
	}
	return o.read(ctx, by)
}

func (o outsider) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	by := &way{copier: func(c copier) error { return c.walk(ctx, req.Dir, visit) }}
	by.shell = func(sh *shell.Shell) error {
		defer sh.Close()
		return sh.Files().Walk(ctx, req, func(entry workspace.Entry) error {
			by.begun = true
			return visit(entry)
		})
	}
	return o.read(ctx, by)
}

func (o outsider) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		by := &way{copier: func(c copier) error { return c.pack(ctx, dir, visit) }}
		by.shell = func(sh *shell.Shell) error {
			defer sh.Close()
			return sh.Files().Pack(ctx, dir)(func(entry workspace.Entry, content io.Reader) error {
				by.begun = true
				return visit(entry, content)
			})
		}
		return o.read(ctx, by)
	}
}

func (o outsider) Export(ctx context.Context) workspace.Tree { return o.box.Export(ctx) }
