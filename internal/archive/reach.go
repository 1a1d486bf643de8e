package archive

import (
	"cmp"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

// reach finds the blobs that checkpoints need, and reads what they share only once.
type reach struct {
	blobs hashSet
	// pages and lists have been read. They are apart from blobs, because a file may hold the same bytes as a page.
	pages, lists hashSet
}

func newReach() reach { return reach{hashSet{}, hashSet{}, hashSet{}} }

// add visits each blob that no earlier checkpoint needed. A zip needs none.
func (all reach) add(r *reader, checkpoint fleet.Checkpoint, visit func(hash)) error {
	if checkpoint.Format < fleet.FormatPacked {
		return nil
	}
	pages, err := r.root(checkpoint)
	if err != nil {
		return err
	}
	need := func(h hash) {
		if all.blobs.add(h) {
			visit(h)
		}
	}
	root, _ := parseHash(checkpoint.SHA256) // It has just been read by this.
	need(root)
	var chunked []*node
	for _, page := range pages {
		if need(page.hash); !all.pages.add(page.hash) {
			continue
		}
		nodes, err := r.nodes(page)
		if err != nil {
			return err
		}
		for _, n := range nodes {
			if n.hasContent() {
				need(n.content)
			}
			if n.chunked && all.lists.add(n.content) {
				chunked = append(chunked, n)
			}
		}
	}
	for _, n := range chunked {
		chunks, err := r.chunks(n)
		if err != nil {
			return err
		}
		for _, c := range chunks {
			if !c.isHole() {
				need(c.hash)
			} else if n.holes == 0 {
				need(zeroChunk().hash) // A release that knows only format 2 would read it.
			}
		}
	}
	return nil
}

// verify reads each blob of a checkpoint that is not yet in good, and adds those
// that are whole. It goes on past damage, and returns the first.
func (r *reader) verify(checkpoint fleet.Checkpoint, good hashSet) error {
	var unread []hash
	err := newReach().add(r, checkpoint, func(h hash) {
		if !good.has(h) {
			unread = append(unread, h)
		}
	})
	if err != nil {
		return err
	}
	slices.SortFunc(unread, r.index.compare)
	var data []byte
	var damage error
	for _, h := range unread {
		what := "a file's content"
		if at, found := r.index.find(h); found {
			what += " in " + r.index.packs[at.pack].Name
		}
		// Only the first damage is worth listing the store again for.
		if damage == nil {
			data, err = r.blob(data, h, what)
		} else {
			data, err = r.anyCopy(data, h, what)
		}
		if unlessDamage(err) != nil {
			return err
		} else if damage = cmp.Or(damage, err); err == nil {
			good.add(h)
		}
	}
	return damage
}
