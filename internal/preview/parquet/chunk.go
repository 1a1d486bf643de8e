package parquet

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

const (
	maxHeaderBytes       = 1 << 20
	maxDictionaryEntries = 2 << 20
)

var errPageTooBig = limit.TooBig("a page of it is", MaxPageBytes)

// buffers serve each column in turn, so that a wide file takes no more memory than a narrow one.
type buffers struct {
	header, packed []byte
	// unpacked holds the dictionary, and then the page.
	unpacked []byte
	starts   []uint32
}

// grown gives size bytes, and keeps the first kept. It grows at most twice.
func grown(buffer []byte, kept, size int) []byte {
	const small = 2 << 20
	if size <= cap(buffer) {
		return buffer[:size]
	}
	room := MaxPageBytes
	if size <= small {
		room = small
	}
	return append(make([]byte, 0, room), buffer[:kept]...)[:size]
}

// chunkReader streams the values of one column in one group of rows.
type chunkReader struct {
	*File
	leaf    *field
	codec   format.CompressionCodec
	at, end int64
	// The dictionary takes this much of the unpacked buffer.
	dictionaryBytes int

	// These describe the present page.
	left                int
	repetition, defined func() int
	value               func() []byte
	damaged             bool
}

func (f *File) openChunk(leaf *field, group rowGroup) (*chunkReader, error) {
	stored := group.Chunks[leaf.index]
	if stored.Path != "" {
		return nil, fmt.Errorf("its values are in another file, %.100q", stored.Path)
	}
	c := stored.Metadata
	if 0 < c.Dictionary && c.Dictionary < c.Data {
		c.Data = c.Dictionary
	}
	f.buffers.starts = f.buffers.starts[:0]
	return &chunkReader{File: f, leaf: leaf, codec: c.Codec, at: c.Data, end: c.Data + c.Size}, nil
}

// header gives [io.EOF] after the last page.
func (c *chunkReader) header() (h format.PageHeader, err error) {
	if c.at >= c.end {
		return h, io.EOF
	}
	// Its size is not stored, and is small unless it has long statistics.
	for _, size := range []int{1 << 10, maxHeaderBytes} {
		c.buffers.header = grown(c.buffers.header, 0, size)
		n, _ := c.from.ReadAt(c.buffers.header, c.at)
		if n, err = decodeThrift(c.buffers.header[:n], &h); err == nil {
			c.at += int64(n)
			break
		}
	}
	if err == nil && (h.CompressedPageSize < 0 || h.UncompressedPageSize < 0 || h.DataPageHeader.V.NumValues < 0 || h.DataPageHeaderV2.V.NumValues < 0) {
		err = errDamaged
	}
	return h, cmp.Or(c.ctx.Err(), err)
}

// nextPage passes over whole pages of at most skip rows, and says how many rows those had.
func (c *chunkReader) nextPage(skip int) (skipped int, err error) {
	for c.left == 0 {
		h, err := c.header()
		if err != nil {
			return skipped, err
		}
		at, values := c.at, int(max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues))
		c.at += int64(h.CompressedPageSize)
		switch {
		case h.Type == format.DictionaryPage:
			err = c.readDictionary(h, at)
		case h.Type != format.DataPage && h.Type != format.DataPageV2:
		case c.leaf.repeats == 0 && values <= skip-skipped:
			skipped += values
		default:
			c.left, err = values, c.readPage(h, at)
		}
		if err != nil {
			return skipped, err
		}
	}
	return skipped, nil
}

// body unpacks a page. Its first plain bytes are never compressed.
func (c *chunkReader) body(h format.PageHeader, at int64, plain int, codec format.CompressionCodec) (*input, error) {
	packedSize, size := int(h.CompressedPageSize), int(h.UncompressedPageSize)
	if packedSize > MaxPageBytes || c.dictionaryBytes+size > MaxPageBytes {
		return nil, errPageTooBig
	}
	b := &c.buffers
	b.packed, b.unpacked = grown(b.packed, 0, packedSize), grown(b.unpacked, c.dictionaryBytes, c.dictionaryBytes+size)
	if n, _ := c.from.ReadAt(b.packed, at); n < packedSize || plain < 0 || plain > min(packedSize, size) {
		return nil, errDamaged
	}
	if h.CRC != 0 && uint32(h.CRC) != crc32.ChecksumIEEE(b.packed) {
		return nil, errDamaged
	}
	page := b.unpacked[c.dictionaryBytes:]
	copy(page, b.packed[:plain])
	return &input{page, &c.damaged}, decompress(page[plain:], b.packed[plain:], codec)
}

func (c *chunkReader) readDictionary(h format.PageHeader, at int64) error {
	c.dictionaryBytes, c.buffers.starts = 0, c.buffers.starts[:0]
	in, err := c.body(h, at, 0, c.codec)
	if err != nil {
		return err
	}
	c.dictionaryBytes = len(in.data)
	for c.leaf.scalar.width == 0 && len(in.data) > 0 {
		if len(c.buffers.starts) == maxDictionaryEntries {
			return errPageTooBig
		}
		c.buffers.starts = append(c.buffers.starts, uint32(c.dictionaryBytes-len(in.data)))
		in.take(int(in.littleEndian(4)))
	}
	return nil
}

func (c *chunkReader) lookUp(index int) []byte {
	in := input{c.buffers.unpacked[:c.dictionaryBytes], &c.damaged}
	if width := c.leaf.scalar.width; width > 0 {
		in.take(index * width)
		return in.take(width)
	}
	if index >= len(c.buffers.starts) {
		return in.take(-1)
	}
	in.take(int(c.buffers.starts[index]))
	return in.take(int(in.littleEndian(4)))
}

func (c *chunkReader) readPage(h format.PageHeader, at int64) (err error) {
	v1, v2 := h.DataPageHeader.V, h.DataPageHeaderV2.V
	encoding, codec, levelBytes := v1.Encoding, c.codec, 0
	if h.Type == format.DataPageV2 {
		encoding, levelBytes = v2.Encoding, int(v2.RepetitionLevelsByteLength)+int(v2.DefinitionLevelsByteLength)
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			codec = format.Uncompressed
		}
	}
	in, err := c.body(h, at, levelBytes, codec)
	if err != nil {
		return err
	}
	levels := func(most int, v1Encoding format.Encoding, v2Size int32) func() int {
		part := in.part(int(v2Size))
		if most == 0 {
			return func() int { return 0 }
		}
		if h.Type == format.DataPage {
			part, c.damaged = in.sized(), c.damaged || v1Encoding != format.RLE
		}
		return runs(part, bits.Len(uint(most)))
	}
	c.repetition = levels(c.leaf.repeats, v1.RepetitionLevelEncoding, v2.RepetitionLevelsByteLength)
	c.defined = levels(c.leaf.defined, v1.DefinitionLevelEncoding, v2.DefinitionLevelsByteLength)
	switch {
	case len(in.data) == 0: // Every value is null.
		c.value = func() []byte { return in.take(-1) }
	case encoding == format.PlainDictionary || encoding == format.RLEDictionary: //nolint:staticcheck // Older writers use it.
		width := int(in.littleEndian(1))
		if width > 32 {
			return errDamaged
		}
		next := runs(in, width)
		c.value = func() []byte { return c.lookUp(next()) }
	default:
		c.value, err = values(in, encoding, c.leaf)
	}
	return err
}

// datum is a value, or the place of one that is null.
type datum struct {
	repetition, defined int
	value               []byte
}

// next reads from the present page.
func (c *chunkReader) next() (d datum, err error) {
	c.left--
	d.repetition, d.defined = c.repetition(), c.defined()
	if width := c.leaf.scalar.width; d.defined == c.leaf.defined {
		d.value = c.value()
		c.damaged = c.damaged || width > 0 && len(d.value) != width
	}
	if c.damaged || d.defined > c.leaf.defined || d.repetition > c.leaf.repeats {
		return d, errDamaged
	}
	return d, c.ctx.Err()
}
