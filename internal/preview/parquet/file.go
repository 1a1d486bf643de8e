// Package parquet shows one page of the rows of a Parquet file, as parquet-go decodes them.
//
// That library allocates whatever a file claims, so a few hostile bytes can ask for
// gigabytes. Use this package only in a child.
package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Limits on a file.
const (
	MaxFooterBytes = 8 << 20
	// MaxPageBytes bounds a page of a column and its dictionary, together and unpacked.
	MaxPageBytes = 16 << 20
	maxNesting   = 32
)

const magic = "PAR1"

var errDamaged = errors.New("it is damaged, or only half written")

// footer leaves out statistics and all else that is not needed, to save memory.
type footer struct {
	Schema []format.SchemaElement `thrift:"2,required"`
	Groups []rowGroup             `thrift:"4,required"`
}

type rowGroup struct {
	Chunks []struct {
		Path     string `thrift:"1,optional"`
		Metadata chunk  `thrift:"3,optional"`
	} `thrift:"1,required"`
	Rows int64 `thrift:"3,required"`
}

// chunk is one column of one group of rows.
type chunk struct {
	Codec      format.CompressionCodec `thrift:"4,required"`
	Size       int64                   `thrift:"7,required"`
	Data       int64                   `thrift:"9,required"`
	Dictionary int64                   `thrift:"11,optional"`
}

// File is an open Parquet file.
type File struct {
	ctx    context.Context
	from   io.ReaderAt
	groups []rowGroup
	rows   int
	// fields are the columns that people see, and leaves those that are stored.
	fields, leaves []*field
}

// Open reads the footer.
func Open(ctx context.Context, from io.ReaderAt, size int64) (*File, error) {
	var head, tail [8]byte
	_, _ = from.ReadAt(head[:], 0) // What cannot be read is not the mark.
	_, _ = from.ReadAt(tail[:], size-int64(len(tail)))
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	switch {
	case string(head[:4]) == "PARE":
		return nil, errors.New("it is encrypted")
	case string(head[:4]) != magic:
		return nil, errors.New("its content is not what its name says")
	case string(tail[4:]) != magic || length > size-12:
		return nil, errDamaged
	case length > MaxFooterBytes:
		return nil, limit.TooBig("its footer is", MaxFooterBytes)
	}
	raw := make([]byte, length)
	if n, _ := from.ReadAt(raw, size-8-length); n < len(raw) {
		return nil, errDamaged
	}
	var meta footer
	if _, err := decodeThrift(raw, &meta); err != nil {
		return nil, err
	}
	f := &File{ctx: ctx, from: from, groups: meta.Groups}
	if err := f.readSchema(meta.Schema); err != nil {
		return nil, err
	}
	for _, group := range f.groups {
		if group.Rows < 0 || group.Rows > int64(math.MaxInt/2-f.rows) || len(group.Chunks) != len(f.leaves) {
			return nil, errDamaged
		}
		f.rows += int(group.Rows)
	}
	return f, nil
}

// maxListItems bounds each list in a footer or a header.
const maxListItems = 50_000

var errListTooLong = limit.TooMany("columns or groups of rows", maxListItems)

// decodeThrift also gives the number of bytes that it read.
func decodeThrift[T any](raw []byte, into *T) (int, error) {
	guard := &listGuard{reader: new(thrift.CompactProtocol).NewReaderFromBytes(raw)}
	err := thrift.NewDecoder(guard).Decode(into)
	if guard.tripped {
		return 0, errListTooLong
	}
	if err != nil {
		return 0, errDamaged
	}
	return guard.BytesRead(), nil
}

// reader is an alias because the interface has a method of its own name.
type reader = thrift.Reader

// listGuard stops the decoder before it allocates a list that is too long.
type listGuard struct {
	reader
	tripped bool
}

func (g *listGuard) ReadList() (thrift.List, error) {
	list, err := g.reader.ReadList()
	if err == nil && list.Size > maxListItems {
		g.tripped = true
		return list, errListTooLong
	}
	return list, err
}

// Discard is how the decoder skips a string. It looks for this method beyond the interface.
func (g *listGuard) Discard(n int) (int, error) {
	return g.reader.(interface{ Discard(int) (int, error) }).Discard(n)
}
