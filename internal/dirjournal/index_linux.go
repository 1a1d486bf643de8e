package dirjournal

import (
	"strings"

	"github.com/sandboard/sandboard/internal/workspace"
)

// maxEntries is the most that a checkpoint holds. It bounds the index's memory.
const maxEntries = 500_000

// state is what the index knows of an entry.
type state struct {
	// sum covers all that a listing shows of it, apart from a folder's date.
	sum   uint64
	inode uint64
	// linked means that the file had other names.
	linked bool
	// racy means that it was so new that another write could leave its times as they were.
	racy bool
}

// folder is a node of the index: a folder as it was at the last cut, and where to look at the next.
type folder struct {
	parent *folder
	path   workspace.Path
	// watch is zero if no events come from it. It is then listed at every cut.
	watch int32
	// unreadable means that it could not be listed.
	unreadable bool

	entries map[string]state
	folders map[string]*folder

	// hints are the names to look at. True means that the content counts as changed, whatever the times say.
	hints map[string]bool
	// below are the folders that have something to look at.
	below map[*folder]bool
}

// hint marks a name for the next cut.
func (f *folder) hint(name string, written bool) {
	if f.hints == nil {
		f.hints = map[string]bool{}
	}
	f.hints[name] = f.hints[name] || written
	f.markAbove()
}

// markAbove leads the next cut down to the folder.
func (f *folder) markAbove() {
	for ; f.parent != nil && !f.parent.below[f]; f = f.parent {
		if f.parent.below == nil {
			f.parent.below = map[*folder]bool{}
		}
		f.parent.below[f] = true
	}
}

// needsLook reports whether a cut has anything to do at or below the folder.
func (f *folder) needsLook() bool { return f.watch == 0 || len(f.hints) > 0 || len(f.below) > 0 }

// isHinted reports whether a name at or below the folder is marked.
func (f *folder) isHinted() bool {
	for inner := range f.below {
		if inner.isHinted() {
			return true
		}
	}
	return len(f.hints) > 0
}

// hintPath marks a path, or the first folder on the way to it that the index lacks.
func (f *folder) hintPath(path workspace.Path, written bool) {
	names := strings.Split(path.Rel(), "/")
	for len(names) > 1 && f.folders[names[0]] != nil {
		f = f.folders[names[0]]
		names = names[1:]
	}
	f.hint(names[0], written && len(names) == 1)
}

// each visits the folder and all below it.
func (f *folder) each(visit func(*folder)) {
	visit(f)
	for _, inner := range f.folders {
		inner.each(visit)
	}
}
