package parquet

import (
	"encoding/binary"
	"fmt"

	"github.com/parquet-go/parquet-go/format"
)

// input is the unread part of a page. Reading past its end gives nothing, and sets
// a flag that all parts of the page share.
type input struct {
	data    []byte
	damaged *bool
}

func (in *input) take(n int) []byte {
	if n < 0 || n > len(in.data) {
		*in.damaged, in.data = true, nil
		return nil
	}
	taken := in.data[:n]
	in.data = in.data[n:]
	return taken
}

func (in *input) part(n int) *input { return &input{in.take(n), in.damaged} }

func (in *input) littleEndian(size int) uint64 {
	var all [8]byte
	copy(all[:], in.take(size))
	return binary.LittleEndian.Uint64(all[:])
}

// sized takes a part that starts with its length.
func (in *input) sized() *input { return in.part(int(in.littleEndian(4))) }

func (in *input) uvarint() uint64 {
	n, size := binary.Uvarint(in.data)
	if size <= 0 {
		size = -1
	}
	in.take(size)
	return n
}

func (in *input) varint() int64 {
	n := in.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// unpack reads number i of a row of numbers that are width bits each.
func (in *input) unpack(i, width int) (n uint64) {
	if (i+1)*width > 8*len(in.data) {
		*in.damaged = true
		return 0
	}
	for got := 0; got < width; {
		at := i*width + got
		bits := min(8-at%8, width-got)
		n |= uint64(in.data[at/8]>>(at%8)) & (1<<bits - 1) << got
		got += bits
	}
	return n
}

// runs decodes the mix of repeated and bit-packed numbers that holds levels and indexes.
func runs(in *input, width int) func() int {
	var (
		at, count, repeated int
		packed              *input
	)
	return func() int {
		for at == count && !*in.damaged {
			header := in.uvarint()
			at, count, packed = 0, int(uint32(header>>1)), nil
			if header&1 == 0 {
				repeated = int(in.littleEndian((width + 7) / 8))
			} else {
				packed, count = in.part(min(count*width, len(in.data))), count*8
			}
		}
		if at++; packed != nil {
			return int(packed.unpack(at-1, width))
		}
		return repeated
	}
}

// deltas decodes numbers that are stored as their differences, in blocks of small blocks.
type deltas struct {
	in                 *input
	blocks, size, left int
	value, least       int64
	widths             []byte
	packed             *input
	width, at          int
	started            bool
}

func newDeltas(in *input) *deltas {
	size, blocks, total := in.uvarint(), in.uvarint(), in.uvarint()
	if blocks == 0 || size > 1<<20 || size/blocks == 0 || size/blocks%8 != 0 || total > 1<<31 {
		*in.damaged = true
		return &deltas{in: in}
	}
	d := &deltas{in: in, blocks: int(blocks), size: int(size / blocks), left: int(total), value: in.varint()}
	d.at = d.size
	return d
}

func (d *deltas) nextBlock() {
	if len(d.widths) == 0 {
		d.least, d.widths = d.in.varint(), d.in.take(d.blocks)
	}
	if len(d.widths) == 0 || d.widths[0] > 64 {
		*d.in.damaged = true
		return
	}
	d.width, d.widths, d.at = int(d.widths[0]), d.widths[1:], 0
	d.packed = d.in.part(min(d.size*d.width/8, len(d.in.data)))
}

func (d *deltas) next() int64 {
	if d.left--; d.left < 0 {
		*d.in.damaged = true
	}
	if d.started && d.at == d.size && !*d.in.damaged {
		d.nextBlock()
	}
	if d.started && !*d.in.damaged {
		d.value += d.least + int64(d.packed.unpack(d.at, d.width))
		d.at++
	}
	d.started = true
	return d.value
}

// deltasBefore gives the numbers at the start of in, and moves in past them.
func deltasBefore(in *input) *deltas {
	start := *in
	for d := newDeltas(in); d.left > 1 && !*in.damaged; d.left -= d.size {
		d.nextBlock()
	}
	return newDeltas(&start)
}

// values gives each value in its plain form, which lasts until the next call.
func values(in *input, encoding format.Encoding, leaf *field) (func() []byte, error) {
	physical, width := leaf.Type.V, leaf.scalar.width
	var buffer []byte
	at := -1
	switch {
	case encoding == format.Plain && physical == format.Boolean:
		return func() []byte { at++; return append(buffer[:0], byte(in.unpack(at, 1))) }, nil
	case encoding == format.RLE && physical == format.Boolean:
		next := runs(in.sized(), 1)
		return func() []byte { return append(buffer[:0], byte(next())) }, nil
	case encoding == format.Plain && width == 0:
		return func() []byte { return in.take(int(in.littleEndian(4))) }, nil
	case encoding == format.Plain:
		return func() []byte { return in.take(width) }, nil
	case encoding == format.DeltaBinaryPacked && (physical == format.Int32 || physical == format.Int64):
		d := newDeltas(in)
		return func() []byte {
			buffer = binary.LittleEndian.AppendUint64(buffer[:0], uint64(d.next()))
			return buffer[:width]
		}, nil
	case encoding == format.DeltaLengthByteArray:
		lengths := deltasBefore(in)
		return func() []byte { return in.take(int(int32(lengths.next()))) }, nil
	case encoding == format.DeltaByteArray:
		shared, lengths := deltasBefore(in), deltasBefore(in)
		return func() []byte {
			last := input{buffer, in.damaged}
			buffer = append(last.take(int(int32(shared.next()))), in.take(int(int32(lengths.next())))...)
			return buffer
		}, nil
	case encoding == format.ByteStreamSplit && width > 0:
		count := len(in.data) / width
		return func() []byte {
			buffer = buffer[:0]
			for at++; at < count && len(buffer) < width; {
				buffer = append(buffer, in.data[len(buffer)*count+at])
			}
			return buffer // An empty one has the wrong width, and is caught by that.
		}, nil
	}
	return nil, fmt.Errorf("it is in the encoding %s, which is not read", encoding)
}
