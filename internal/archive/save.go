package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// saver stores each blob that the session's ready checkpoints do not have. A blob
// that merely lies in a pack will not do, since collection may be deleting it.
type saver struct {
	*reader
	req   fleet.SaveRequest
	packs *packWriter
	// shared are blobs of ready checkpoints. It is complete only once it had to be.
	shared   hashSet
	complete bool
	// zipParent means that the files of the checkpoint before have no blobs to share.
	zipParent bool
}

func (s session) saver(ctx context.Context, req fleet.SaveRequest) (*saver, error) {
	if err := ident.Check("checkpoint id", string(req.Checkpoint.ID)); err != nil {
		return nil, err
	}
	return &saver{reader: s.reader(ctx), req: req, packs: s.packWriter(ctx, req.Checkpoint.ID), shared: hashSet{}}, nil
}

// discard removes the packs of a save that gives no checkpoint.
func (sv *saver) discard() {
	_ = sv.packs.storing.Wait() // So that the last pack goes too.
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(sv.ctx), 10*time.Second)
	defer cancel()
	_ = sv.remove(cleanup, sv.packs.names...) // Collection finds what this misses.
}

func (s session) Save(ctx context.Context, req fleet.SaveRequest) (fleet.Contents, error) {
	sv, err := s.saver(ctx, req)
	if err != nil {
		return fleet.Contents{}, err
	}
	defer sv.Close()
	contents, err := sv.writeBlobs()
	if err != nil {
		sv.discard()
		return fleet.Contents{}, err
	}
	// From here on the checkpoint may be whole, so only collection may delete it.
	checkpoint := req.Checkpoint
	checkpoint.Contents = contents
	checkpoint.Size += int64(len(seal(recordOf(checkpoint, req.Owner))))
	if err := s.Claim(ctx, checkpoint, req.Owner); err != nil {
		return fleet.Contents{}, err
	}
	s.indexWritten(ctx, sv.index, sv.packs.written)
	return checkpoint.Contents, nil
}

func (sv *saver) writeBlobs() (_ fleet.Contents, err error) {
	if sv.index, err = sv.currentIndex(sv.ctx); err != nil {
		return fleet.Contents{}, err
	}
	before, err := sv.readParent()
	if err != nil {
		return fleet.Contents{}, err
	}
	how := scan{store: sv.store, before: before, stored: sv.stored, watch: true, busy: sv.req.Busy}
	b, err := sv.scan(sv.req.Source, how)
	if err != nil {
		return fleet.Contents{}, err
	}
	if part := sv.req.Source.Part; part != nil && !sv.zipParent {
		b.fillIn(before, part)
	}
	if before, err = sv.rehash(before, b.nodes); err != nil {
		return fleet.Contents{}, err
	}
	contents := b.contents
	contents.Changes = compare(before, b.nodes, nil).Count()
	for _, n := range b.nodes {
		n.countIn(&contents, 1)
	}
	// A save that had to store something again is worth keeping: it has mended damage.
	if sv.req.IfChanged && contents.Changes.Total() == 0 && len(sv.packs.has) == 0 {
		return fleet.Contents{}, fleet.ErrUnchanged
	}
	for _, list := range b.lists {
		if _, err := sv.storeBlob(list); err != nil {
			return fleet.Contents{}, err
		}
	}
	root, err := writeManifest(b.nodes, sv.storeBlob)
	if err == nil {
		err = cmp.Or(sv.packs.finish(), sv.ctx.Err())
	}
	contents.Format, contents.SHA256, contents.Size = formatOf(b.nodes), root.String(), sv.packs.size
	return contents, err
}

// readParent takes a damaged parent for none, so that saving goes on.
func (sv *saver) readParent() ([]*node, error) {
	i := slices.IndexFunc(sv.req.Ready, func(c fleet.Checkpoint) bool { return c.ID == sv.req.Checkpoint.Parent })
	if sv.complete = sv.req.ReadBack; i < 0 {
		return nil, nil
	}
	parent := sv.req.Ready[i]
	if parent.Format < fleet.FormatPacked {
		sv.zipParent = true
		nodes, err := sv.nodesOf(parent)
		return nodes, unlessDamage(err)
	}
	pages, err := sv.root(parent)
	var nodes []*node
	if err == nil {
		nodes, err = sv.nodes(pages...)
	}
	if err != nil {
		return nil, unlessDamage(err)
	}
	if sv.req.ReadBack {
		return nodes, unlessDamage(sv.verify(parent, sv.shared))
	}
	for _, page := range pages {
		sv.shared.add(page.hash)
	}
	return nodes, nil
}

func (sv *saver) storeBlob(data []byte) (hash, error) {
	h := hashOf(data)
	return h, sv.store(h, data)
}

func hashOf(data []byte) hash { return sha256.Sum256(data) }

func (sv *saver) store(h hash, data []byte) error {
	if !sv.index.has(h) {
		return sv.packs.add(h, data)
	}
	if !sv.shared.has(h) && !sv.complete {
		sv.complete = true
		reached := newReach()
		for _, ready := range sv.req.Ready {
			if err := reached.add(sv.reader, ready, func(h hash) { sv.shared.add(h) }); unlessDamage(err) != nil {
				return err
			}
		}
	}
	if sv.shared.has(h) {
		return nil
	}
	return sv.packs.add(h, data)
}

// stored reports whether all of a file of the parent is still in a pack. Where the
// request asks for it, the file must also have been read back whole.
func (sv *saver) stored(n *node) (bool, error) {
	has := sv.index.has
	if sv.req.ReadBack {
		has = sv.shared.has
	}
	if !n.chunked {
		return !n.hasContent() || has(n.content), nil
	}
	chunks, err := sv.chunks(n)
	missing := func(c chunk) bool { return !c.isHole() && !has(c.hash) }
	return err == nil && !slices.ContainsFunc(chunks, missing), unlessDamage(err)
}
