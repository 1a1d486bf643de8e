package archive

import (
	"context"
	"slices"
)

const (
	// openPacks is how many streams one reader keeps open.
	openPacks = 8
	// relists is how often a blob is looked for anew, since collection may be moving it.
	relists = 3
)

// reader reads a session's blobs, for one goroutine. It checks each before it hands
// out a byte of it, so not even part of a file is ever served wrong.
type reader struct {
	session
	ctx context.Context
	// index is nil until it is needed.
	index *index
	// cursors start with the one used last.
	cursors []packCursor
	// packed is the latest blob as it is stored.
	packed []byte
	// read counts the packed bytes so far.
	read int64
}

type packCursor struct {
	pack *pack
	*cursor
}

func (s session) reader(ctx context.Context) *reader {
	return &reader{session: s, ctx: ctx, index: s.indexes.get(s.dir)}
}

func (r *reader) Close() error {
	for _, open := range r.cursors {
		open.close()
	}
	r.cursors = nil
	return nil
}

// blob reuses the memory of into. The blob is called what in an error.
func (r *reader) blob(into []byte, h hash, what string) (data []byte, err error) {
	for try := 0; ; try++ {
		if r.index != nil {
			if data, err = r.anyCopy(into, h, what); !isDamage(err) || try == relists {
				return data, err
			}
		}
		current, listErr := r.currentIndex(r.ctx)
		if listErr != nil {
			return nil, listErr
		} else if current == r.index {
			return nil, err
		}
		r.index = current
	}
}

func (r *reader) anyCopy(into []byte, h hash, what string) ([]byte, error) {
	at, found := r.index.find(h)
	if !found {
		return nil, damaged("%s is missing", what)
	}
	data, err := r.copyAt(into, at, what)
	for _, at := range r.index.others[h] {
		if isDamage(err) {
			data, err = r.copyAt(into, at, what)
		}
	}
	return data, err
}

func (r *reader) copyAt(into []byte, at place, what string) (data []byte, err error) {
	from, blob := r.open(r.index.packs[at.pack]), r.index.blob(at)
	r.packed = slices.Grow(r.packed[:0], int(blob.length))[:blob.length]
	if _, err = from.ReadAt(r.packed, int64(blob.offset)); err == nil {
		data, err = r.codec.unpack(into, r.packed, blob.hash)
	}
	if err != nil {
		return nil, from.readError(what, err)
	}
	r.read += int64(blob.length)
	return data, nil
}

func (r *reader) open(p *pack) *cursor {
	i := slices.IndexFunc(r.cursors, func(open packCursor) bool { return open.pack == p })
	if i < 0 {
		if len(r.cursors) == openPacks {
			r.cursors[openPacks-1].close()
			r.cursors = r.cursors[:openPacks-1]
		}
		i, r.cursors = len(r.cursors), append(r.cursors, packCursor{p, r.objectCursor(r.ctx, p.Object, &r.read)})
	}
	found := r.cursors[i]
	copy(r.cursors[1:], r.cursors[:i])
	r.cursors[0] = found
	return found.cursor
}
