package docker

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
)

// maxSockets bounds how many sockets an export takes note of.
const maxSockets = 10_000

// Export always goes through the reader, which can read files of any mode, works
// whatever the sandbox has done to its own tools, and is not frozen by a pause.
func (w workspace) Export(ctx context.Context) lifecycle.Tree {
	return func(visit func(lifecycle.Entry, io.Reader) error) error {
		box, err := w.p.find(ctx, w.id)
		if err != nil {
			return err
		}
		if !isOurs(w.id) {
			return w.blame(ctx, copier{w.p.engine, box.container}.export(ctx, visit))
		}
		return w.blame(ctx, w.export(ctx, box, visit))
	}
}

func (w workspace) export(ctx context.Context, box sandbox, visit func(lifecycle.Entry, io.Reader) error) error {
	sh, err := w.p.enterReader(ctx, box)
	if err != nil {
		return err
	}
	defer sh.Close()
	sockets, err := readSockets(sh.start(ctx, "sockets"))
	if err != nil {
		return err
	}
	visitSockets := func(dir lifecycle.Path) error {
		for _, path := range sockets[dir] {
			if err := visit(lifecycle.Entry{Path: path, Type: lifecycle.TypeOther}, nil); err != nil {
				return err
			}
		}
		return nil
	}
	if err := visitSockets(lifecycle.Root); err != nil {
		return err
	}
	pack := func() (io.ReadCloser, error) { return io.NopCloser(sh.start(ctx, "pack")), nil }
	return tarstream.Read(pack, ".")(func(entry lifecycle.Entry, content io.Reader) error {
		if err := visit(entry, content); err != nil {
			return err
		}
		return visitSockets(entry.Path)
	})
}

// readSockets returns the sockets in each folder.
func readSockets(found io.Reader) (map[lifecycle.Path][]lifecycle.Path, error) {
	sockets, names := map[lifecycle.Path][]lifecycle.Path{}, bufio.NewReaderSize(found, maxAnswer)
	for count := 0; ; count++ {
		name, err := names.ReadSlice(0)
		if errors.Is(err, io.EOF) || onlyVanished(err) {
			return sockets, nil
		}
		if err != nil {
			return nil, err
		}
		path, err := lifecycle.ParsePath(string(lifecycle.Root) + "/" + strings.TrimSuffix(string(name), "\x00"))
		if err == nil && count < maxSockets {
			sockets[path.Parent()] = append(sockets[path.Parent()], path)
		}
	}
}

func (w workspace) Import(ctx context.Context, tree lifecycle.Tree) error {
	sh, box, err := w.working(ctx, nil, "")
	if err != nil {
		return err
	}
	defer sh.Close()
	return w.interrupted(ctx, w.unpack(ctx, sh, box, lifecycle.Root.Name(), tree))
}
