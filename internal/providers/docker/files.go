package docker

import (
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (w sandboxClient) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, err error) {
	if w.p.guests.Connected(w.id) {
		if entry, ok, err := w.p.guests.Client(w.id).Stat(ctx, path); ok {
			return entry, err
		}
	}
	err = w.read(ctx, func(sh *execShell) error {
		defer sh.Close()
		entry, err = sh.Files().Stat(ctx, path)
		return err
	}, func(c copier) (err error) {
		entry, err = c.stat(ctx, path)
		return err
	})
	return entry, err
}

func (w sandboxClient) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return w.read(ctx, func(sh *execShell) error {
		defer sh.Close()
		visited := false
		err := sh.Files().List(ctx, dir, func(entry workspace.Entry) error {
			visited = true
			return visit(entry)
		})
		if err != nil && visited {
			return finalError{err}
		}
		return err
	}, func(c copier) error { return c.list(ctx, dir, visit) })
}

func (w sandboxClient) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	entry, content, err := w.p.guests.WriteQuickly(ctx, w.id, path, content)
	if content == nil {
		return entry, err
	}
	sh, _, err := w.openWritable(ctx, nil, shell.Functions)
	if err != nil {
		return workspace.Entry{}, err
	}
	defer sh.Close()
	return sh.Write(ctx, path, content, w.interrupted)
}

func (w sandboxClient) Remove(ctx context.Context, path workspace.Path) error {
	sh, _, err := w.openWritable(ctx, nil, shell.Functions)
	if err != nil {
		return err
	}
	defer sh.Close()
	return w.interrupted(ctx, sh.Files().Remove(ctx, path))
}

// cutShort keeps an end in the middle of something from passing for a good one.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
