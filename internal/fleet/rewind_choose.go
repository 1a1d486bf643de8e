package fleet

import (
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/workspace"
)

// This file picks, from all that differs between the present and a checkpoint, what a rewind writes.

// Choose keeps the chosen changes and what they cannot do without: the folders that lead to them,
// the rest of a database, and the contents of a folder that becomes a file. A folder
// is not removed while it holds something that stays.
func (all Changes) Choose(chosen func(Change) bool, databases Databases) Changes {
	picked := workspace.PathSet{}
	for _, c := range all {
		if chosen(c) {
			picked[databases.Main(c.Path)] = true
		}
	}
	parents := workspace.PathSet{}
	replaced := workspace.PathSet{}
	occupied := workspace.PathSet{}
	for _, c := range all {
		switch {
		case !picked[databases.Main(c.Path)]:
			if c.Before.Type != "" {
				occupied.AddParents(c.Path)
			}
		case c.After.Type != "":
			parents.AddParents(c.Path)
			if c.ChangesType() {
				replaced[c.Path] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(c Change) bool {
		if parents[c.Path] || c.Kind() == Removed && replaced.Covers(c.Path) {
			return false
		}
		return !picked[databases.Main(c.Path)] || c.Kind() == Removed && occupied[c.Path]
	})
}

// ChangesType reports whether one kind of entry takes another's place.
func (c Change) ChangesType() bool { return c.Kind() == Modified && c.Before.Type != c.After.Type }

// Databases maps the companion files of SQLite's and DuckDB's databases to their main files.
// A main file beside a companion from another time is a damaged database.
type Databases map[workspace.Path]workspace.Path

var companionSuffixes = []string{"-wal", "-shm", "-journal", ".wal"}

// Main returns the path itself, unless it is a companion.
func (d Databases) Main(path workspace.Path) workspace.Path {
	if main, found := d[path]; found {
		return main
	}
	return path
}

// MainFileByName returns the database that a path would be a companion of.
func MainFileByName(path workspace.Path) (workspace.Path, bool) {
	for _, suffix := range companionSuffixes {
		if main, found := strings.CutSuffix(string(path), suffix); found && path.Name() != suffix {
			return workspace.Path(main), true
		}
	}
	return "", false
}

// DatabaseHeader is how many of a file's first bytes [IsDatabase] needs.
const DatabaseHeader = 16

// IsDatabase reports whether a file that begins so is SQLite's or DuckDB's.
func IsDatabase(header string) bool {
	return header == "SQLite format 3\x00" || len(header) == DatabaseHeader && header[8:12] == "DUCK"
}

// WithCompanions adds every name that could belong to the same database as one of the paths.
func WithCompanions(paths []workspace.Path) []workspace.Path {
	all := slices.Clone(paths)
	for _, path := range paths {
		if main, found := MainFileByName(path); found {
			path = main
			all = append(all, main)
		}
		for _, suffix := range companionSuffixes {
			if path != workspace.Root {
				all = append(all, path+workspace.Path(suffix))
			}
		}
	}
	return all
}

// IsGitLock reports whether a path is one that git holds only while it works, and then takes as a sign to keep out.
func IsGitLock(path workspace.Path) bool {
	return strings.HasSuffix(string(path), ".lock") && strings.Contains(string(path), "/.git/")
}

// WithoutGitLocks makes changes lead to a state that has no locks of git's.
func (all Changes) WithoutGitLocks() Changes {
	changes := slices.Clone(all)
	for i, c := range changes {
		if c.After.Type == workspace.TypeFile && IsGitLock(c.Path) {
			changes[i].After = Side{}
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Before.Type == "" && c.After.Type == "" })
}

// Paths returns the path of each change.
func (all Changes) Paths() []workspace.Path {
	paths := make([]workspace.Path, len(all))
	for i, c := range all {
		paths[i] = c.Path
	}
	return paths
}

// Cover returns up to limit paths that the changes lie at or below. It is never nil.
func (all Changes) Cover(limit int) []workspace.Path {
	paths := all.Paths()
	for {
		set := workspace.NewPathSet(paths...)
		paths = slices.DeleteFunc(paths, func(p workspace.Path) bool { return p != workspace.Root && set.Covers(p.Parent()) })
		slices.Sort(paths)
		paths = slices.Compact(paths)
		if len(paths) <= limit {
			return paths
		}
		depth := func(p workspace.Path) int { return strings.Count(string(p), "/") }
		deepest := depth(slices.MaxFunc(paths, func(a, b workspace.Path) int { return depth(a) - depth(b) }))
		for i, p := range paths {
			if depth(p) == deepest {
				paths[i] = p.Parent()
			}
		}
	}
}
