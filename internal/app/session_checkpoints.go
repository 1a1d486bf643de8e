package app

import (
	"cmp"
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// CheckpointPage lists some of the session's checkpoints, newest first.
func (s Session) CheckpointPage(
	ctx context.Context,
	filter fleet.CheckpointFilter,
	paging db.Paging,
) (db.Page[fleet.Checkpoint], error) {
	return with(s, auth.Inspect, func() (db.Page[fleet.Checkpoint], error) {
		return s.caller.app.db.CheckpointList(ctx, s.key, filter, paging)
	})
}

// CheckpointTotals sums up the session's checkpoints.
func (s Session) CheckpointTotals(ctx context.Context) (fleet.CheckpointTotals, error) {
	return with(s, auth.Inspect, func() (fleet.CheckpointTotals, error) {
		return s.caller.app.db.CheckpointTotals(ctx, s.key)
	})
}

// LatestCheckpoint returns the one that is nearest to the session's own files, or else the zero Checkpoint.
func (s Session) LatestCheckpoint(ctx context.Context, session fleet.Session) (fleet.Checkpoint, error) {
	return with(s, auth.Inspect, func() (fleet.Checkpoint, error) {
		candidates, err := s.caller.app.db.LatestCandidates(ctx, s.key, session.RestoreFrom)
		latest, _ := session.Latest(candidates)
		return latest, err
	})
}

// TakeCheckpoint saves the session's files now.
func (s Session) TakeCheckpoint(ctx context.Context, name, reason string) (fleet.Checkpoint, error) {
	return with(s, auth.Work, func() (fleet.Checkpoint, error) {
		return s.engine().Checkpoints.Take(ctx, s.key, name, s.caller.cause(reason))
	})
}

// Versions lists what a path has been, newest first.
func (s Session) Versions(ctx context.Context, path workspace.Path, paging db.Paging) (db.Page[fleet.Version], error) {
	return with(s, auth.Inspect, func() (db.Page[fleet.Version], error) {
		from, err := fleet.ParseCheckpointCursor(paging.Cursor)
		if err != nil {
			return db.Page[fleet.Version]{}, err
		}
		versions, next, err := s.engine().Diffs.Versions(ctx, s.key, path, from, paging.Size())
		for i, version := range versions {
			versions[i].Step = s.visible(version.Step)
		}
		return db.Page[fleet.Version]{Items: versions, Next: next.String()}, err
	})
}

// PreviewRewind returns what a rewind would change. It is audited as a look, like any diff.
func (s Session) PreviewRewind(ctx context.Context, req fleet.RewindRequest) (fleet.RewindPreview, error) {
	return with(s, auth.BringBack, func() (fleet.RewindPreview, error) {
		req.FilesOnly = !s.caller.Can(auth.Work)
		return s.previewRewind(ctx, req)
	})
}

func (s Session) previewRewind(ctx context.Context, req fleet.RewindRequest) (fleet.RewindPreview, error) {
	preview, err := s.engine().Diffs.PreviewRewind(ctx, s.key, req)
	if err == nil {
		err = s.admit(ctx, auth.Look{Action: auth.FileViewed, Path: workspace.Root, ComparedWith: preview.Target.ID})
	}
	if err != nil {
		return fleet.RewindPreview{}, err
	}
	return preview, nil
}

// Rewind takes the session's files back to a checkpoint. A caller who may not work
// in the session may only bring back files, and must say why. Only an admin may skip the save.
func (s Session) Rewind(ctx context.Context, req fleet.RewindRequest, reason string) (fleet.Rewound, error) {
	return with(s, auth.BringBack, func() (fleet.Rewound, error) {
		if req.SkipSave {
			if err := s.Require(auth.Repair); err != nil {
				return fleet.Rewound{}, err
			}
		}
		cause := s.caller.cause(reason)
		req.FilesOnly = !s.caller.Can(auth.Work)
		if req.FilesOnly {
			if err := cmp.Or(req.Check(), cause.RequireReason()); err != nil {
				return fleet.Rewound{}, err
			}
		}
		return s.engine().Sessions.Rewind(ctx, s.key, req, cause)
	})
}

// Fork makes a new session of the same tenant, from a checkpoint or else from the present.
func (s Session) Fork(
	ctx context.Context,
	id fleet.SessionID,
	from fleet.CheckpointID,
	reason string,
) (fleet.Session, error) {
	return with(s, auth.Work, func() (fleet.Session, error) {
		return s.engine().Checkpoints.Fork(ctx, s.key, id, from, s.caller.cause(reason))
	})
}

// Restore gives the session a new sandbox with a checkpoint's files. Its present files are archived
// first, unless skipSave is set.
func (s Session) Restore(
	ctx context.Context,
	id fleet.CheckpointID,
	skipSave bool,
	reason string,
) (fleet.Resolution, error) {
	return with(s, auth.Repair, func() (fleet.Resolution, error) {
		if skipSave {
			return s.engine().Sessions.RestoreUnsaved(ctx, s.key, id, s.caller.cause(reason))
		}
		return s.engine().Sessions.Restore(ctx, s.key, id, s.caller.cause(reason))
	})
}

// Purge deletes all of the session's checkpoints.
func (s Session) Purge(ctx context.Context, reason string) error {
	if err := s.Require(auth.Repair); err != nil {
		return err
	}
	return s.engine().Checkpoints.Purge(ctx, s.key, s.caller.cause(reason))
}
