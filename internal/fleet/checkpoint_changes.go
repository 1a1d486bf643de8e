package fleet

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/workspace"
)

// ChangeKind says what became of a path.
type ChangeKind string

// The kinds of change.
const (
	Added    ChangeKind = "added"
	Modified ChangeKind = "modified"
	Removed  ChangeKind = "removed"
)

// Change is a path whose content, type, mode or target differs. Its date alone is no change.
type Change struct {
	Path workspace.Path
	// Before or After is zero where there is nothing.
	Before, After Side
	// HoldsLeftOut marks a folder that holds something which was never saved.
	HoldsLeftOut bool
}

// Side is a path before or after a change.
type Side struct {
	Type   workspace.EntryType
	Size   int64
	Mode   fs.FileMode
	Target string
}

// Kind derives what became of the path.
func (c Change) Kind() ChangeKind {
	switch {
	case c.Before.Type == "":
		return Added
	case c.After.Type == "":
		return Removed
	}
	return Modified
}

// HasContent reports whether the path is a regular file before or after.
func (c Change) HasContent() bool {
	return c.Before.Type == workspace.TypeFile || c.After.Type == workspace.TypeFile
}

// Changes are the differences between two states, folders before their contents.
type Changes []Change

// Reversed returns the changes that would undo these.
func (all Changes) Reversed() Changes {
	reversed := slices.Clone(all)
	for i, c := range all {
		reversed[i].Before, reversed[i].After = c.After, c.Before
	}
	return reversed
}

// Under keeps the changes at or below any of the paths, and with no path all of them.
func (all Changes) Under(paths ...workspace.Path) Changes {
	if len(paths) == 0 {
		return all
	}
	chosen := workspace.NewPathSet(paths...)
	return slices.DeleteFunc(slices.Clone(all), func(c Change) bool { return !chosen.Covers(c.Path) })
}

// Shown leaves out the folders that were added or removed with their contents, because the contents imply them.
func (all Changes) Shown() Changes {
	parents := map[workspace.Path]bool{}
	for _, c := range all {
		parents[c.Path.Parent()] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(c Change) bool { return c.Kind() != Modified && parents[c.Path] })
}

// Count counts the changes that are shown.
func (all Changes) Count() (n ChangeCount) {
	for _, c := range all.Shown() {
		switch c.Kind() {
		case Added:
			n.Added++
		case Modified:
			n.Modified++
		case Removed:
			n.Removed++
		}
	}
	return n
}

// ChangeCount sums up some [Changes].
type ChangeCount struct {
	Added    int `json:"added"`
	Modified int `json:"modified"`
	Removed  int `json:"removed"`
}

// Total counts every kind.
func (n ChangeCount) Total() int { return n.Added + n.Modified + n.Removed }

// String is a phrase such as "3 changed, 1 removed".
func (n ChangeCount) String() string {
	var parts []string
	add := func(count int, verb string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, verb))
		}
	}
	add(n.Modified, "changed")
	add(n.Added, "added")
	add(n.Removed, "removed")
	if len(parts) == 0 {
		return "nothing changed"
	}
	return strings.Join(parts, ", ")
}

// EmptyWorkspace stands in for a checkpoint's id, as the state that a comparison starts from.
const EmptyWorkspace CheckpointID = "empty"

// Comparison is what differs between two states of a session's files.
type Comparison struct {
	// From is zero for an empty workspace, and To for the live files.
	From, To Checkpoint
	Changes  Changes
}
