package shellfs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxSockets bounds how many sockets an export takes note of.
const maxSockets = 10_000

// Export streams tar's output, so it works on a full disk. A sandbox in which
// nothing has made /workspace yet gives an empty tree.
func (f FS) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		sockets, err := f.sockets(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		visitSockets := func(dir workspace.Path) error {
			for _, path := range sockets[dir] {
				if err := visit(workspace.Entry{Path: path, Type: workspace.TypeOther}, nil); err != nil {
					return err
				}
			}
			return nil
		}
		if err := visitSockets(workspace.Root); err != nil {
			return err
		}
		pack := func() (io.ReadCloser, error) {
			output, err := f.Start(ctx, "pack /workspace")
			return packed{output}, err
		}
		err = tarstream.Read(pack, ".")(func(entry workspace.Entry, content io.Reader) error {
			if err := visit(entry, content); err != nil {
				return err
			}
			return visitSockets(entry.Path)
		})
		if _, failed := errors.AsType[*ExitError](err); failed {
			return toolFailure(err)
		}
		return err
	}
}

// sockets returns the sockets in each folder, so that an archive can note them.
func (f FS) sockets(ctx context.Context) (map[workspace.Path][]workspace.Path, error) {
	output, err := f.Start(ctx, "sockets")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	sockets, names := map[workspace.Path][]workspace.Path{}, bufio.NewReaderSize(output, maxShortOutput)
	for count := 0; ; count++ {
		name, err := names.ReadSlice(0)
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a good end.
			return sockets, nil
		} else if err != nil {
			return nil, f.explain(workspace.Root, err)
		}
		path, err := workspace.ParsePath(string(workspace.Root) + "/" + strings.TrimSuffix(string(name), "\x00"))
		if err == nil && count < maxSockets {
			sockets[path.Parent()] = append(sockets[path.Parent()], path)
		}
	}
}

// packed is tar's output, which is whole even if files vanished while it ran.
type packed struct{ io.ReadCloser }

// harmless matches what the tars of GNU and busybox say of a workspace that is in use.
var harmless = regexp.MustCompile(`(: No such file or directory|File removed before we read it|file changed as we read it|socket ignored|` +
	`error exit delayed from previous errors|Exiting with failure status due to previous errors)$`)

func (p packed) Read(into []byte) (int, error) {
	n, err := p.ReadCloser.Read(into)
	exit, failed := errors.AsType[*ExitError](err)
	if !failed || !strings.Contains(exit.Stderr, "No such file") {
		return n, err
	}
	for line := range strings.SplitSeq(exit.Stderr, "\n") {
		if !harmless.MatchString(line) {
			return n, err
		}
	}
	return n, io.EOF
}
