package fleet

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxRewindPaths bounds the paths that one rewind names.
const MaxRewindPaths = 1000

// RewindRequest asks for a session's files to be as a checkpoint has them.
type RewindRequest struct {
	Checkpoint CheckpointID
	// Paths, unless nil, narrow it to those files and folders. Commands that hold none of them run on.
	Paths []workspace.Path
	// StopCommands lets it stop the commands and processes that would undo it.
	StopCommands bool
	// Shown, unless nil, is all that it may stop.
	Shown []StopID
	// FilesOnly lets it bring back files, and neither remove anything nor touch a folder.
	FilesOnly bool
	// SkipSave gives up the present files unsaved, so the rewind cannot be undone.
	SkipSave bool
	// Undo, if set, narrows it to what a turn changed. Paths then only cover that.
	Undo Undo
}

// IsUndo reports whether it undoes a turn.
func (r RewindRequest) IsUndo() bool { return r.Undo.Turn != "" }

// Check refuses a request that is incomplete or past a limit.
func (r RewindRequest) Check() error {
	switch {
	case r.Checkpoint == "":
		return errs.Invalid("checkpoint_id is required")
	case len(r.Shown) > MaxShown || slices.ContainsFunc(r.Shown, func(id StopID) bool { return !id.wellFormed() }):
		return errs.Invalid("shown is not as a preview gives it, or has over %d entries", MaxShown)
	case r.IsUndo():
		return nil
	case r.Paths != nil && len(r.Paths) == 0:
		return errs.Invalid("paths is empty").
			WithRemedy("Name at least one path, or leave the field out to rewind everything.")
	case len(r.Paths) > MaxRewindPaths:
		return errs.Errorf(errs.CodeTooLarge, "paths has %d entries; the limit is %d", len(r.Paths), MaxRewindPaths)
	case slices.Contains(r.Paths, workspace.Root):
		return errs.Invalid("paths holds %s itself", workspace.Root).
			WithRemedy("Leave the field out to rewind everything.")
	case r.FilesOnly && (r.Paths == nil || r.StopCommands):
		return errs.Errorf(errs.CodeForbidden, "your role may bring back single files, but not rewind a session").
			WithRemedy("Name the files in paths, or ask an admin.")
	}
	return nil
}

// Phrase is the text of the rewind's step.
func (r RewindRequest) Phrase() string {
	switch {
	case r.IsUndo():
		return "undo turn " + string(r.Undo.Turn)
	case len(r.Paths) == 0:
		return "rewind all files"
	}
	return PathsPhrase("rewind", r.Paths...)
}

// Intent returns the request as it is committed.
func (r RewindRequest) Intent(cause Cause, now time.Time) Rewind {
	intent := Rewind{
		Step:         ident.New[StepID]("r-"),
		Checkpoint:   r.Checkpoint,
		StopCommands: r.StopCommands,
		Shown:        r.Shown,
		FilesOnly:    r.FilesOnly,
		SkipSave:     r.SkipSave,
		Undo:         r.Undo,
		Cause:        cause,
		Began:        now,
	}
	for _, path := range r.Paths {
		intent.Paths = append(intent.Paths, []byte(path))
	}
	return intent
}

// Request returns what was asked for.
func (r Rewind) Request() RewindRequest {
	req := RewindRequest{
		Checkpoint:   r.Checkpoint,
		StopCommands: r.StopCommands,
		Shown:        r.Shown,
		FilesOnly:    r.FilesOnly,
		SkipSave:     r.SkipSave,
		Undo:         r.Undo,
	}
	if req.IsUndo() {
		req.Paths = []workspace.Path{} // A turn whose changes came to nothing is still no rewind of everything.
	}
	for _, path := range r.Paths {
		req.Paths = append(req.Paths, workspace.Path(path))
	}
	return req
}

// Rewind is the committed intent to rewind.
type Rewind struct {
	Checkpoint CheckpointID `json:"checkpoint"`
	Step       StepID       `json:"step,omitzero"`
	// Paths are bytes, because JSON would change a name that is not UTF-8.
	Paths        [][]byte  `json:"paths,omitempty"`
	StopCommands bool      `json:"stop_commands,omitzero"`
	Shown        []StopID  `json:"shown,omitzero"`
	FilesOnly    bool      `json:"files_only,omitzero"`
	SkipSave     bool      `json:"skip_save,omitzero"`
	Undo         Undo      `json:"undo,omitzero"`
	Cause        Cause     `json:"cause"`
	Began        time.Time `json:"began"`
	// Saved holds the files from before. With SkipSave, Unsaved is set in its place.
	Saved   CheckpointID `json:"saved,omitzero"`
	Unsaved bool         `json:"unsaved,omitzero"`
}

// Writing reports whether files may have been changed. None is until this is committed.
func (r Rewind) Writing() bool { return r.Saved != "" || r.Unsaved }

// RewindPlan is what a rewind writes.
type RewindPlan struct {
	// Target is zero for an empty workspace.
	Target  Checkpoint
	Changes Changes
	// Conflicts and Uncertain are for the undo of a turn.
	Conflicts Conflicts
	Uncertain bool
}

// ConflictsFirst returns the changes that are shown, and the conflicts in front of them.
func (p RewindPlan) ConflictsFirst() Changes {
	conflicts := workspace.NewPathSet(p.Conflicts...)
	return slices.Concat(
		slices.DeleteFunc(slices.Clone(p.Changes), func(c Change) bool { return !conflicts[c.Path] }),
		slices.DeleteFunc(p.Changes.Shown(), func(c Change) bool { return conflicts[c.Path] }),
	)
}

// RewindPreview is what a rewind would do now.
type RewindPreview struct {
	RewindPlan
	RewindStops
}

// Rewound is a finished rewind.
type Rewound struct {
	Resolution
	// Saved holds the files from before, and so undoes it. It is empty if the save was skipped.
	Saved   CheckpointID
	Changes ChangeCount
}
