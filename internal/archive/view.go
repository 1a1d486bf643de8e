package archive

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// viewPages bounds the pages that one view remembers.
const viewPages = 64

// packedView reads only the pages of a manifest that it is asked about.
type packedView struct {
	session
	checkpoint fleet.Checkpoint

	mu    sync.Mutex
	root  []pageRef
	pages map[hash][]*node
}

// from visits the nodes from a path on, until visit returns false.
func (v *packedView) from(ctx context.Context, path workspace.Path, visit func(*node) bool) error {
	r := v.reader(ctx)
	defer r.Close()
	root, err := v.rootOf(r)
	if err != nil {
		return err
	}
	first, exact := slices.BinarySearchFunc(root, path, func(page pageRef, path workspace.Path) int { return comparePaths(page.first, path) })
	if !exact {
		first = max(first-1, 0)
	}
	for _, ref := range root[first:] {
		nodes, err := v.page(r, ref)
		if err != nil {
			return err
		}
		start, _ := slices.BinarySearchFunc(nodes, path, compareNodeTo)
		for _, n := range nodes[start:] {
			if !visit(n) {
				return nil
			}
		}
	}
	return nil
}

func (v *packedView) rootOf(r *reader) (_ []pageRef, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.root == nil {
		v.root, err = r.root(v.checkpoint)
	}
	return v.root, err
}

func (v *packedView) page(r *reader, ref pageRef) (_ []*node, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.pages[ref.hash] == nil {
		if v.pages == nil || len(v.pages) == viewPages {
			v.pages = map[hash][]*node{}
		}
		v.pages[ref.hash], err = r.nodes(ref)
	}
	return v.pages[ref.hash], err
}

func (v *packedView) node(ctx context.Context, path workspace.Path) (found *node, _ error) {
	err := v.from(ctx, path, func(n *node) bool {
		found = n
		return false
	})
	if err == nil && (found == nil || found.Path != path || found.leftOut()) {
		err = fs.ErrNotExist
	}
	return found, err
}

// shown stamps a file by its content, so that its versions can be told apart.
func (n *node) shown() workspace.Entry {
	entry := n.Entry
	entry.Stamp = workspace.Stamp(bigEndian.Uint64(n.content[:]))
	return entry
}

func (v *packedView) lookup(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	if path == workspace.Root {
		return workspace.Entry{Path: path, Type: workspace.TypeDir, Mode: 0o755, Modified: v.checkpoint.Created}, nil
	}
	n, err := v.node(ctx, path)
	if err != nil {
		return workspace.Entry{}, err
	}
	return n.shown(), nil
}

func (v *packedView) list(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) (stopped error) {
	err := v.from(ctx, dir+"/", func(n *node) bool {
		inside := parentOf(n.Path) == dir
		if inside && !n.leftOut() {
			stopped = visit(n.shown())
		}
		return inside && stopped == nil
	})
	if err != nil {
		return err
	}
	return stopped
}

func (v *packedView) read(ctx context.Context, file workspace.Path, offset, length int64) (io.ReadCloser, error) {
	n, err := v.node(ctx, file)
	if err != nil {
		return nil, err
	}
	content := &contentReader{reader: v.reader(ctx)}
	if err := content.open(n, offset, length); err != nil {
		_ = content.Close()
		return nil, err
	}
	return content, nil
}
