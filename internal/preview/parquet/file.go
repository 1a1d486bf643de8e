// Package parquet reads one page of the rows of a Parquet file.
//
// It takes the format's types and Thrift from parquet-go, and decodes pages itself.
// That library's decoders allocate whatever a file claims, so a few hostile bytes
// would ask for gigabytes. These give one value at a time.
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
)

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
	buffers        buffers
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
	case string(head[:4]) != "PAR1":
		return nil, errors.New("its content is not what its name says")
	case string(tail[4:]) != "PAR1" || length > size-12:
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

// Limits on Thrift.
const (
	maxListItems = 50_000
	maxStructs   = 300_000
	maxNesting   = 32
)

// decodeThrift also gives the number of bytes that it read.
func decodeThrift[T any](raw []byte, into *T) (int, error) {
	g := &guard{reader: new(thrift.CompactProtocol).NewReaderFromBytes(raw), open: []int{1}}
	switch err := thrift.NewDecoder(g).Decode(into); {
	case g.err != nil:
		return 0, g.err
	case err != nil:
		return 0, errDamaged
	}
	return g.BytesRead(), nil
}

// reader is an alias because the interface has a method of its own name.
type reader = thrift.Reader

// guard stops the decoder before it allocates or recurses as far as a file tells it to.
type guard struct {
	reader
	// open has, for each level of nesting, the structs that have yet to end.
	open    []int
	structs int
	err     error
}

func (g *guard) enter(structs int) error {
	g.open = append(g.open, structs)
	switch g.structs += structs; {
	case len(g.open) > maxNesting:
		g.err = errDamaged
	case g.structs > maxStructs:
		g.err = limit.TooMany("entries in its footer", maxStructs)
	}
	return g.err
}

func (g *guard) ReadField() (thrift.Field, error) {
	field, err := g.reader.ReadField()
	switch top := len(g.open) - 1; {
	case err != nil:
	case field.Type == thrift.STRUCT:
		err = g.enter(1)
	case field.Type == thrift.STOP && top >= 0:
		if g.open[top]--; g.open[top] == 0 {
			g.open = g.open[:top]
		}
	}
	return field, err
}

func (g *guard) ReadList() (thrift.List, error) {
	list, err := g.reader.ReadList()
	switch {
	case err != nil || list.Size == 0:
	case list.Size > maxListItems:
		g.err = limit.TooMany("columns or groups of rows", maxListItems)
		err = g.err
	case list.Type == thrift.STRUCT:
		err = g.enter(int(list.Size))
	case list.Type > thrift.BINARY: // Parquet has no list of lists.
		err = errDamaged
	}
	return list, err
}

// Discard is how the decoder skips a string. It looks for this method beyond the interface.
func (g *guard) Discard(n int) (int, error) {
	return g.reader.(interface{ Discard(int) (int, error) }).Discard(n)
}

func (*guard) ReadSet() (thrift.Set, error) { return thrift.Set{}, errDamaged }
func (*guard) ReadMap() (thrift.Map, error) { return thrift.Map{}, errDamaged }
