package work

import (
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Unpack resolves the session and adds a tree to its files, in one transfer. The
// tree's paths are all within dir.
func (f *WorkspaceFiles) Unpack(
	ctx context.Context, key fleet.SessionKey, dir workspace.Path, tree workspace.Tree, actor fleet.Actor,
) (fleet.Resolution, error) {
	u, err := f.uses.Begin(ctx, key, fleet.ActivityWrite, actor)
	if err != nil {
		return fleet.Resolution{}, err
	}
	defer u.Finish()
	target, err := workspace.RealPath(u.Context(), u.Workspace(), dir)
	if err != nil {
		return fleet.Resolution{}, u.Failure(err)
	}
	u.BeginFileCall("")
	bounded, cancel := context.WithTimeout(u.Context(), settings.TransferTimeout)
	defer cancel()
	err = u.Provider().Patch(bounded, u.Resolution().Sandbox.ID, nil, tree.Moved(dir, target), 0)
	if errs.CodeOf(err) == errs.CodeInvalid {
		err = errs.Invalid("%s could not be filled: %w", dir, err).
			WithRemedy("Some files may have been written. Remove what is in the way, and send it again.")
	}
	if err != nil {
		return fleet.Resolution{}, u.Failure(err)
	}
	err = u.Acknowledge(func(rec lifecycle.WorkRecord) {
		rec.RecordFileStep(u, fleet.PathsPhrase("unpack into", dir))
		rec.Emit(fleet.Event{
			Type:    fleet.EventFileWritten,
			Sandbox: u.Resolution().Sandbox,
			Path:    dir,
			Detail:  "a folder was unpacked into it",
		})
	})
	return u.Resolution(), err
}
