package workspace

import (
	"context"
	"errors"
	"io"
	"maps"
)

// Stamp changes whenever a file's content may have. Zero proves nothing.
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
	// given. A file that is so new that it could change again under the same stamp
	// comes with none.
	Read(ctx context.Context, paths []Path) Tree
}

// Source is a workspace to save.
type Source struct {
	// Scanner may be nil. Whole is read where there is none, or it cannot scan.
	Scanner Scanner
	Whole   Tree
}

// Only narrows a source to some paths, and the folders that hold them.
func (s Source) Only(paths PathSet) Source {
	wanted := maps.Clone(paths)
	for path := range paths {
		wanted.AddParents(path)
	}
	narrow := Source{Whole: func(visit func(Entry, io.Reader) error) error {
		return s.Whole(func(entry Entry, content io.Reader) error {
			if !wanted[entry.Path] {
				return nil
			}
			return visit(entry, content)
		})
	}}
	if s.Scanner != nil {
		narrow.Scanner = narrowScanner{s.Scanner, wanted}
	}
	return narrow
}

type narrowScanner struct {
	Scanner
	wanted PathSet
}

func (s narrowScanner) Walk(ctx context.Context, exclude Exclusions, visit func(Entry) error) error {
	return s.Scanner.Walk(ctx, exclude, func(entry Entry) error {
		if !s.wanted[entry.Path] {
			return nil
		}
		return visit(entry)
	})
}
