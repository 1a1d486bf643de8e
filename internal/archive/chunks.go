package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/restic/chunker"

	"github.com/sandboard/sandboard/internal/dirsync"
)

// A large file is cut where its content says so, so an edit leaves the other chunks
// as they were. These settings decide a file's hash, so they must never change.
const (
	minChunk, maxChunk = 512 << 10, 2 << 20
	chunkSpacingBits   = 19
	// polynomial is irreducible, and of degree 53.
	polynomial chunker.Pol = 0x237cb4f8888c3d
)

var chunkBuffers = sync.Pool{New: func() any { return new([2 * maxChunk]byte) }}

// split visits a file's chunks. Each is valid until visit returns.
//
// Zeros are always cut into chunks of minChunk. A run of those is visited as one hole,
// with no data, unless it is the file's first chunk. So the chunks depend only on the
// file's bytes, and not on whether its zeros were read or passed over.
func split(content io.Reader, visit func(data []byte, hole int64) error) error {
	buffer := chunkBuffers.Get().(*[2 * maxChunk]byte)
	defer chunkBuffers.Put(buffer)
	s := splitter{content: content, buffer: buffer[:], rest: buffer[:0]}
	for first := true; ; first = false {
		if err := s.fill(); err != nil {
			return err
		}
		if len(s.rest) == 0 {
			return nil
		}
		data, hole := s.next(first)
		if err := visit(data, hole); err != nil {
			return err
		}
	}
}

type splitter struct {
	content io.Reader
	buffer  []byte
	// rest has been read and not yet cut. It is followed by a number of zeros.
	rest  []byte
	zeros int64
	ended bool
}

// fill makes rest long enough for any chunk, unless the file ends first.
func (s *splitter) fill() error {
	if len(s.rest) >= maxChunk || s.ended && s.zeros == 0 {
		return nil
	}
	s.rest = s.buffer[:copy(s.buffer, s.rest)]
	for len(s.rest) < maxChunk && (s.zeros > 0 || !s.ended) {
		free := s.buffer[len(s.rest):]
		n := int(min(s.zeros, int64(len(free))))
		clear(free[:n])
		s.zeros -= int64(n)
		if n == 0 {
			var err error
			n, s.zeros, err = dirsync.ReadData(s.content, free)
			s.ended = err == io.EOF //nolint:errorlint // Only a bare EOF is the end of a stream.
			if err != nil && !s.ended {
				return err
			}
		}
		s.rest = s.buffer[:len(s.rest)+n]
	}
	return nil
}

// next cuts off a chunk, or else part of a hole.
func (s *splitter) next(first bool) (data []byte, hole int64) {
	if first || len(s.rest) < minChunk || !dirsync.AllZeros(s.rest[:minChunk]) {
		data = s.rest[:chunkLength(s.rest)]
		s.rest = s.rest[len(data):]
		return data, 0
	}
	if s.zeros > 0 && dirsync.AllZeros(s.rest) {
		hole = s.zeros - s.zeros%minChunk
		s.zeros -= hole
	}
	s.rest = s.rest[minChunk:]
	return nil, hole + minChunk
}

func chunkLength(data []byte) int {
	if len(data) > minChunk {
		cutter := chunker.NewBase(polynomial, chunker.WithBaseBoundaries(minChunk, maxChunk), chunker.WithBaseAverageBits(chunkSpacingBits))
		if at := cutter.NextSplitPoint(data); at > 0 {
			return at
		}
	}
	return len(data)
}

// zeroBytes counts the zeros in a chunk that fill whole blocks of its file, and so take no room on a disk.
func zeroBytes(data []byte, offset int64) (n int64) {
	head := min(int(-offset&(dirsync.BlockSize-1)), len(data))
	if dirsync.AllZeros(data[:head]) {
		n = int64(head)
	}
	for block := range slices.Chunk(data[head:], dirsync.BlockSize) {
		if dirsync.AllZeros(block) {
			n += int64(len(block))
		}
	}
	return n
}

// chunk is an item of a file's list. A hole has the zero hash, and no blob.
type chunk struct {
	hash hash
	size int64
}

func (c chunk) isHole() bool { return c.hash == hash{} }

// zeroChunk is minChunk of zeros. Format 2 has one of these for each such part of a hole.
var zeroChunk = sync.OnceValue(func() chunk { return chunk{sha256.Sum256(make([]byte, minChunk)), minChunk} })

// chunkList is a file's chunks, in order.
type chunkList []chunk

// add joins holes, so that a file's list is the same however it was read or stored.
func (list chunkList) add(c chunk) chunkList {
	if len(list) == 0 {
		return chunkList{c}
	}
	if c == zeroChunk() {
		c.hash = hash{}
	}
	if last := &list[len(list)-1]; c.isHole() && last.isHole() {
		last.size += c.size
		return list
	}
	return append(list, c)
}

func (list chunkList) encode() (blob []byte) {
	for _, c := range list {
		blob = binary.AppendVarint(append(blob, c.hash[:]...), c.size)
	}
	return blob
}

// chunks returns the parts of a file, of which an empty one has none.
func (r *reader) chunks(n *node) (all chunkList, _ error) {
	if !n.hasContent() {
		return nil, nil
	} else if !n.chunked {
		return chunkList{{n.content, n.Size}}, nil
	}
	list, err := r.blob(nil, n.content, string(n.Path))
	if err != nil {
		return nil, err
	}
	d, size := newDecoder(list), int64(0)
	for d.more() {
		c := chunk{d.hash(), d.number()}
		d.bad = d.bad || c.size <= 0
		size += c.size
		all = all.add(c)
	}
	d.bad = d.bad || size != n.Size
	return all, d.err()
}
