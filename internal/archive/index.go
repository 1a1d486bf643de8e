package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// index says where a session's blobs are. It is made from the headers of packs, and never changed.
type index struct {
	packs []*pack
	// first is shared with the indexes that extend this one, which keep the blobs of further packs in later.
	first, later map[hash]place
	// others are further copies, which a crash or a repair can leave.
	others map[hash][]place
}

// place is a pack's number in an index, and a blob's in that pack.
type place struct{ pack, blob int32 }

func (x *index) entries() int { return len(x.first) + len(x.later) }

func (x *index) find(h hash) (place, bool) {
	if at, found := x.first[h]; found {
		return at, true
	}
	at, found := x.later[h]
	return at, found
}

func (x *index) has(h hash) bool {
	_, found := x.find(h)
	return found
}

// compare orders blobs as they are stored, which is the quickest way to read them.
func (x *index) compare(a, b hash) int {
	at, _ := x.find(a)
	other, _ := x.find(b)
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
	for _, p := range last.packs {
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
	x := last.updated(slices.DeleteFunc(packs, func(p *pack) bool { return p == nil }))
	if x != last {
		s.indexes.put(s.dir, x)
	}
	return x, nil
}

// updated returns an index of exactly these packs, which is x itself if that has them.
func (x *index) updated(packs []*pack) *index {
	had := make(map[*pack]bool, len(x.packs))
	for _, p := range x.packs {
		had[p] = true
	}
	added := slices.DeleteFunc(slices.Clone(packs), func(p *pack) bool { return had[p] })
	if len(packs)-len(added) < len(x.packs) {
		return newIndex(packs)
	}
	return x.with(added)
}

// maxLater bounds what each extension of an index must copy.
const maxLater = 2048

// with returns an index that has further packs too.
func (x *index) with(added []*pack) *index {
	if len(added) == 0 {
		return x
	}
	packs := slices.Concat(x.packs, added)
	if len(x.later)+countBlobs(added) > maxLater {
		return newIndex(packs)
	}
	next := &index{packs: packs, first: x.first, later: map[hash]place{}, others: map[hash][]place{}}
	maps.Copy(next.later, x.later)
	maps.Copy(next.others, x.others)
	next.add(len(x.packs), next.later)
	return next
}

// parallelReads hides the latency of a bucket.
const parallelReads = 8

func unlessDamage(err error) error {
	if isDamage(err) {
		return nil
	}
	return err
}

func countBlobs(packs []*pack) (count int) {
	for _, p := range packs {
		count += len(p.blobs)
	}
	return count
}

func newIndex(packs []*pack) *index {
	x := &index{packs: packs, first: make(map[hash]place, countBlobs(packs)), others: map[hash][]place{}}
	x.add(0, x.first)
	return x
}

// add notes the blobs of the packs from one on.
func (x *index) add(from int, into map[hash]place) {
	for i, p := range x.packs[from:] {
		for j, blob := range p.blobs {
			at := place{int32(from + i), int32(j)} //nolint:gosec // Both are far smaller.
			if x.has(blob.hash) {
				x.others[blob.hash] = append(slices.Clip(x.others[blob.hash]), at)
			} else {
				into[blob.hash] = at
			}
		}
	}
}
