package lifecycle

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

// Path is a clean, absolute path at or under [Root]. It holds any bytes that a
// file name can, so it need not be valid UTF-8.
type Path string

// Root is the folder that lasts across a session's turns.
const Root Path = "/workspace"

// Limits on paths, as on Linux.
const (
	MaxPathLength = 4096
	MaxNameLength = 255
)

// ParsePath checks and cleans a path. It refuses ".." outright, because
// cleaning it away would be wrong after a link.
func ParsePath(raw string) (Path, error) {
	names := strings.Split(raw, "/")
	switch {
	case raw == "":
		return "", Invalid("path is required, such as %s/report.txt", Root)
	case len(raw) > MaxPathLength:
		return "", Invalid("path is %d bytes long; the limit is %d", len(raw), MaxPathLength)
	case strings.ContainsRune(raw, 0):
		return "", Invalid("path may not hold a NUL byte")
	case slices.Contains(names, ".."):
		return "", Invalid("path %q may not hold ..", raw)
	case slices.ContainsFunc(names, func(name string) bool { return len(name) > MaxNameLength }):
		return "", Invalid("path holds a name longer than the limit of %d bytes", MaxNameLength)
	}
	clean := Path(path.Clean(raw))
	if !clean.Within(Root) {
		return "", Invalid("path %q must be absolute and under %s", raw, Root)
	}
	return clean, nil
}

// Within reports whether p is dir or lies under it.
func (p Path) Within(dir Path) bool {
	return p == dir || strings.HasPrefix(string(p), string(dir)+"/")
}

// Name returns the last element of p.
func (p Path) Name() string { return path.Base(string(p)) }

// Parent returns the folder that holds p. The parent of Root is Root.
func (p Path) Parent() Path {
	if p == Root {
		return Root
	}
	return Path(path.Dir(string(p)))
}

// Child returns the path of an entry of p. The name must be a single element.
func (p Path) Child(name string) Path { return p + "/" + Path(name) }

// Rel returns p relative to Root, and "." for Root itself.
func (p Path) Rel() string {
	if p == Root {
		return "."
	}
	return strings.TrimPrefix(string(p), string(Root)+"/")
}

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
}

// Files is a read-only view of a workspace, live or archived.
//
// Links are followed only while they stay inside /workspace, absolute ones
// included. A missing path or a dangling link is [FileNotFound]. A link that
// leaves the workspace or loops, and a path of the wrong type, are [Invalid].
// No method wakes or prolongs a sandbox.
type Files interface {
	// Stat describes path itself: a link in the last place is not followed.
	Stat(ctx context.Context, path Path) (Entry, error)
	// List visits the entries of a folder, or of a link to one, in any order.
	// Their paths are children of dir as given. An error from visit stops the
	// listing and is returned.
	List(ctx context.Context, dir Path, visit func(Entry) error) error
	// Open opens a regular file, or a link to one. It refuses anything else at
	// once, and never blocks on a pipe.
	Open(ctx context.Context, path Path) (File, error)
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
