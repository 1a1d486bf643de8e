package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

var errPageTooBig = limit.TooBig("a page of it is", MaxPageBytes)

// chunkReader streams the values of one column in one group of rows. It picks the
// pages, and the library decodes them. Left to itself, the library would decode
// every page on the way to a row, and a page of any size.
type chunkReader struct {
	*File
	leaf            *field
	codec           format.CompressionCodec
	at, end         int64
	dictionaryBytes int

	decoder *decoder
	// unread holds decoded values of the present page, which has left values in all.
	unread []parquet.Value
	left   int
}

func (f *File) openChunk(leaf *field, group rowGroup) (*chunkReader, error) {
	stored := group.Chunks[leaf.index]
	if stored.Path != "" {
		return nil, fmt.Errorf("its values are in another file, %.100q", stored.Path)
	}
	chunk := stored.Metadata
	start := chunk.Data
	if 0 < chunk.Dictionary && chunk.Dictionary < chunk.Data {
		start = chunk.Dictionary
	}
	decoder, err := newDecoder(leaf, chunk.Codec)
	if err != nil {
		return nil, err
	}
	end := start + chunk.Size
	return &chunkReader{File: f, leaf: leaf, codec: chunk.Codec, at: start, end: end, decoder: decoder}, nil
}

// storedPage is a page that has not been read.
type storedPage struct {
	header format.PageHeader
	body   *io.SectionReader
}

// nextHeader gives [io.EOF] after the last page.
func (c *chunkReader) nextHeader() (storedPage, error) {
	if c.at >= c.end {
		return storedPage{}, io.EOF
	}
	// A header's size is not stored, and is small unless it has long statistics.
	for _, size := range []int{1 << 10, 32 << 10, 1 << 20} {
		raw := make([]byte, size)
		n, _ := c.from.ReadAt(raw, c.at) // What cannot be read cannot be decoded.
		var header format.PageHeader
		used, err := decodeThrift(raw[:n], &header)
		if err != nil || header.CompressedPageSize < 0 || header.UncompressedPageSize < 0 {
			continue
		}
		body := io.NewSectionReader(c.from, c.at+int64(used), int64(header.CompressedPageSize))
		c.at += int64(used) + body.Size()
		return storedPage{header, body}, c.ctx.Err()
	}
	return storedPage{}, errDamaged
}

// nextPage passes over whole pages of at most skip rows, and says how many rows those had.
func (c *chunkReader) nextPage(skip int) (skipped int, err error) {
	for c.left == 0 {
		page, err := c.nextHeader()
		if err != nil {
			return skipped, err
		}
		header := page.header
		values := int(max(0, header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues))
		switch {
		case header.Type == format.DictionaryPage:
			err = c.feed(page)
			c.dictionaryBytes = int(header.UncompressedPageSize)
		case header.Type != format.DataPage && header.Type != format.DataPageV2:
		case values == 0, c.leaf.repeats == 0 && values <= skip-skipped:
			skipped += values
		default:
			c.left = values
			if err = c.feed(page); err == nil {
				err = c.decoder.decodePage()
			}
		}
		if err != nil {
			return skipped, err
		}
	}
	return skipped, nil
}

// feed hands a page to the decoder.
func (c *chunkReader) feed(page storedPage) error {
	header := page.header
	if header.CompressedPageSize > MaxPageBytes || c.dictionaryBytes+int(header.UncompressedPageSize) > MaxPageBytes {
		return errPageTooBig
	}
	if !isLZ4(c.codec) {
		return c.decoder.add(header, page.body)
	}
	packed := make([]byte, page.body.Size())
	if _, err := io.ReadFull(page.body, packed); err != nil {
		return errDamaged
	}
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(packed) {
		return errDamaged
	}
	plain, err := unpackLZ4Page(header, packed)
	if err != nil {
		return err
	}
	header.CompressedPageSize = int32(len(plain))
	header.CRC = 0
	return c.decoder.add(header, bytes.NewReader(plain))
}

// next reads from the present page. The value is valid until the next page is read.
func (c *chunkReader) next() (parquet.Value, error) {
	if len(c.unread) == 0 {
		values, err := c.decoder.values()
		if err = errors.Join(c.ctx.Err(), err); err != nil {
			return parquet.Value{}, err
		}
		c.unread = values
	}
	value := c.unread[0]
	c.unread = c.unread[1:]
	c.left--
	if c.left == 0 {
		c.unread = nil
	}
	if value.DefinitionLevel() > c.leaf.defined || value.RepetitionLevel() > c.leaf.repeats {
		return value, errDamaged
	}
	return value, nil
}
