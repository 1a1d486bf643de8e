package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (s session) Tree(ctx context.Context, checkpoint fleet.Checkpoint, only func(workspace.Entry) bool) workspace.Tree {
	whole := s.packedTree(ctx, checkpoint, only)
	if isZip(checkpoint) {
		whole = s.zipTree(ctx, checkpoint)
	}
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return whole(func(entry workspace.Entry, content io.Reader) error {
			if only != nil && !only(entry) {
				return nil
			}
			return visit(entry, content)
		})
	}
}

// packedTree gives folders and links first, and then files in the order in which
// they are stored, so that each pack takes one request.
func (s session) packedTree(ctx context.Context, checkpoint fleet.Checkpoint, only func(workspace.Entry) bool) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		r := s.reader(ctx)
		defer r.Close()
		nodes, err := r.manifest(checkpoint)
		if err != nil {
			return err
		}
		var files []*node
		// open has every folder so far, and says whether the caller wants its contents.
		open := map[workspace.Path]bool{workspace.Root: true}
		for i, n := range nodes {
			wanted, inFolder := open[parentOf(n.Path)]
			switch wanted = wanted && !n.leftOut(); {
			case !inFolder || i > 0 && compareNodes(nodes[i-1], n) >= 0 || wanted && !validName(n.Path[len(parentOf(n.Path))+1:]):
				return damaged("%q is out of place", n.Path)
			case wanted && n.Type == workspace.TypeFile && (only == nil || only(n.Entry)):
				files = append(files, n)
			case wanted && n.Type != workspace.TypeFile:
				err := visit(n.Entry, nil)
				if wanted = err == nil; !wanted && !errors.Is(err, fs.SkipDir) {
					return err
				}
			}
			if n.Type == workspace.TypeDir {
				open[n.Path] = wanted
			}
		}
		return r.visitFiles(files, visit)
	}
}

func validName(name workspace.Path) bool { return name != "" && name != "." && name != ".." }

func (r *reader) visitFiles(files []*node, visit func(workspace.Entry, io.Reader) error) error {
	slices.SortStableFunc(files, func(a, b *node) int { return r.index.compare(a.content, b.content) })
	content := &contentReader{reader: r}
	for _, n := range files {
		if err := errors.Join(r.ctx.Err(), content.open(n, 0, n.Size)); err != nil {
			return err
		}
		if err := visit(n.Entry, lentContent{content, content}); err != nil {
			return err
		}
	}
	return nil
}

// lentContent has no Close, which is ours to call.
type lentContent struct {
	io.Reader
	workspace.HoleSkipper
}
