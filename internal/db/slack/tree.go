package slack

import (
	"encoding/binary"
	"math"
)

// treePage is the usable part of a b-tree's page. It has a header, then the offsets of its
// cells, then a gap, and then the cells with free blocks between them.
type treePage []byte

// The flags with which a b-tree's pages begin.
const (
	indexInterior = 2
	tableInterior = 5
	indexLeaf     = 10
	tableLeaf     = 13
)

// Offsets in a page's header.
const (
	firstFreeBlockAt = 1
	cellCountAt      = 3
	firstCellAt      = 5
)

func (p treePage) isTree() bool { return p.isLeaf() || p[0] == indexInterior || p[0] == tableInterior }

func (p treePage) isLeaf() bool { return p[0] == indexLeaf || p[0] == tableLeaf }

func (p treePage) uint16At(at int) int { return int(binary.BigEndian.Uint16(p[at:])) }

// offsets is where the offsets of the cells lie.
func (p treePage) offsets() span {
	header := 12
	if p.isLeaf() {
		header = 8
	}
	return span{header, header + 2*p.uint16At(cellCountAt)}
}

// unused returns the gap and the free blocks. Runs of up to three bytes between cells are not listed.
func (p treePage) unused() ([]span, error) {
	gap := span{p.offsets().to, p.uint16At(firstCellAt)}
	if gap.to == 0 {
		gap.to = 1 << 16
	}
	if gap.from > gap.to || gap.to > len(p) {
		return nil, errDamaged
	}
	// A free block begins with the offset of the next and its own size, which must stay.
	const blockHeader = 4
	spans := []span{gap}
	for at := p.uint16At(firstFreeBlockAt); at != 0; at = p.uint16At(at) {
		if at < spans[len(spans)-1].to || at+blockHeader > len(p) {
			return nil, errDamaged
		}
		block := span{at + blockHeader, at + p.uint16At(at+2)}
		if block.from > block.to || block.to > len(p) {
			return nil, errDamaged
		}
		spans = append(spans, block)
	}
	return spans, nil
}

// overflow is the part of a row that did not fit its page, in a chain of further pages.
type overflow struct {
	first uint32
	size  int64
}

// overflows may be called once unused has found the header sound.
func (p treePage) overflows() ([]overflow, error) {
	if p[0] == tableInterior {
		return nil, nil
	}
	var chains []overflow
	for offsets := p.offsets(); offsets.from < offsets.to; offsets.from += 2 {
		at := p.uint16At(offsets.from)
		if p[0] == indexInterior {
			at += 4 // The number of its child comes first.
		}
		size, at := p.varint(at)
		if p[0] == tableLeaf {
			_, at = p.varint(at) // This is the row's id.
		}
		if size < 0 || size > math.MaxInt32 || at > len(p) {
			return nil, errDamaged
		}
		local := p.localSize(size)
		if local == size {
			continue
		}
		link := at + int(local)
		if link+4 > len(p) {
			return nil, errDamaged
		}
		chains = append(chains, overflow{first: uint32At(p, link), size: size - local})
	}
	return chains, nil
}

// localSize is how much of a row lies on the page itself, by the file format's formula.
func (p treePage) localSize(size int64) int64 {
	usable := int64(len(p))
	most := (usable-12)*64/255 - 23
	if p[0] == tableLeaf {
		most = usable - 35
	}
	if size <= most {
		return size
	}
	least := (usable-12)*32/255 - 23
	if local := least + (size-least)%(usable-4); local <= most {
		return local
	}
	return least
}

// varint returns a number and the offset after it. That is past the page if the number is cut off.
func (p treePage) varint(at int) (n int64, next int) {
	for length := 1; at < len(p); length++ {
		b := p[at]
		at++
		if length == 9 {
			return n<<8 | int64(b), at
		}
		n = n<<7 | int64(b&0x7f)
		if b < 0x80 {
			return n, at
		}
	}
	return 0, len(p) + 1
}
