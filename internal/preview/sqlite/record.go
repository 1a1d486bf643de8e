package sqlite

import (
	"io"
	"math"
	"strconv"

	"github.com/sandboard/sandboard/internal/preview/table"
)

type class int

const (
	null class = iota
	integer
	float
	text
	blob
)

// value is one of a record's. Of text or a blob, it holds only the start.
type value struct {
	class   class
	integer int64
	float   float64
	start   []byte
	size    int64
	cut     bool
}

// record reads an entry of at most so many values, and at most keep bytes of each.
func (f *File) record(e entry, keep int64, most int) (values []value, rowID int64, err error) {
	in, rowID, err := f.open(e)
	if err != nil {
		return nil, 0, err
	}
	size := in.remaining()
	headerSize, err := varint(in)
	var types []int64
	for err == nil && size-in.remaining() < headerSize {
		if len(types) == most {
			return nil, 0, table.ErrTooWide
		}
		var serialType int64
		serialType, err = varint(in)
		types = append(types, serialType)
	}
	var skip int64 // The rest of the last value is never read.
	for i := 0; i < len(types) && err == nil; i++ {
		var v value
		if _, err = io.CopyN(io.Discard, in, skip); err == nil {
			v, skip, err = f.value(in, types[i], keep)
		}
		values = append(values, v)
	}
	return values, rowID, err
}

// integerBytes are by serial type.
var integerBytes = [...]int64{1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 7: 8}

func (f *File) value(in *payload, serialType, keep int64) (v value, unread int64, err error) {
	switch {
	case serialType == 0:
		return v, 0, nil
	case serialType == 8 || serialType == 9:
		return value{class: integer, integer: serialType - 8}, 0, nil
	case serialType >= 12:
		v = value{class: blob - class(serialType%2), size: (serialType - 12) / 2}
	case serialType > 0 && serialType < 8:
		v = value{class: integer, size: integerBytes[serialType]}
	}
	if v.class == null || v.size > in.remaining() {
		return v, 0, errDamaged
	}
	v.start = make([]byte, min(v.size, keep))
	if _, err := io.ReadFull(in, v.start); err != nil {
		return v, 0, err
	}
	unread = v.size - int64(len(v.start))
	v.cut = unread > 0
	switch {
	case v.class == integer:
		v.integer = int64(int8(v.start[0]))
		for _, b := range v.start[1:] {
			v.integer = v.integer<<8 | int64(b)
		}
		if serialType == 7 {
			v.class, v.float = float, math.Float64frombits(uint64(v.integer))
		}
	case v.class == text && f.utf16 != nil:
		v.start, err = f.utf16.NewDecoder().Bytes(v.start)
	}
	return v, unread, err
}

func (v value) cell(c column) table.Cell {
	switch {
	case v.class == integer && c.real: // A whole number in such a column is stored short.
		return table.Float(float64(v.integer), 64)
	case v.class == integer:
		return table.Cell{Text: strconv.FormatInt(v.integer, 10)}
	case v.class == float && !math.IsNaN(v.float):
		return table.Float(v.float, 64)
	case v.class == text && v.cut:
		return table.StringStart(v.start, v.size)
	case v.class == text:
		return table.String(v.start)
	case v.class == blob:
		return table.Binary(v.start, v.size)
	}
	return table.Null
}
