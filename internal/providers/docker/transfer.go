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

func (w sandboxClient) export(ctx context.Context, inspected inspected, visit func(workspace.Entry, io.Reader) error) error {
	sh, err := w.p.enterReader(ctx, inspected)
	if err != nil {
		return err
	}
	defer sh.Close()
	var scanner workspace.Scanner
	if guests := w.p.newReaderGuests(); guests != nil {
		defer guests.Close()
		scanner = guests.Syncer(w.id)
	}
	return sh.Files().ExportSparse(ctx, scanner)(visit)
}
