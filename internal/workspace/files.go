package workspace

import (
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
)

// EntryType is the kind of thing at a path.
type EntryType string

// The entry types. Pipes, sockets and devices are all TypeOther.
const (
	TypeFile    EntryType = "file"
	TypeDir     EntryType = "dir"
	TypeSymlink EntryType = "symlink"
	TypeOther   EntryType = "other"
)

// TypeOf returns the entry type for a file mode.
func TypeOf(mode fs.FileMode) EntryType {
	switch mode.Type() {
	case 0:
		return TypeFile
	case fs.ModeDir:
		return TypeDir
	case fs.ModeSymlink:
		return TypeSymlink
	default:
		return TypeOther
	}
}

// Entry describes one file, folder or link.
type Entry struct {
	Path     Path
	Type     EntryType
	Size     int64
	Modified time.Time
	// Mode holds the permission bits only.
	Mode fs.FileMode
	// Target is where a link points. A listing may leave it out.
	Target string
	// Problem says why the entry cannot be opened or saved, such as a name that
	// the provider cannot carry.
	Problem string
	// Stamp is set by a [Scanner] and by a checkpoint.
	Stamp Stamp
	// Sparse marks a file that has holes, or in a checkpoint one that is worth giving them.
	Sparse bool
}

// Files is a read-only view of a workspace, live or archived.
//
// Links are followed only while they stay inside /workspace, absolute ones
// included. A missing path or a dangling link is [FileNotFound]. A link that
// leaves the workspace or loops, and a path of the wrong type, are [errs.Invalid].
// No method wakes or prolongs a sandbox.
type Files interface {
	Names
	// Open opens a regular file, or a link to one. It refuses anything else at
	// once, and never blocks on a pipe.
	Open(ctx context.Context, path Path) (File, error)
}

// Names is the part of [Files] that gives no file's contents.
type Names interface {
	// Stat describes path itself: a link in the last place is not followed.
	Stat(ctx context.Context, path Path) (Entry, error)
	// List visits the entries of a folder, or of a link to one, in any order.
	// Their paths are children of dir as given. An error from visit stops the
	// listing and is returned.
	List(ctx context.Context, dir Path, visit func(Entry) error) error
}

// File is an open regular file.
type File interface {
	// Entry has the path that was asked for, and the size and time of the file
	// that it led to.
	Entry() Entry
	// Read streams up to length bytes from offset: fewer only at the end of the
	// file. A stream that breaks gives an error, never a short read. Close each
	// reader before asking for the next.
	Read(ctx context.Context, offset, length int64) (io.ReadCloser, error)
	Close() error
}

// Tree streams a whole workspace, folders before their contents, without Root
// itself. Links are not followed, and carry their Target as written. Content is
// non-nil for regular files only, and valid until visit returns. Returning
// [fs.SkipDir] for a folder skips what it holds; any other error stops the walk
// and is returned. A tree that could not be read whole returns an error.
type Tree func(visit func(entry Entry, content io.Reader) error) error

// HoleSkipper is the content of a file that knows where its holes are. They still read
// as zeros, so whatever may meet a large one must pass over it instead.
type HoleSkipper interface {
	// SkipHole passes over the zeros that are known to come next, and returns how many
	// they were. A Read that follows it stops short of the next hole.
	SkipHole() (int64, error)
}

// FileNotFound reports a path that a live workspace or an archive does not hold.
func FileNotFound(path Path) *errs.Error {
	return errs.Errorf(errs.CodeFileNotFound, "no such file or folder: %s", path).
		WithRemedy("List its folder to see what is there.")
}
