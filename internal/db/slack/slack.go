// Package slack finds the bytes of a SQLite database that hold no data, and zeroes them.
//
// SQLite's secure_delete zeroes a row when it is deleted. It does not zero the copies that
// were left when the row moved between pages, nor what was deleted before it was turned on.
// This package does, a page at a time, so that the database stays in use. It follows
// https://www.sqlite.org/fileformat2.html.
package slack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// MaxPages bounds a database. Pages that are not part of a b-tree begin with a page
// number, and below this bound its first byte cannot be taken for a b-tree's flag.
const MaxPages = 1<<25 - 1

// Page is one page of a database. They are numbered from 1.
type Page struct {
	Number uint32
	Data   []byte
}

// File is a database as one transaction sees it. It must not outlive that transaction.
type File struct {
	read   func(number uint32) ([]byte, error)
	pages  uint32
	usable int
	// unusedFrom has, for each page of the free list, the offset from which it holds nothing.
	unusedFrom map[uint32]int
}

// Offsets in the database's header.
const (
	reservedBytesAt = 20
	firstTrunkAt    = 32
	autoVacuumAt    = 52
)

var errDamaged = errors.New("it does not follow SQLite's file format")

// Open reads the header and the free list of a database that has so many pages.
// Each call of read must return a copy.
func Open(pages uint32, read func(number uint32) ([]byte, error)) (*File, error) {
	if pages > MaxPages {
		return nil, fmt.Errorf("the database has %d pages, and the limit is %d: move it to PostgreSQL", pages, MaxPages)
	}
	first, err := read(1)
	if err != nil {
		return nil, err
	}
	if uint32At(first, autoVacuumAt) != 0 {
		return nil, errors.New("the database has auto_vacuum on: serve from a backup of it made with that turned off")
	}
	f := &File{
		read:       read,
		pages:      pages,
		usable:     len(first) - int(first[reservedBytesAt]),
		unusedFrom: map[uint32]int{},
	}
	if err := f.readFreeList(uint32At(first, firstTrunkAt)); err != nil {
		return nil, fmt.Errorf("the database's free list: %w", err)
	}
	return f, nil
}

// readFreeList follows the trunks. Each has the next one's number, a count, and that many leaves.
func (f *File) readFreeList(trunk uint32) error {
	for trunk != 0 {
		if _, seen := f.unusedFrom[trunk]; seen {
			return errDamaged
		}
		data, err := f.page(trunk)
		if err != nil {
			return err
		}
		end := 8 + 4*int64(uint32At(data, 4))
		if end > int64(f.usable) {
			return errDamaged
		}
		f.unusedFrom[trunk] = int(end)
		for at := 8; at < int(end); at += 4 {
			f.unusedFrom[uint32At(data, at)] = 0
		}
		trunk = uint32At(data, 0)
	}
	return nil
}

func (f *File) page(number uint32) ([]byte, error) {
	if number < 2 || number > f.pages {
		return nil, errDamaged
	}
	return f.read(number)
}

// Clean returns a page, and the last overflow page of each of its rows, with their unused
// bytes zeroed. It leaves out those that need no change. Page 1 has only the schema, and is refused.
func (f *File) Clean(number uint32) ([]Page, error) {
	cleaned, err := f.clean(number)
	if err != nil {
		return nil, fmt.Errorf("page %d of the database: %w", number, err)
	}
	return cleaned, nil
}

func (f *File) clean(number uint32) ([]Page, error) {
	data, err := f.page(number)
	if err != nil {
		return nil, err
	}
	page := Page{number, data}
	if from, free := f.unusedFrom[number]; free {
		return zeroed(page, span{from, f.usable}), nil
	}
	tree := treePage(data[:f.usable])
	if !tree.isTree() {
		return nil, nil
	}
	unused, err := tree.unused()
	if err != nil {
		return nil, err
	}
	overflows, err := tree.overflows()
	if err != nil {
		return nil, err
	}
	cleaned := zeroed(page, unused...)
	for _, chain := range overflows {
		last, err := f.cleanEndOf(chain)
		if err != nil {
			return nil, err
		}
		cleaned = append(cleaned, last...)
	}
	return cleaned, nil
}

// cleanEndOf follows a chain to its last page, the only one that is not full.
func (f *File) cleanEndOf(chain overflow) ([]Page, error) {
	const link = 4
	room := int64(f.usable - link)
	number := chain.first
	for left := chain.size; ; left -= room {
		data, err := f.page(number)
		if err != nil {
			return nil, err
		}
		_, free := f.unusedFrom[number]
		next := uint32At(data, 0)
		if free || (next == 0) != (left <= room) {
			return nil, errDamaged
		}
		if next == 0 {
			return zeroed(Page{number, data}, span{link + int(left), f.usable}), nil
		}
		number = next
	}
}

// span is the bytes of a page from one offset up to another.
type span struct{ from, to int }

// zeroed returns the page with the spans zeroed, or nothing if they were zero already.
func zeroed(page Page, spans ...span) []Page {
	holdsSomething := func(s span) bool { return bytes.Count(page.Data[s.from:s.to], []byte{0}) < s.to-s.from }
	if !slices.ContainsFunc(spans, holdsSomething) {
		return nil
	}
	for _, s := range spans {
		clear(page.Data[s.from:s.to])
	}
	return []Page{page}
}

func uint32At(data []byte, at int) uint32 { return binary.BigEndian.Uint32(data[at:]) }
