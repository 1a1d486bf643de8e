package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
)

// Stamp changes whenever a file is written in an ordinary way. A write through a
// mapping may leave it as it was. Zero proves nothing.
type Stamp uint64

// ErrCannotScan means that a [Scanner] is of no use here, as where it may not read
// every file. The workspace must be read whole instead.
var ErrCannotScan = errors.New("the workspace cannot be scanned")

// Scanner reads a live workspace in two steps, so that what has not changed need
// not be read. It follows no link, and passes over what vanishes meanwhile.
type Scanner interface {
	// Walk visits every entry, folders before their contents. It visits an excluded
	// folder, but not what that holds.
	Walk(ctx context.Context, exclude Exclusions, visit func(Entry) error) error
	// Read streams those of the paths that are still regular files, in the order
	// given. A file that could change again under the same stamp comes with none.
	Read(ctx context.Context, paths []Path) Tree
	// Check reads each span where its file lies, and returns the paths of those that
	// differ or cannot be read. No content travels.
	Check(ctx context.Context, spans []Span) (differing []Path, _ error)
}

// Span says what part of a file should hold.
type Span struct {
	Path     Path
	FileSize int64
	// Offset is where the first piece begins. Each of the others follows the one before.
	Offset int64
	Pieces []Piece
}

// DataSize is how many bytes must be read to check the span.
func (s Span) DataSize() (size int64) {
	for _, piece := range s.Pieces {
		if !piece.IsHole() {
			size += piece.Size
		}
	}
	return size
}

// Piece is a run of a file's bytes, named by their hash.
type Piece struct {
	SHA256 [sha256.Size]byte
	Size   int64
}

// IsHole reports whether the piece is all zeros, for which it has no hash.
func (p Piece) IsHole() bool { return p.SHA256 == [sha256.Size]byte{} }

// Source is a workspace to save.
type Source struct {
	// Scanner may be nil. Whole is read where there is none, or it cannot scan.
	Scanner Scanner
	Whole   Tree
	// MustRead covers the files that are read even if their stamps have not changed.
	MustRead PathSet
	// Part, if set, covers all that the source tells of. A save takes the rest from the checkpoint before.
	Part PathSet
}

// Only narrows a source to some paths, and the folders that hold them.
func (s Source) Only(paths PathSet) Source {
	wanted := withParents(paths)
	return s.filter(func(path Path) bool { return wanted[path] })
}

// Under is like [Source.Only], but keeps all that the paths hold.
func (s Source) Under(paths PathSet) Source {
	wanted := withParents(paths)
	s.Part = paths
	return s.filter(func(path Path) bool { return wanted[path] || paths.Covers(path) })
}

func withParents(paths PathSet) PathSet {
	all := maps.Clone(paths)
	for path := range paths {
		all.AddParents(path)
	}
	return all
}

func (s Source) filter(wanted func(Path) bool) Source {
	whole := s.Whole
	s.Whole = func(visit func(Entry, io.Reader) error) error {
		return whole(func(entry Entry, content io.Reader) error {
			if !wanted(entry.Path) {
				return nil
			}
			return visit(entry, content)
		})
	}
	if s.Scanner != nil {
		s.Scanner = narrowScanner{s.Scanner, wanted}
	}
	return s
}

type narrowScanner struct {
	Scanner
	wanted func(Path) bool
}

func (s narrowScanner) Walk(ctx context.Context, exclude Exclusions, visit func(Entry) error) error {
	return s.Scanner.Walk(ctx, exclude, func(entry Entry) error {
		if !s.wanted(entry.Path) {
			return nil
		}
		return visit(entry)
	})
}
