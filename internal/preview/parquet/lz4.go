package parquet

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// isLZ4 reports whether pages are unpacked here. The library does not know the older
// of these codecs, and for a damaged page of the newer doubles its buffer without end.
func isLZ4(codec format.CompressionCodec) bool { return codec == format.Lz4 || codec == format.Lz4Raw }

func unpackLZ4Page(header format.PageHeader, packed []byte) ([]byte, error) {
	// In a page of version 2, the levels come first and are never compressed.
	v2 := header.DataPageHeaderV2.V
	if v2.IsCompressed.Valid && !v2.IsCompressed.V {
		return packed, nil
	}
	page := make([]byte, header.UncompressedPageSize)
	levels := int(v2.RepetitionLevelsByteLength) + int(v2.DefinitionLevelsByteLength)
	if levels < 0 || levels > min(len(packed), len(page)) {
		return nil, errDamaged
	}
	copy(page, packed[:levels])
	to, from := page[levels:], packed[levels:]
	// Writers have meant three things by LZ4, and a file does not say which.
	if len(to) == 0 || unpackHadoopBlocks(to, from) || unpackBlock(to, from) || unpackFrame(to, from) {
		return page, nil
	}
	return nil, errDamaged
}

func unpackBlock(to, from []byte) bool {
	n, err := lz4.UncompressBlock(from, to)
	return err == nil && n == len(to)
}

func unpackFrame(to, from []byte) bool {
	_, err := io.ReadFull(lz4.NewReader(bytes.NewReader(from)), to)
	return err == nil
}

// unpackHadoopBlocks reads blocks that each follow their unpacked and packed sizes.
func unpackHadoopBlocks(to, from []byte) bool {
	for len(from) >= 8 {
		size := int(binary.BigEndian.Uint32(from))
		packedSize := int(binary.BigEndian.Uint32(from[4:]))
		from = from[8:]
		if size > len(to) || packedSize > len(from) || !unpackBlock(to[:size], from[:packedSize]) {
			return false
		}
		to, from = to[size:], from[packedSize:]
	}
	return len(to) == 0 && len(from) == 0
}
