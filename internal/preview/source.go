package preview

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandboard/sandboard/internal/workspace"
)

// sniffBytes is how much of a file decides what it is.
const sniffBytes = 4096

// source reads parts of a file. On a remote provider each read is a round trip,
// so it keeps the file's head.
type source struct {
	ctx  context.Context
	file workspace.File
	size int64
	head []byte
	// Text starts at start, after any BOM.
	encoding Encoding
	start    int64
	chosen   bool
	// err is the first failure to read, which a parser may hide or reword. It
	// must not be reported as a fault of the content.
	err error
}

func newSource(ctx context.Context, file workspace.File, encoding string, firstPage bool) (*source, error) {
	s := &source{ctx: ctx, file: file, size: file.Entry().Size, chosen: encoding != ""}
	var err error
	if s.encoding, err = encodingNamed(encoding); err != nil {
		return nil, err
	}
	length := int64(sniffBytes)
	if firstPage {
		length += PageBytes
	}
	if s.head, err = s.read(0, length); err != nil {
		return nil, err
	}
	if marked, ok := encodingByBOM(s.head); ok {
		s.encoding, s.start = marked, int64(len(marked.bom))
	}
	return s, nil
}

// inMemory is a source of UTF-8 text that a view has made.
func inMemory(text []byte) *source {
	return &source{head: text, size: int64(len(text)), encoding: utf8Encoding}
}

func (s *source) sniff() []byte { return s.head[:min(len(s.head), sniffBytes)] }

// looksLikeText allows a few NULs if the file's name says that it is text, because
// exports and crashes leave them.
func (s *source) looksLikeText() bool {
	head := s.sniff()
	nuls := bytes.Count(head, []byte{0})
	if s.chosen || s.start > 0 || nuls == 0 {
		return true
	}
	_, _, misread := utf8Encoding.decode(head, false)
	return !misread && nuls*10 < len(head) && KindOfName(s.file.Entry().Path.Name()).Textual()
}

// read gives fewer than length bytes only at the end of the file.
func (s *source) read(offset, length int64) ([]byte, error) {
	length = min(length, s.size-offset)
	switch {
	case length <= 0:
		return nil, nil
	case offset+length <= int64(len(s.head)):
		return s.head[offset : offset+length], nil
	}
	return s.readInto(make([]byte, length), offset)
}

// readInto returns the part of data that it has filled.
func (s *source) readInto(data []byte, offset int64) ([]byte, error) {
	r, err := s.stream(offset, int64(len(data)))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	n, _ := io.ReadFull(r, data) // A file that has shrunk is no failure.
	return data[:n], s.err
}

func (s *source) stream(offset, length int64) (io.ReadCloser, error) {
	length = min(length, s.size-offset)
	if offset+length <= int64(len(s.head)) {
		return io.NopCloser(bytes.NewReader(s.head[offset : offset+length])), nil
	}
	r, err := s.file.Read(s.ctx, offset, length)
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return nil, err
	}
	return errorRecorder{r, s}, nil
}

type errorRecorder struct {
	io.ReadCloser
	s *source
}

func (w errorRecorder) Read(p []byte) (n int, err error) {
	if err = context.Cause(w.s.ctx); err == nil {
		n, err = w.ReadCloser.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		w.s.err = cmp.Or(w.s.err, err)
	}
	return n, err
}

// blockReader gives a source random access. It keeps a few blocks, since a file's
// index and what that points to are read in turns.
type blockReader struct {
	*source
	// blocks has the last one used at its end.
	blocks []block
}

type block struct {
	offset int64
	data   []byte
}

const (
	blockBytes = 512 << 10
	keptBlocks = 8
)

func (s *source) randomAccess() *blockReader {
	return &blockReader{source: s}
}

func (b *blockReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("it points before its own start")
	}
	if len(p) >= blockBytes && offset < b.size { // One call, and no copies.
		r, err := b.stream(offset, int64(len(p)))
		if err != nil {
			return 0, err
		}
		defer r.Close()
		return io.ReadFull(r, p)
	}
	for n < len(p) {
		data, err := b.from(offset + int64(n))
		if len(data) == 0 {
			return n, cmp.Or(err, io.EOF)
		}
		n += copy(p[n:], data)
	}
	return n, nil
}

// from gives the rest of the block that holds an offset. It is valid until the next call.
func (b *blockReader) from(offset int64) ([]byte, error) {
	if offset >= b.size {
		return nil, nil
	}
	if offset < int64(len(b.head)) {
		return b.head[offset:], nil
	}
	start := offset / blockBytes * blockBytes
	i := slices.IndexFunc(b.blocks, func(kept block) bool { return kept.offset == start })
	var found block
	if i >= 0 {
		found = b.blocks[i]
		b.blocks = slices.Delete(b.blocks, i, i+1)
	} else {
		data, err := b.readInto(b.spareBuffer(start), start)
		if err != nil {
			return nil, err
		}
		found = block{start, data}
	}
	b.blocks = append(b.blocks, found)
	return found.data[min(offset-start, int64(len(found.data))):], nil
}

// spareBuffer has room for the block at an offset. A long scan goes on with the
// buffer that was used least recently, since allocating would cost more than reading.
func (b *blockReader) spareBuffer(offset int64) []byte {
	size := min(blockBytes, b.size-offset)
	if len(b.blocks) < keptBlocks {
		return make([]byte, size)
	}
	oldest := b.blocks[0].data
	b.blocks = slices.Delete(b.blocks, 0, 1)
	return slices.Grow(oldest[:0], int(size))[:size]
}

// readFailureOr is for a reader that makes light of what it cannot read: a lost
// connection or the end of its time must not pass for a damaged picture or column.
func (s *source) readFailureOr(err error) error { return cmp.Or(s.ctx.Err(), s.err, err) }
