// Package sqlite reads the rows that a database file stores. It is no SQL engine,
// so nothing in the file can run, and it reads only the pages that it needs.
//
// The SQLite that holds our own database is not used: it is translated C, in which
// a fault on a hostile file would end the server, and whose memory has one limit
// for the whole process.
package sqlite

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const magic = "SQLite format 3\x00"

var errDamaged = errors.New("it is damaged, or only half written")

// File is a database.
type File struct {
	// Tables include views and virtual tables, which store no rows.
	Tables []*Table
	// WAL is set if the newest changes may be in another file.
	WAL bool

	ctx                     context.Context
	from                    io.ReaderAt
	pageSize, usable, pages int
	// utf16 is nil for text in UTF-8.
	utf16 encoding.Encoding
}

// Open reads the schema.
func Open(ctx context.Context, from io.ReaderAt, size int64) (*File, error) {
	header := make([]byte, 100)
	n, _ := from.ReadAt(header, 0)
	if !bytes.HasPrefix(header, []byte(magic)) {
		return nil, errors.New("it is encrypted, or its content is not what its name says")
	}
	f := &File{ctx: ctx, from: from, pageSize: int(binary.BigEndian.Uint16(header[16:])), WAL: header[18] == 2}
	if f.pageSize == 1 {
		f.pageSize = 1 << 16
	}
	if f.usable = f.pageSize - int(header[20]); n < len(header) || f.usable < 480 || bits.OnesCount(uint(f.pageSize)) != 1 {
		return nil, errDamaged
	}
	f.pages = int(size / int64(f.pageSize))
	switch binary.BigEndian.Uint32(header[56:]) {
	case 2:
		f.utf16 = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case 3:
		f.utf16 = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return f, f.readSchema()
}

// page reads the usable part of a page into a buffer of that size.
func (f *File) page(number uint32, into []byte) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	if number == 0 || int(number) > f.pages {
		return errDamaged
	}
	if n, _ := f.from.ReadAt(into, int64(number-1)*int64(f.pageSize)); n < len(into) {
		return errDamaged
	}
	return nil
}

// varint reads SQLite's own: big-endian, with all eight bits of a ninth byte.
func varint(r io.ByteReader) (n int64, err error) {
	for i := range 9 {
		b, err := r.ReadByte()
		switch {
		case err != nil:
			return 0, errDamaged
		case i == 8:
			n = n<<8 | int64(b)
		case b < 0x80:
			return n<<7 | int64(b), nil
		default:
			n = n<<7 | int64(b&0x7f)
		}
	}
	return n, nil
}
