package parquet

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// decompress fills page exactly, and never unpacks more.
func decompress(page, packed []byte, codec format.CompressionCodec) error {
	var (
		n   int
		err error
	)
	switch {
	case len(page) == 0:
	case codec == format.Uncompressed:
		n = copy(page, packed)
	case codec == format.Snappy:
		if n, err = snappy.DecodedLen(packed); err == nil && n == len(page) {
			_, err = snappy.Decode(page, packed)
		}
	case codec == format.Lz4Raw:
		n, err = lz4.UncompressBlock(packed, page)
	case codec == format.Zstd:
		n, err = unzstd(page, packed)
	case codec == format.Brotli:
		n, err = io.ReadFull(brotli.NewReader(bytes.NewReader(packed)), page)
	case codec == format.Gzip:
		var r io.Reader
		if r, err = gzip.NewReader(bytes.NewReader(packed)); err == nil {
			n, err = io.ReadFull(r, page)
		}
	default:
		return fmt.Errorf("it is compressed with %s, which is not read", codec)
	}
	if err != nil || n != len(page) {
		return errDamaged
	}
	return nil
}

func unzstd(page, packed []byte) (int, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		return 0, err
	}
	defer decoder.Close()
	unpacked, err := decoder.DecodeAll(packed, page[:0:len(page)])
	return copy(page, unpacked), err
}
