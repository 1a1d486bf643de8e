package kubernetes

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// A change goes through the guest, and through nothing else.

func (w sandboxClient) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	return w.p.guests.Files(w.id).Write(ctx, path, content)
}

func (w sandboxClient) Remove(ctx context.Context, path workspace.Path) error {
	return w.p.guests.Files(w.id).Remove(ctx, path)
}

func (w sandboxClient) Import(ctx context.Context, tree workspace.Tree) error {
	return w.p.guests.Files(w.id).Import(ctx, tree)
}

// reader is the guest, unless the Pod can have none: it is another program's, or broken.
func (w sandboxClient) reader(ctx context.Context) sandbox.Reader {
	guests := w.p.guests
	if guests.Connected(w.id) || isOurs(w.id) && guests.Ready() && guests.Client(w.id).Connect(ctx) == nil {
		return guests.Files(w.id)
	}
	return outsider{w}
}

func (w sandboxClient) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	return w.reader(ctx).Stat(ctx, path)
}

func (w sandboxClient) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return w.reader(ctx).List(ctx, dir, visit)
}

func (w sandboxClient) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	return w.reader(ctx).Open(ctx, path)
}

func (w sandboxClient) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return w.reader(ctx).Walk(ctx, req, visit)
}

func (w sandboxClient) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error { return w.reader(ctx).Pack(ctx, dir)(visit) }
}

func (w sandboxClient) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error { return w.reader(ctx).Export(ctx)(visit) }
}

// Watch implements [sandbox.Watcher].
func (p *Provider) Watch(id sandbox.ID) sandbox.Reader { return outsider{sandboxClient{p, id}} }

// outsider reads a Pod through a shell, and leaves nothing in it.
type outsider struct{ box sandboxClient }

// read calls use with a shell that has the file functions, and then closes it.
func (o outsider) read(ctx context.Context, use func(shellfs.FS) error) error {
	sh, err := o.enter(ctx)
	if err != nil {
		return err
	}
	defer sh.Close()
	return o.box.interrupted(ctx, use(sh.Files()))
}

func (o outsider) enter(ctx context.Context) (*shell.Shell, error) {
	inspected, err := o.box.readable(ctx)
	if err != nil {
		return nil, err
	}
	sh, _, err := o.box.p.openShell(ctx, inspected.pod, shell.Functions)
	return sh, o.box.interrupted(ctx, err)
}

func (o outsider) Stat(ctx context.Context, path workspace.Path) (entry workspace.Entry, err error) {
	err = o.read(ctx, func(files shellfs.FS) (err error) {
		entry, err = files.Stat(ctx, path)
		return err
	})
	return entry, err
}

func (o outsider) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return o.read(ctx, func(files shellfs.FS) error { return files.List(ctx, dir, visit) })
}

func (o outsider) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	sh, err := o.enter(ctx)
	if err != nil {
		return nil, err
	}
	file, err := sh.Open(ctx, path, o.Open)
	return file, o.box.interrupted(ctx, err)
}

func (o outsider) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return o.read(ctx, func(files shellfs.FS) error { return files.Walk(ctx, req, visit) })
}

func (o outsider) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return o.read(ctx, func(files shellfs.FS) error { return files.Pack(ctx, dir)(visit) })
	}
}

func (o outsider) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return o.read(ctx, func(files shellfs.FS) error { return files.Export(ctx)(visit) })
	}
}
