package preview

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// onePage makes a Parquet file of one row, with one string that unpacks to size bytes.
func onePage(codec format.CompressionCodec, packed []byte, size int) string {
	page := must(thrift.Marshal(&thrift.CompactProtocol{}, &format.PageHeader{
		UncompressedPageSize: int32(size),
		CompressedPageSize:   int32(len(packed)),
		DataPageHeader:       thrift.New(format.DataPageHeader{NumValues: 1}),
	}))
	page = append(page, packed...)
	chunk := format.ColumnMetaData{Codec: codec, DataPageOffset: 4, TotalCompressedSize: int64(len(page))}
	text := format.LogicalType{Value: &format.StringType{}}
	footer := must(thrift.Marshal(&thrift.CompactProtocol{}, &format.FileMetaData{
		Schema: []format.SchemaElement{
			{NumChildren: thrift.New(int32(1))},
			{Name: "a", Type: thrift.New(format.ByteArray), LogicalType: text},
		},
		RowGroups: []format.RowGroup{{NumRows: 1, Columns: []format.ColumnChunk{{MetaData: chunk}}}},
	}))
	return "PAR1" + string(page) + strings.TrimPrefix(parquetOf(string(footer)), "PAR1")
}

func TestParquetWithEachMeaningOfLZ4(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("abc", 100)
	plain := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	block := func(data []byte) []byte {
		packed := make([]byte, lz4.CompressBlockBound(len(data)))
		return packed[:must(lz4.CompressBlock(data, packed, nil))]
	}
	var hadoop []byte
	for part := range slices.Chunk(plain, 200) {
		hadoop = binary.BigEndian.AppendUint32(hadoop, uint32(len(part)))
		hadoop = binary.BigEndian.AppendUint32(hadoop, uint32(len(block(part))))
		hadoop = append(hadoop, block(part)...)
	}
	var frame bytes.Buffer
	writer := lz4.NewWriter(&frame)
	must(writer.Write(plain))
	must(0, writer.Close())

	for _, packed := range [][]byte{block(plain), hadoop, frame.Bytes()} {
		wantRows(t, show[*Table](t, "a.parquet", onePage(format.Lz4, packed, len(plain)), Options{}), []string{text})
	}
	for codec, why := range map[format.CompressionCodec]string{format.Lz4Raw: "damaged", format.LZO: "LZO"} {
		p := render(t, fileOf("a.parquet", onePage(codec, []byte("\xff\xff\xff"), len(plain))), Options{})
		wantText(t, notesOf(p), why)
	}
}

func TestAParquetPageThatAsksForGigabytesCostsOnlyItsChild(t *testing.T) {
	t.Parallel()
	// Snappy starts with the size that it unpacks to, and its decoder believes that.
	bomb := onePage(format.Snappy, binary.AppendUvarint(nil, 4<<30-1), 10)
	p := render(t, fileOf("a.parquet", bomb), Options{})
	bodyOf[*Hex](t, p)
	wantText(t, p.Fallback, "more memory than the limit of 128 MiB")
}
