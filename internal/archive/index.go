package archive

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// index says where a session's blobs are. It is made from the headers of the packs
// of one listing, and never changed.
type index struct {
	packs []*pack
	first map[hash]place
	// others are further copies, which a crash or a repair can leave.
	others map[hash][]place
	// unlisted are packs that were written after the listing. Only the next index uses them.
	unlisted []*pack
}

// place is a pack's number in an index, and a blob's in that pack.
type place struct{ pack, blob int32 }

func (x *index) entries() int { return len(x.first) }

func (x *index) has(h hash) bool {
	_, found := x.first[h]
	return found
}

// compare orders blobs as they are stored, which is the quickest way to read them.
func (x *index) compare(a, b hash) int {
	at, other := x.first[a], x.first[b]
	if at.pack != other.pack {
		return int(at.pack - other.pack)
	}
	return int(at.blob - other.blob)
}

func (x *index) blob(at place) packedBlob { return x.packs[at.pack].blobs[at.blob] }

// currentIndex lists the session's folder.
func (s session) currentIndex(ctx context.Context) (*index, error) {
	objects, err := s.objects(ctx)
	if err != nil {
		return nil, err
	}
	return s.indexOf(ctx, objects)
}

// indexOf reads only the packs that neither the last index nor the stored one has.
func (s session) indexOf(ctx context.Context, objects []Object) (*index, error) {
	last, known := s.indexes.get(s.dir), map[Object]*pack{}
	if last == nil {
		last = &index{}
	}
	stored, isStored := findStoredIndex(objects)
	for _, p := range slices.Concat(last.packs, last.unlisted) {
		if p.blobs != nil {
			known[p.Object] = p
		}
		if !isStored {
			p.indexed.Store(false)
		}
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(object Object) bool { return !strings.HasSuffix(object.Name, packSuffix) })
	unknown := slices.DeleteFunc(slices.Clone(objects), func(object Object) bool { return known[object] != nil })
	if isStored && !s.ownHeaders && (len(known) == 0 || len(unknown) >= manyHeaders) {
		for _, p := range s.readStoredIndex(ctx, stored) {
			known[p.Object] = p
		}
	}
	packs := make([]*pack, len(objects))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, object := range objects {
		if packs[i] = known[object]; packs[i] == nil {
			reads.Go(func() (err error) {
				if packs[i], err = s.readPack(ctx, object); errors.Is(err, ErrMissing) {
					packs[i] = nil // It has just been collected.
				}
				return unlessDamage(err)
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	if packs = slices.DeleteFunc(packs, func(p *pack) bool { return p == nil }); slices.Equal(packs, last.packs) {
		return last, nil
	}
	x := newIndex(packs)
	s.indexes.put(s.dir, x)
	return x, nil
}

// parallelReads hides the latency of a bucket.
const parallelReads = 8

func unlessDamage(err error) error {
	if isDamage(err) {
		return nil
	}
	return err
}

func newIndex(packs []*pack) *index {
	count := 0
	for _, p := range packs {
		count += len(p.blobs)
	}
	x := &index{packs: packs, first: make(map[hash]place, count), others: map[hash][]place{}}
	for i, p := range packs {
		for j, blob := range p.blobs {
			if at := (place{int32(i), int32(j)}); x.has(blob.hash) { //nolint:gosec // Both are far smaller.
				x.others[blob.hash] = append(x.others[blob.hash], at)
			} else {
				x.first[blob.hash] = at
			}
		}
	}
	return x
}
