package sqlite

import (
	"bytes"
	"encoding/binary"
	"io"
)

// The kinds of a b-tree's pages. A table WITHOUT ROWID is stored as an index.
const (
	indexInterior = 0x02
	tableInterior = 0x05
	indexLeaf     = 0x0a
	tableLeaf     = 0x0d
)

// maxDepth is SQLite's own limit.
const maxDepth = 20

// cursor walks the entries of a b-tree in order.
type cursor struct {
	file *File
	path []*node
	// visited cannot exceed the file's pages, unless the tree has a loop.
	visited int
}

type node struct {
	data          []byte
	kind          byte
	header, cells int
	// step counts what has been passed: on an interior page, children and cells in turn.
	step int
}

func (n *node) leaf() bool { return n.kind == tableLeaf || n.kind == indexLeaf }

// cell gives the page from a cell's start, which leaves room for a child's number.
func (n *node) cell(i int) ([]byte, error) {
	at := n.header + 12 + 2*i
	if n.leaf() {
		at -= 4
	}
	if at+2 <= len(n.data) {
		if start := int(binary.BigEndian.Uint16(n.data[at:])); start > at && start+4 <= len(n.data) {
			return n.data[start:], nil
		}
	}
	return nil, errDamaged
}

func (f *File) cursor(root uint32) (*cursor, error) {
	c := &cursor{file: f}
	return c, c.descend(root)
}

func (c *cursor) descend(number uint32) error {
	if c.visited++; c.visited > c.file.pages || len(c.path) == maxDepth {
		return errDamaged
	}
	n := &node{data: make([]byte, c.file.usable)}
	if err := c.file.page(number, n.data); err != nil {
		return err
	}
	if number == 1 {
		n.header = 100
	}
	n.kind, n.cells = n.data[n.header], int(binary.BigEndian.Uint16(n.data[n.header+3:]))
	if c.path = append(c.path, n); !n.leaf() && n.kind != tableInterior && n.kind != indexInterior {
		return errDamaged
	}
	return nil
}

// entry is a row, not yet read.
type entry struct {
	cell     []byte
	hasRowID bool
}

// next gives [io.EOF] after the last entry.
func (c *cursor) next() (entry, error) {
	for len(c.path) > 0 {
		n := c.path[len(c.path)-1]
		step := n.step
		n.step++
		var (
			cell []byte
			err  error
		)
		switch {
		case n.leaf() && step < n.cells:
			cell, err = n.cell(step)
			return entry{cell, n.kind == tableLeaf}, err
		case n.leaf() || step > 2*n.cells:
			c.path = c.path[:len(c.path)-1]
		case step == 2*n.cells:
			err = c.descend(binary.BigEndian.Uint32(n.data[n.header+8:]))
		default:
			if cell, err = n.cell(step / 2); err == nil && step%2 == 0 {
				err = c.descend(binary.BigEndian.Uint32(cell))
			} else if err == nil && n.kind == indexInterior {
				return entry{cell: cell[4:]}, nil
			}
		}
		if err != nil {
			return entry{}, err
		}
	}
	return entry{}, io.EOF
}

// payload streams an entry's record: what is in its cell, then its overflow pages.
type payload struct {
	file   *File
	unread []byte
	// left is how much comes after unread, from page next on.
	left int64
	next uint32
	page []byte
}

func (f *File) open(e entry) (p *payload, rowID int64, err error) {
	r := bytes.NewReader(e.cell)
	size, err := varint(r)
	usable := int64(f.usable)
	most, least := (usable-12)*64/255-23, (usable-12)*32/255-23
	if e.hasRowID && err == nil {
		most = usable - 35
		rowID, err = varint(r)
	}
	if err != nil || size < 0 || size > int64(f.pages)*usable {
		return nil, 0, errDamaged
	}
	cell, local := e.cell[len(e.cell)-r.Len():], size
	p = &payload{file: f}
	if size > most {
		if local = least + (size-least)%(usable-4); local > most {
			local = least
		}
		if local+4 > int64(len(cell)) {
			return nil, 0, errDamaged
		}
		p.left, p.next, p.page = size-local, binary.BigEndian.Uint32(cell[local:]), make([]byte, usable)
	}
	if local > int64(len(cell)) {
		return nil, 0, errDamaged
	}
	p.unread = cell[:local]
	return p, rowID, nil
}

func (p *payload) Read(to []byte) (int, error) {
	if len(p.unread) == 0 {
		if p.left == 0 {
			return 0, errDamaged // The record has promised more than it holds.
		}
		if err := p.file.page(p.next, p.page); err != nil {
			return 0, err
		}
		p.next, p.unread = binary.BigEndian.Uint32(p.page), p.page[4:min(int64(len(p.page)), 4+p.left)]
		p.left -= int64(len(p.unread))
	}
	n := copy(to, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func (p *payload) ReadByte() (byte, error) {
	var one [1]byte
	_, err := p.Read(one[:])
	return one[0], err
}

func (p *payload) remaining() int64 { return int64(len(p.unread)) + p.left }
