package archive

import (
	"bytes"
	"cmp"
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
func split(content io.Reader, visit func([]byte) error) error {
	buffer := chunkBuffers.Get().(*[2 * maxChunk]byte)
	defer chunkBuffers.Put(buffer)
	for kept := 0; ; {
		n, readErr := dirsync.ReadFull(content, buffer[kept:])
		if readErr != nil && readErr != io.EOF { //nolint:errorlint // Only a bare EOF is the end of a stream.
			return readErr
		}
		rest := buffer[:kept+n]
		for len(rest) >= maxChunk || readErr != nil && len(rest) > 0 {
			size := chunkLength(rest)
			if err := visit(rest[:size]); err != nil {
				return err
			}
			rest = rest[size:]
		}
		if readErr != nil {
			return nil
		}
		kept = copy(buffer[:], rest)
	}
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

var zeroBlock [64 << 10]byte

// zeroBytes counts the whole blocks of zeros in a chunk.
func zeroBytes(data []byte) (n int64) {
	for block := range slices.Chunk(data, len(zeroBlock)) {
		if bytes.Equal(block, zeroBlock[:]) {
			n += int64(len(block))
		}
	}
	return n
}

type chunk struct {
	hash hash
	size int64
}

func (c chunk) appendTo(list []byte) []byte {
	return binary.AppendVarint(append(list, c.hash[:]...), c.size)
}

// chunks returns the parts of a file, of which an empty one has none.
func (r *reader) chunks(n *node) (all []chunk, _ error) {
	if !n.hasContent() {
		return nil, nil
	} else if !n.chunked {
		return []chunk{{n.content, n.Size}}, nil
	}
	list, err := r.blob(nil, n.content, string(n.Path))
	if err != nil {
		return nil, err
	}
	d, size := newDecoder(list), int64(0)
	for d.more() {
		c := chunk{d.hash(), d.number()}
		all, size, d.bad = append(all, c), size+c.size, d.bad || c.size <= 0
	}
	d.bad = d.bad || size != n.Size
	return all, d.err()
}

// contentReader reads files, one at a time.
type contentReader struct {
	*reader
	name   string
	chunks []chunk
	// skip is how much comes before the range, and left how much of the range is still to come.
	skip, left int64
	// data is the chunk whose hash is held, which the next is likely to equal in a
	// sparse or a copied file. ready is what is left to hand out of it.
	data, ready []byte
	held        hash
}

// open makes Read give up to length bytes of a file, from offset.
func (c *contentReader) open(n *node, offset, length int64) (err error) {
	c.name, c.ready, c.skip = string(n.Path), nil, min(offset, n.Size)
	c.left = min(length, n.Size-c.skip)
	c.chunks, err = c.reader.chunks(n)
	return err
}

func (c *contentReader) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	if len(c.ready) == 0 {
		if err := cmp.Or(c.ctx.Err(), c.load()); err != nil {
			return 0, err
		}
	}
	n := copy(p[:min(int64(len(p)), c.left)], c.ready)
	c.ready, c.left = c.ready[n:], c.left-int64(n)
	return n, nil
}

func (c *contentReader) load() (err error) {
	for c.skip >= c.chunks[0].size {
		c.skip, c.chunks = c.skip-c.chunks[0].size, c.chunks[1:]
	}
	next := c.chunks[0]
	if next.hash != c.held {
		c.held = hash{}
		if c.data, err = c.blob(c.data, next.hash, c.name); err != nil {
			return err
		}
		c.held = next.hash
	}
	if int64(len(c.data)) != next.size {
		return damaged("%s has the wrong size", c.name)
	}
	c.ready, c.skip, c.chunks = c.data[c.skip:], 0, c.chunks[1:]
	return nil
}
