package work

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// WorkspaceFiles reads and writes sessions' files.
type WorkspaceFiles struct {
	db              *lifecycle.DB
	settings        *settings.Current
	checkpointStore lifecycle.CheckpointStore
	now             func() time.Time

	checkpoints *lifecycle.Checkpoints
	uses        *lifecycle.Uses
}

// NewWorkspaceFiles returns the WorkspaceFiles of an engine.
func NewWorkspaceFiles(core *lifecycle.Core) *WorkspaceFiles {
	return &WorkspaceFiles{
		db:              core.DB,
		settings:        core.Settings,
		checkpointStore: core.CheckpointStore,
		now:             core.Now,
		checkpoints:     core.Checkpoints,
		uses:            core.Uses,
	}
}

// Live returns the files of the session's live sandbox. Reading them never
// creates, wakes or prolongs a sandbox, and does not count as activity.
func (f *WorkspaceFiles) Live(ctx context.Context, key fleet.SessionKey) (workspace.View, error) {
	session, prov, err := f.readable(ctx, key)
	if err != nil {
		return nil, err
	}
	return liveFiles{f, prov, session}, nil
}

// readable returns the session with the sandbox whose files can be read without waking it.
func (f *WorkspaceFiles) readable(
	ctx context.Context,
	key fleet.SessionKey,
) (fleet.Session, *settings.Provider, error) {
	session, err := f.db.Get(ctx, key)
	if err != nil {
		return session, nil, err
	}
	if session.IsEnded() && session.Kept(f.now()) {
		// A hold or a suspension keeps the sandbox unarchived, so this is the only way to its files.
		row, err := f.db.Sandbox(ctx, sandbox.Ref{Provider: session.Provider, ID: session.LastSandbox})
		if err == nil && row.State.Usable() && row.Removal.Phase != fleet.PhaseDeleting {
			session.Sandbox = row.Ref.ID
			session.SandboxState = row.State
		}
	}
	prov, err := f.settings.ReadableProvider(session)
	return session, prov, err
}

// Archived returns the files in one of the session's checkpoints.
func (f *WorkspaceFiles) Archived(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CheckpointID,
) (workspace.View, fleet.Checkpoint, error) {
	if _, err := f.db.Get(ctx, key); err != nil {
		return nil, fleet.Checkpoint{}, err
	}
	checkpoint, err := f.checkpoints.Ready(ctx, key, id)
	if err != nil {
		return nil, fleet.Checkpoint{}, err
	}
	return newSavedFiles(f.checkpointStore.Of(key), checkpoint), checkpoint, nil
}

// Browse returns the live files if they can be read without waking, and
// otherwise the session's newest checkpoint, which it also returns.
func (f *WorkspaceFiles) Browse(ctx context.Context, key fleet.SessionKey) (workspace.View, *fleet.Checkpoint, error) {
	files, liveErr := f.Live(ctx, key)
	if liveErr != nil && !isOutOfReach(liveErr) {
		return nil, nil, liveErr
	}
	session, err := f.db.Get(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	newest, _, err := f.checkpoints.Latest(ctx, session)
	if err != nil {
		return nil, nil, err
	}
	if newest.ID == "" {
		return files, nil, liveErr
	}
	if liveErr == nil {
		// The provider may know of a pause or a loss before any scan does.
		if _, err := files.Stat(ctx, workspace.Root); !isOutOfReach(err) {
			return files, nil, nil
		}
	}
	return newSavedFiles(f.checkpointStore.Of(key), newest), &newest, nil
}

// isOutOfReach reports whether err means that the session's sandbox is missing or paused.
func isOutOfReach(err error) bool {
	code := errs.CodeOf(err)
	return code == errs.CodeNoLiveSandbox || code == errs.CodeSandboxPaused
}

// Size returns what a sandbox takes on the server's own disk, which for most providers is nothing.
func (f *WorkspaceFiles) Size(ctx context.Context, ref sandbox.Ref) (int64, error) {
	if prov := f.settings.Configured(ref.Provider); prov != nil && prov.Sizer != nil {
		return prov.Sizer.Size(ctx, ref.ID)
	}
	return 0, nil
}

// Look is an agent's own read. Unlike a person's, it resolves the session, counts as use and is a step.
func (f *WorkspaceFiles) Look(
	ctx context.Context,
	key fleet.SessionKey,
	step string,
	actor fleet.Actor,
	look func() error,
) (fleet.Resolution, error) {
	u, err := f.uses.Begin(ctx, key, fleet.ActivityResolve, actor)
	if err != nil {
		return fleet.Resolution{}, err
	}
	defer u.Finish()
	if err := look(); err != nil {
		return u.Resolution(), err
	}
	err = u.Acknowledge(func(rec lifecycle.WorkRecord) {
		rec.RecordFileStep(u, step)
		rec.SetStepFiles(u.Step(), fleet.FilesUnchanged)
	})
	return u.Resolution(), err
}
