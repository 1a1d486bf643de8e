package docker

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Export always goes through the reader, which can read files of any mode, works
// whatever the sandbox has done to its own tools, and is not frozen by a pause.
func (w sandboxClient) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		inspected, err := w.p.find(ctx, w.id)
		if err != nil {
			return err
		}
		if !isOurs(w.id) {
			return w.checkGone(ctx, copier{w.p.engine, inspected.container}.export(ctx, visit))
		}
		return w.checkGone(ctx, w.export(ctx, inspected, visit))
	}
}

// export prefers a guest in the reader, because busybox's tar would send holes as zeros.
func (w sandboxClient) export(ctx context.Context, inspected inspected, visit func(workspace.Entry, io.Reader) error) error {
	sh, err := w.p.enterReader(ctx, inspected)
	if err != nil {
		return err
	}
	defer sh.Close()
	guests := w.p.newReaderGuests()
	defer guests.Close()
	if guests.Ready() && guests.Client(w.id).ConnectBulk(ctx) == nil {
		return guests.Files(w.id).Export(ctx)(visit)
	}
	return sh.Files().Export(ctx)(visit)
}
