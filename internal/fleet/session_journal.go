package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxAhead bounds the paths in [Journaling.Ahead].
const MaxAhead = 20

// Journaling is how far the journal of a session's sandbox has been saved.
type Journaling struct {
	// Sandbox is whose journal this is about.
	Sandbox sandbox.ID `json:"sandbox,omitzero"`
	// Position is the latest cut that is saved, and At is when that was made. Base has the files
	// as they were then, and is empty if there were none.
	Position journal.Position `json:"position,omitzero"`
	At       time.Time        `json:"at,omitzero"`
	Base     CheckpointID     `json:"base,omitzero"`
	// Written is when the store was last written for it.
	Written time.Time `json:"written,omitzero"`
	// Ahead is [SavedCuts.Ahead], as bytes, because JSON would change a name that is not UTF-8.
	Ahead [][]byte `json:"ahead,omitempty"`

	// SetAside means that the changes of some step wait in the sandbox.
	SetAside bool `json:"set_aside,omitzero"`
	// Followed means that the server hears of each change, so it need not suspect running commands.
	Followed bool `json:"followed,omitzero"`
	// Recheck means that Base may differ from the journal's own index, until a whole cut is saved.
	Recheck bool `json:"recheck,omitzero"`
	// Blind is [journal.Listing.Blind].
	Blind bool `json:"blind,omitzero"`
}

// Journaling returns what is known of the journal of the session's latest sandbox.
func (s Session) Journaling() Journaling {
	if s.Saving.Journal.Sandbox != s.LastSandbox {
		return Journaling{Sandbox: s.LastSandbox}
	}
	return s.Saving.Journal
}

// InUse reports whether the sandbox is known to keep a journal.
func (j Journaling) InUse() bool { return j.SetAside || j.Position != journal.Position{} }

// AheadPaths decodes Ahead.
func (j Journaling) AheadPaths() (paths []workspace.Path) {
	for _, path := range j.Ahead {
		paths = append(paths, workspace.Path(path))
	}
	return paths
}

// SetAhead keeps the first of the paths.
func (j *Journaling) SetAhead(paths []workspace.Path) {
	j.Ahead = nil
	for _, path := range paths[:min(len(paths), MaxAhead)] {
		j.Ahead = append(j.Ahead, []byte(path))
	}
}
