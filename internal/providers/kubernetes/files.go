package kubernetes

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

func (w sandboxClient) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	if w.p.guests.Connected(w.id) {
		if entry, ok, err := w.p.guests.Client(w.id).Stat(ctx, path); ok {
			return entry, err
		}
	}
	sh, err := w.enter(ctx, w.readable)
	if err != nil {
		return workspace.Entry{}, err
	}
	defer sh.Close()
	entry, err := sh.Files().Stat(ctx, path)
	return entry, w.interrupted(ctx, err)
}

func (w sandboxClient) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	sh, err := w.enter(ctx, w.readable)
	if err != nil {
		return err
	}
	defer sh.Close()
	return w.interrupted(ctx, sh.Files().List(ctx, dir, visit))
}

func (w sandboxClient) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	sh, err := w.enter(ctx, w.readable)
	if err != nil {
		return nil, err
	}
	file, err := sh.Open(ctx, path, w.Open)
	return file, w.interrupted(ctx, err)
}

func (w sandboxClient) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	entry, content, err := w.p.guests.WriteQuickly(ctx, w.id, path, content)
	if content == nil {
		return entry, err
	}
	sh, err := w.enter(ctx, w.writable)
	if err != nil {
		return workspace.Entry{}, err
	}
	defer sh.Close()
	return sh.Write(ctx, path, content, w.interrupted)
}

func (w sandboxClient) Remove(ctx context.Context, path workspace.Path) error {
	sh, err := w.enter(ctx, w.writable)
	if err != nil {
		return err
	}
	defer sh.Close()
	return w.interrupted(ctx, sh.Files().Remove(ctx, path))
}
