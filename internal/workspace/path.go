package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
)

// Path is a clean, absolute path at or under [Root]. It holds any bytes that a
// file name can, so it need not be valid UTF-8.
type Path string

// Root is the folder that lasts across a session's turns.
const Root Path = "/workspace"

// StagedPrefix starts the names of what is not yet in its place, which checkpoints and
// watches pass over. The providers' files.sh scripts spell it too.
const StagedPrefix = ".sandboard-upload-"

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
		return "", errs.Invalid("path is required, such as %s/report.txt", Root)
	case len(raw) > MaxPathLength:
		return "", errs.Invalid("path is %d bytes long; the limit is %d", len(raw), MaxPathLength)
	case strings.ContainsRune(raw, 0):
		return "", errs.Invalid("path may not hold a NUL byte")
	case slices.Contains(names, ".."):
		return "", errs.Invalid("path %q may not hold ..", raw)
	case slices.ContainsFunc(names, func(name string) bool { return len(name) > MaxNameLength }):
		return "", errs.Invalid("path holds a name longer than the limit of %d bytes", MaxNameLength)
	}
	clean := Path(path.Clean(raw))
	if !clean.Within(Root) {
		return "", errs.Invalid("path %q must be absolute and under %s", raw, Root)
	}
	return clean, nil
}

// ParseRelative is [ParsePath], but takes a relative path as a shell in the workspace would.
func ParseRelative(raw string) (Path, error) {
	if !strings.HasPrefix(raw, "/") {
		raw = string(Root) + "/" + raw
	}
	return ParsePath(raw)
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

// PathSet is a set of paths.
type PathSet map[Path]bool

// NewPathSet returns a set of the paths given.
func NewPathSet(paths ...Path) PathSet {
	set := make(PathSet, len(paths))
	for _, p := range paths {
		set[p] = true
	}
	return set
}

// Covers reports whether p is in the set, or lies under a path that is.
func (set PathSet) Covers(p Path) bool {
	for ; len(set) > 0 && !set[p] && len(p) > len(Root); p = p.Parent() {
	}
	return set[p]
}

// AddParents adds the folders that lead to p, but not Root.
func (set PathSet) AddParents(p Path) {
	for p = p.Parent(); len(p) > len(Root); p = p.Parent() {
		set[p] = true
	}
}
