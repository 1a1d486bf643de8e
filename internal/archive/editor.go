package archive

import (
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// editor changes a manifest, and reads and writes only the pages that it touches. So its
// cost follows the size of a change, and not that of the workspace.
type editor struct {
	reader *reader
	pages  []*page
	// loaded is called with the nodes of each page that is read.
	loaded func([]*node)
	// edits are not yet in the pages. Nil stands for a removal.
	edits map[workspace.Path]*node
}

// page holds the paths from its first up to that of the next page.
type page struct {
	pageRef
	nodes []*node
	// read means that nodes is set, and changed that the hash no longer fits them.
	read, changed bool
}

func newEditor(r *reader, base fleet.Checkpoint, loaded func([]*node)) (*editor, error) {
	refs, err := r.root(base)
	e := &editor{reader: r, loaded: loaded, edits: map[workspace.Path]*node{}}
	for _, ref := range refs {
		e.pages = append(e.pages, &page{pageRef: ref})
	}
	return e, err
}

func (e *editor) load(p *page) (err error) {
	if p.read {
		return nil
	}
	if p.nodes, err = e.reader.nodes(p.pageRef); err != nil {
		return err
	}
	p.read = true
	e.loaded(p.nodes)
	return nil
}

// pageOf returns the number of the page that a path belongs in.
func (e *editor) pageOf(path workspace.Path) int {
	i, exact := slices.BinarySearchFunc(e.pages, path, func(p *page, path workspace.Path) int {
		return comparePaths(p.first, path)
	})
	if exact {
		return i
	}
	return max(i-1, 0)
}

// from visits the nodes from a path on, as they were before the edits, until visit returns false.
func (e *editor) from(path workspace.Path, visit func(*node) bool) error {
	for _, p := range e.pages[e.pageOf(path):] {
		if err := e.load(p); err != nil {
			return err
		}
		start, _ := slices.BinarySearchFunc(p.nodes, path, compareNodeTo)
		for _, n := range p.nodes[start:] {
			if !visit(n) {
				return nil
			}
		}
	}
	return nil
}

func compareNodeTo(n *node, path workspace.Path) int { return comparePaths(n.Path, path) }

// all visits every node as it was before the edits.
func (e *editor) all(visit func(*node)) error {
	return e.from(workspace.Root+"/", func(n *node) bool {
		visit(n)
		return true
	})
}

// before returns a path's node as it was before the edits, or nil.
func (e *editor) before(path workspace.Path) (*node, error) {
	if len(e.pages) == 0 {
		return nil, nil
	}
	p := e.pages[e.pageOf(path)]
	if err := e.load(p); err != nil {
		return nil, err
	}
	if i, found := slices.BinarySearchFunc(p.nodes, path, compareNodeTo); found {
		return p.nodes[i], nil
	}
	return nil, nil
}

// now returns a path's node with the edits, or nil.
func (e *editor) now(path workspace.Path) (*node, error) {
	if n, edited := e.edits[path]; edited {
		return n, nil
	}
	return e.before(path)
}

// below visits all that a folder held before the edits.
func (e *editor) below(dir workspace.Path, visit func(*node)) error {
	for folders := []workspace.Path{dir}; len(folders) > 0; folders = folders[1:] {
		err := e.from(folders[0]+"/", func(n *node) bool {
			inside := parentOf(n.Path) == folders[0]
			if inside && n.Type == workspace.TypeDir {
				folders = append(folders, n.Path)
			}
			if inside {
				visit(n)
			}
			return inside
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// holdsOthers reports whether a node is a folder whose contents are saved.
func (n *node) holdsOthers() bool { return n != nil && n.Type == workspace.TypeDir && !n.leftOut() }

// put replaces a path, or with nil removes it. What a folder held goes with it.
func (e *editor) put(path workspace.Path, n *node) error {
	old, err := e.before(path)
	if err != nil {
		return err
	}
	e.edits[path] = n
	if !old.holdsOthers() || n.holdsOthers() {
		return nil
	}
	return e.below(path, func(inner *node) { e.edits[inner.Path] = nil })
}

// settle moves the edits into the pages, and returns the nodes that they replaced and their own, in order.
// It fails unless the result is a tree, since the edits may come from a hostile program.
func (e *editor) settle() (before, after []*node, _ error) {
	paths := slices.SortedFunc(maps.Keys(e.edits), comparePaths)
	for _, path := range paths {
		if parent := parentOf(path); e.edits[path] != nil && parent != workspace.Root {
			if n, err := e.now(parent); err != nil {
				return nil, nil, err
			} else if !n.holdsOthers() {
				return nil, nil, errBadPatch
			}
		}
	}
	if len(e.pages) == 0 {
		e.pages = []*page{{pageRef: pageRef{first: workspace.Root + "/"}, read: true, changed: true}}
	}
	for len(paths) > 0 {
		at := e.pageOf(paths[0])
		count := len(paths)
		if at+1 < len(e.pages) {
			count, _ = slices.BinarySearchFunc(paths, e.pages[at+1].first, comparePaths)
		}
		p := e.pages[at]
		if err := e.load(p); err != nil {
			return nil, nil, err
		}
		merged := make([]*node, 0, len(p.nodes)+count)
		rest := p.nodes
		for _, path := range paths[:count] {
			i, found := slices.BinarySearchFunc(rest, path, compareNodeTo)
			merged = append(merged, rest[:i]...)
			rest = rest[i:]
			if found {
				before = append(before, rest[0])
				rest = rest[1:]
			}
			if n := e.edits[path]; n != nil {
				merged = append(merged, n)
				after = append(after, n)
			}
		}
		p.nodes = slices.Concat(merged, rest)
		p.changed = true
		paths = paths[count:]
	}
	clear(e.edits)
	return before, after, nil
}

// write stores the pages that have changed, and then the root, whose hash it returns. It cuts
// the pages where a save of the whole would, so that the two share them.
func (e *editor) write(format fleet.Format, store func([]byte) (hash, error)) (hash, error) {
	var pages []*page
	var pending []*node
	for i, p := range e.pages {
		if !p.changed && len(pending) == 0 {
			pages = append(pages, p)
			continue
		}
		if err := e.load(p); err != nil {
			return hash{}, err
		}
		pending = append(pending, p.nodes...)
		for len(pending) > 0 {
			count, closed := pageLength(pending)
			if !closed && i+1 < len(e.pages) {
				break
			}
			ref, err := writePage(pending[:count], store)
			if err != nil {
				return hash{}, err
			}
			pages = append(pages, &page{pageRef: ref, nodes: pending[:count:count], read: true})
			pending = pending[count:]
		}
	}
	e.pages = pages
	refs := make([]pageRef, len(pages))
	for i, p := range pages {
		refs[i] = p.pageRef
	}
	return writeRoot(format, refs, store)
}
