// Package journal describes the changes that a sandbox has set aside, step by step, for the server to save.
// The server and the guest exchange these types as JSON, so a field may be added but never changed.
package journal

import (
	"embed"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Source is this package, for compiling the guest.
//
//go:embed journal.go
var Source embed.FS

// Limits on a [Listing].
const (
	MaxListed   = 256
	MaxCutSteps = 16
)

// Unreadable is the problem of a folder that could not be listed. What it held is taken to be still there.
const Unreadable = "the sandbox's user may not read it"

// ErrNotKept means that the sandbox has no journal, so its workspace must be scanned.
var ErrNotKept = errors.New("the sandbox keeps no journal")

// ID names one journal. A guest that starts again begins another.
type ID string

// StepID names a step.
type StepID string

// Step is something that is about to be done in the workspace.
type Step struct {
	ID StepID
	// Exclude are the patterns of the folders that are never saved.
	Exclude []string `json:",omitempty"`
	// Claim, if set, is the only path that it changes. It is bytes, because a name need not be UTF-8.
	Claim []byte `json:",omitempty"`
}

// Outcome is what the journal knows when a step has ended.
type Outcome struct {
	// Changed means that a cut names the step, or will.
	Changed bool `json:",omitzero"`
	// Unsaved means that the journal holds cuts, of this step or of another.
	Unsaved bool `json:",omitzero"`
}

// Position is how far a journal has been saved.
type Position struct {
	Journal ID    `json:"journal,omitzero"`
	Cut     int64 `json:"cut,omitzero"`
}

// Query asks for the cuts that follow a position.
type Query struct {
	After Position
	// CutNow first cuts what has changed since the last cut.
	CutNow bool `json:",omitzero"`
	// Whole sees that a whole cut is among those held.
	Whole bool `json:",omitzero"`
}

// Listing answers a [Query]. Its first cut follows the position that was asked for, or is a whole one.
type Listing struct {
	Journal ID
	Cuts    []Cut
	// Size is that of their patches.
	Size int64
	// More means that further cuts follow. Uncut means that something has changed since the last.
	More  bool `json:",omitzero"`
	Uncut bool `json:",omitzero"`
	// Blind means that the journal cannot read some folder, and so cannot vouch for all of the workspace.
	Blind bool `json:",omitzero"`
}

// Cut describes the changes between two moments.
type Cut struct {
	Number int64
	// Whole means that it lists every entry, and so follows no other cut.
	Whole bool `json:",omitzero"`
	// Steps may have made the changes. With none, it was a process that no step waits for.
	Steps []StepID `json:",omitempty"`
	// Overlap means that more than one was writing. Gap means that the changes were not seen when they were made.
	Overlap bool `json:",omitzero"`
	Gap     bool `json:",omitzero"`
	// Age is the time from the cut to the listing. Lead is how long before the cut the changes began, if that is known.
	Age  time.Duration
	Lead time.Duration `json:",omitzero"`
}

// Patch is what a cut holds. Its trees are read once, and in this order.
type Patch struct {
	// Removed names paths that went, with all that they held.
	Removed workspace.Tree
	// Changed has the entries that are new or differ, folders before their contents.
	// A file comes without its content if that was not set aside.
	Changed workspace.Tree
}
