package e2b

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
)

// Export streams tar's output, so it works on a sandbox whose disk is full.
func (w workspace) Export(ctx context.Context) lifecycle.Tree {
	return func(visit func(lifecycle.Entry, io.Reader) error) error {
		open := func() (io.ReadCloser, error) { return w.stream(ctx, opExport, lifecycle.Root) }
		began, skipped := false, map[lifecycle.Path]bool{}
		err := tarstream.Read(open, ".")(func(entry lifecycle.Entry, content io.Reader) error {
			began = true
			err := visit(entry, content)
			if errors.Is(err, fs.SkipDir) {
				skipped[entry.Path] = true
			}
			return err
		})
		switch {
		case !began && missing(err):
			return nil // Nothing has made the workspace yet.
		case err != nil:
			return err
		}
		return w.sockets(ctx, func(path lifecycle.Path) error {
			for dir := path; dir != lifecycle.Root; dir = dir.Parent() {
				if skipped[dir] {
					return nil
				}
			}
			return visit(lifecycle.Entry{Path: path, Type: lifecycle.TypeOther}, nil)
		})
	}
}

// sockets visits what tar leaves out, so that an archive can note it.
func (w workspace) sockets(ctx context.Context, visit func(lifecycle.Path) error) error {
	s, err := w.stream(ctx, opSockets, lifecycle.Root)
	if err != nil {
		return err
	}
	defer s.Close()
	for names := bufio.NewReaderSize(s, lifecycle.MaxPathLength); ; {
		name, err := names.ReadSlice(0)
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a good end.
			return nil
		} else if err != nil {
			return err
		}
		path, err := lifecycle.ParsePath(string(lifecycle.Root) + "/" + string(name[:len(name)-1]))
		if err == nil {
			err = visit(path)
		}
		if err != nil {
			return err
		}
	}
}

// Import uploads one tar file and unpacks it as the configured user.
func (w workspace) Import(ctx context.Context, tree lifecycle.Tree) error {
	return tarstream.Send(tree, ".", tarstream.Owner{}, func(archive io.Reader) error {
		return w.withUpload(ctx, archive, func(name string) error {
			_, err := w.run(ctx, opImport, lifecycle.Root, name)
			return err
		})
	})
}
