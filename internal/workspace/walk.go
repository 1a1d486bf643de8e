package workspace

import (
	"context"
	"io"
	"slices"
	"strings"
)

// ToolFolders are the names of folders that tools fill, often with many files.
var ToolFolders = []string{"node_modules", ".git", ".venv", "venv", "site-packages", "__pycache__", ".cache"}

// WalkRequest says what a walk must visit.
type WalkRequest struct {
	// Dir is a folder, or a link to one. The entries' paths lie under it as it is given.
	Dir Path
	// With a Limit, the caller needs only that many entries: the first that follow
	// After by [TreeOrder]. A walk may still visit others.
	After Path
	Limit int
}

// Bulk reads all that lies under a folder, in a number of calls that does not grow
// with the files. It follows no link below that folder.
type Bulk interface {
	// Walk visits each entry once, in any order. A folder that cannot be listed has a
	// Problem. Without a Limit, what lies in [ToolFolders] comes last.
	Walk(ctx context.Context, req WalkRequest, visit func(Entry) error) error
	// Pack streams the entries with their contents. One that cannot be read is left
	// out, or comes with a Problem and no content. Its visitor may not skip a folder.
	Pack(ctx context.Context, dir Path) Tree
}

// View is all that a caller may read of a workspace, live or archived.
type View interface {
	Files
	Bulk
}

// TreeOrder returns a key that sorts a folder's contents right after the folder.
func TreeOrder(path Path) string { return strings.ReplaceAll(string(path), "/", "\x00") }

// maxWaiting bounds the folders that a walk has seen and has not yet listed.
const maxWaiting = 200_000

// WalkByListing is [Bulk.Walk] for files whose folders are cheap to list.
func WalkByListing(ctx context.Context, names Names, req WalkRequest, visit func(Entry) error) error {
	w := &walker{ctx: ctx, names: names, req: req, visit: visit}
	if err := w.walk(Entry{Path: req.Dir}); err != nil {
		return err
	}
	for i := 0; i < len(w.last); i++ {
		if err := w.walk(w.last[i]); err != nil {
			return err
		}
	}
	return nil
}

type walker struct {
	ctx   context.Context
	names Names
	req   WalkRequest
	visit func(Entry) error

	// last holds the tool folders, which wait until all others are done.
	last    []Entry
	waiting int
	// passed counts wanted entries that sort before every folder still to be listed.
	passed int
}

func (w *walker) walk(folder Entry) error {
	inner, wanted, err := w.list(folder)
	if err != nil {
		return err
	}
	slices.SortFunc(inner, func(a, b Entry) int { return strings.Compare(string(a.Path), string(b.Path)) })
	for _, next := range inner {
		if w.req.Limit == 0 && slices.Contains(ToolFolders, next.Path.Name()) {
			w.last = append(w.last, next)
			continue
		}
		w.waiting--
		if w.req.Limit > 0 && (w.passed >= w.req.Limit || !w.wants(next.Path) && !w.req.After.Within(next.Path)) {
			continue
		}
		if err := w.walk(next); err != nil {
			return err
		}
	}
	w.passed += wanted
	return nil
}

func (w *walker) wants(path Path) bool {
	return w.req.Limit > 0 && TreeOrder(path) > TreeOrder(w.req.After)
}

// list visits a folder and its files, and returns the folders in it. The folder
// itself is visited only once it is known whether it can be listed.
func (w *walker) list(folder Entry) (inner []Entry, wanted int, _ error) {
	visited := folder.Path == w.req.Dir
	var stopped error
	err := w.names.List(w.ctx, folder.Path, func(entry Entry) error {
		if !visited {
			visited = true
			if stopped = w.visit(folder); stopped != nil {
				return stopped
			}
		}
		if w.wants(entry.Path) {
			wanted++
		}
		if entry.Type == TypeDir && entry.Problem == "" {
			if w.waiting < maxWaiting {
				w.waiting++
				inner = append(inner, entry)
				return w.ctx.Err()
			}
			entry.Problem = "there are too many folders to list them all"
		}
		stopped = w.visit(entry)
		return stopped
	})
	switch {
	case stopped != nil:
		return nil, 0, stopped
	case err != nil && (folder.Path == w.req.Dir || !IsPathError(err)):
		return nil, 0, err
	case visited:
		return inner, wanted, w.ctx.Err()
	case err != nil:
		folder.Problem = err.Error()
	}
	return nil, 0, w.visit(folder)
}

// RealPath returns where a path leads, by the rules of [Lookup.Follow].
func RealPath(ctx context.Context, names Names, path Path) (Path, error) {
	return Lookup(func(path Path) (Entry, error) { return names.Stat(ctx, path) }).Follow(path)
}

// Moved returns the entries of the tree that lie under from, as if they lay under to.
func (t Tree) Moved(from, to Path) Tree {
	return func(visit func(Entry, io.Reader) error) error {
		return t(func(entry Entry, content io.Reader) error {
			if entry.Path == from || !entry.Path.Within(from) {
				return nil
			}
			entry.Path = to + entry.Path[len(from):]
			return visit(entry, content)
		})
	}
}

// IsBelow reports whether p lies under dir, and holds only names that a file can have.
// It is for paths that a sandbox has sent.
func (p Path) IsBelow(dir Path) bool {
	rest, found := strings.CutPrefix(string(p), string(dir)+"/")
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." || name == ".." || len(name) > MaxNameLength || strings.ContainsRune(name, 0) {
			return false
		}
	}
	return found
}
