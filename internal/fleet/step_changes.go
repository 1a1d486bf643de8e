package fleet

import (
	"slices"

	"github.com/sandboard/sandboard/internal/workspace"
)

// ListsAll reports whether Changes is complete.
func (s Step) ListsAll() bool { return s.ChangeCount <= len(s.Changes) }

// ChangesWith returns the step's listed changes, followed by later ones, with each path once.
// A path that was added and then removed is left out.
func (s Step) ChangesWith(later Changes) []StepChange {
	merged := slices.Clone(s.Changes)
	listed := make(map[workspace.Path]int, len(merged))
	for i, change := range merged {
		listed[change.Path] = i
	}
	for _, change := range later {
		if i, ok := listed[change.Path]; ok {
			merged[i].Change = merged[i].Change.then(change.Kind())
		} else {
			merged = append(merged, StepChange{Path: change.Path, Change: change.Kind()})
		}
	}
	return slices.DeleteFunc(merged, func(change StepChange) bool { return change.Change == "" })
}

// then returns what two changes to a path come to, which may be nothing.
func (k ChangeKind) then(next ChangeKind) ChangeKind {
	switch {
	case k == Added && next == Removed:
		return ""
	case k == Added:
		return Added
	case next == Removed:
		return Removed
	}
	return Modified
}
