package parquet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// decoder has the library unpack and decode the pages that it is given.
type decoder struct {
	queue  pageQueue
	pages  *parquet.FilePages
	page   parquet.Page
	reader parquet.ValueReader
	batch  [64]parquet.Value
}

func newDecoder(leaf *field, codec format.CompressionCodec) (*decoder, error) {
	if isLZ4(codec) {
		codec = format.Uncompressed
	}
	if codec < 0 || codec == format.LZO || codec > format.Lz4Raw {
		return nil, fmt.Errorf("it is compressed with %s, which is not read", codec)
	}
	column, err := standIn(leaf, codec)
	if err != nil {
		return nil, errDamaged
	}
	d := &decoder{}
	d.pages = column.PagesFrom(&d.queue)
	return d, nil
}

// standIn opens a made-up file whose one endless column is stored as leaf is. The
// library decodes pages only for a column of a file that it has opened, and would
// refuse the whole of the real one for a fault in any part.
func standIn(leaf *field, codec format.CompressionCodec) (*parquet.FileColumnChunk, error) {
	// Nested groups give the column as many levels as the leaf has.
	one := thrift.New(int32(1))
	schema := []format.SchemaElement{{Name: "root", NumChildren: one}}
	for level := range leaf.defined {
		repetition := format.Optional
		if level < leaf.repeats {
			repetition = format.Repeated
		}
		group := format.SchemaElement{Name: "group", NumChildren: one, RepetitionType: thrift.New(repetition)}
		schema = append(schema, group)
	}
	schema = append(schema, format.SchemaElement{Name: "leaf", Type: leaf.Type, TypeLength: leaf.TypeLength})
	column := format.ColumnChunk{MetaData: format.ColumnMetaData{Codec: codec, TotalCompressedSize: math.MaxInt64}}
	footer, err := thrift.Marshal(&thrift.CompactProtocol{}, &format.FileMetaData{
		Schema:    schema,
		RowGroups: []format.RowGroup{{Columns: []format.ColumnChunk{column}}},
	})
	if err != nil {
		return nil, err
	}
	content := append([]byte(magic), footer...)
	content = binary.LittleEndian.AppendUint32(content, uint32(len(footer)))
	content = append(content, magic...)
	file, err := parquet.OpenFile(
		bytes.NewReader(content), int64(len(content)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	return file.RowGroups()[0].ColumnChunks()[0].(*parquet.FileColumnChunk), nil
}

// add queues a dictionary or a page of data.
func (d *decoder) add(header format.PageHeader, body io.Reader) error {
	encoded, err := thrift.Marshal(&thrift.CompactProtocol{}, &header)
	if err != nil {
		return errDamaged
	}
	d.queue = append(d.queue, bytes.NewReader(encoded), body)
	return nil
}

// decodePage moves on to the page of data that was added last.
func (d *decoder) decodePage() error {
	parquet.Release(d.page)
	page, err := d.pages.ReadPage()
	d.page = page
	if err != nil {
		return errDamaged
	}
	d.reader = page.Values()
	return nil
}

// values gives at least one more value of the page.
func (d *decoder) values() ([]parquet.Value, error) {
	// The last values may come with io.EOF, and any other error comes again.
	n, _ := d.reader.ReadValues(d.batch[:])
	if n == 0 {
		return nil, errDamaged
	}
	return d.batch[:n], nil
}

// close lets the next column use the same buffers.
func (d *decoder) close() {
	parquet.Release(d.page)
	d.pages.Close()
}

// pageQueue is the content of the made-up file. The library reads that in order, so offsets are not needed.
type pageQueue []io.Reader

func (q *pageQueue) ReadAt(p []byte, _ int64) (int, error) {
	for len(*q) > 0 {
		if n, _ := (*q)[0].Read(p); n > 0 {
			return n, nil
		}
		*q = (*q)[1:]
	}
	return 0, io.EOF
}
