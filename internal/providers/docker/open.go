package docker

import (
	"context"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Open goes on across a pause: the file is then opened again, through the reader.
func (w sandboxClient) Open(ctx context.Context, path workspace.Path) (file workspace.File, err error) {
	err = w.read(ctx, func(sh *execShell) (err error) {
		file, err = sh.Open(ctx, path, w.Open)
		return err
	}, func(c copier) (err error) {
		file, err = c.open(ctx, path)
		return err
	})
	return file, err
}
