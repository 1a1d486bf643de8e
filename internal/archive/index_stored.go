package archive

import (
	"context"
	"hash/crc32"
	"slices"
)

// In a bucket each pack's header costs a request, so a session's headers are also kept
// together in one object. It is only a copy. Packs never change, so any version of it is
// right about those that it has, and what it lacks is read from the packs themselves.
//
// It holds the magic, then for each pack the length of its name in one byte, the name and
// the header, and at last a CRC-32 of all that.
const (
	indexMagic = "SBI1"
	// manyHeaders is how many packs the stored index may lack before a save rewrites it.
	manyHeaders = 8
	// maxStoredIndex has room for seven million blobs.
	maxStoredIndex = 256 << 20
)

func findStoredIndex(objects []Object) (Object, bool) {
	i := slices.IndexFunc(objects, func(object Object) bool { return object.Name == indexName })
	if i < 0 {
		return Object{}, false
	}
	return objects[i], true
}

// readStoredIndex returns no packs if the object cannot be read, for any reason.
func (s session) readStoredIndex(ctx context.Context, object Object) []*pack {
	if object.Size > maxStoredIndex {
		return nil
	}
	from := s.objectCursor(ctx, object, new(int64))
	defer from.close()
	data := make([]byte, object.Size)
	if _, err := from.ReadAt(data, 0); err != nil {
		return nil
	}
	return decodeIndex(data)
}

func decodeIndex(data []byte) (packs []*pack) {
	end := len(data) - crc32.Size
	if end < len(indexMagic) || string(data[:len(indexMagic)]) != indexMagic {
		return nil
	}
	if crc32.ChecksumIEEE(data[:end]) != bigEndian.Uint32(data[end:]) {
		return nil
	}
	for rest := data[len(indexMagic):end]; len(rest) > 0; {
		nameEnd := 1 + int(rest[0])
		if nameEnd > len(rest) {
			return nil
		}
		name, header := string(rest[1:nameEnd]), rest[nameEnd:]
		size, err := sizeOfHeader(header)
		if err != nil || size > len(header) {
			return nil
		}
		blobs, err := parseHeader(header[:size], maxPack)
		if err != nil || len(blobs) == 0 {
			return nil
		}
		p := &pack{Object: Object{name, blobs[len(blobs)-1].end()}, blobs: blobs}
		p.indexed.Store(true)
		packs, rest = append(packs, p), header[size:]
	}
	return packs
}

func encodeIndex(packs []*pack) []byte {
	data := []byte(indexMagic)
	var entries []byte
	for _, p := range packs {
		entries = entries[:0]
		for _, blob := range p.blobs {
			entries = bigEndian.AppendUint32(append(entries, blob.hash[:]...), blob.length)
		}
		data = append(data, byte(len(p.Name))) //nolint:gosec // indexable has checked it.
		data = append(data, p.Name...)
		data = append(data, encodeHeader(entries)...)
	}
	return bigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// indexable returns the packs that are whole, and whose sizes therefore follow from their headers.
func (x *index) indexable() []*pack {
	return slices.DeleteFunc(slices.Clone(x.packs), func(p *pack) bool {
		return len(p.blobs) == 0 || p.blobs[len(p.blobs)-1].end() != p.Size || len(p.Name) > 255
	})
}

func (s session) writeStoredIndex(ctx context.Context, packs []*pack) error {
	if err := s.put(ctx, indexName, encodeIndex(packs)); err != nil {
		return err
	}
	for _, p := range packs {
		p.indexed.Store(true)
	}
	return nil
}

// indexWritten follows a save that began with an index, so that the next one need not fetch
// the headers of its packs. If that fails, the checkpoint is none the worse.
func (s session) indexWritten(ctx context.Context, before *index, written []*pack) {
	// A reader's new listing may have found some of them already.
	written = slices.DeleteFunc(slices.Clone(written), func(p *pack) bool {
		return slices.ContainsFunc(before.packs, func(had *pack) bool { return had.Name == p.Name })
	})
	after := before.with(written)
	s.indexes.put(s.dir, after)
	if !s.IsRemote() {
		return
	}
	all := after.indexable()
	lacking := slices.DeleteFunc(slices.Clone(all), func(p *pack) bool { return p.indexed.Load() })
	if len(lacking) >= manyHeaders {
		_ = s.writeStoredIndex(ctx, all)
	}
}

// trimStoredIndex follows a collection, so that not even the hashes of what it deleted are left.
func (s session) trimStoredIndex(ctx context.Context) error {
	objects, err := s.objects(ctx)
	if err != nil {
		return err
	}
	stored, found := findStoredIndex(objects)
	if !found {
		return nil
	}
	listed := map[Object]bool{}
	for _, object := range objects {
		listed[object] = true
	}
	had := s.readStoredIndex(ctx, stored)
	kept := slices.DeleteFunc(slices.Clone(had), func(p *pack) bool { return !listed[p.Object] })
	switch {
	case len(kept) == 0:
		return s.remove(ctx, indexName)
	case len(kept) < len(had):
		return s.writeStoredIndex(ctx, kept)
	}
	return nil
}
