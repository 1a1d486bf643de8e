package work

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// savedFiles is a checkpoint as a [workspace.View].
type savedFiles struct {
	workspace.Files
	store      fleet.SessionArchiver
	checkpoint fleet.Checkpoint
}

func newSavedFiles(store fleet.SessionArchiver, checkpoint fleet.Checkpoint) savedFiles {
	return savedFiles{Files: store.Files(checkpoint), store: store, checkpoint: checkpoint}
}

func (s savedFiles) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return workspace.WalkByListing(ctx, s.Files, req, visit)
}

// Pack reads files in the order in which they are stored, so each pack takes one request.
func (s savedFiles) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		target, err := workspace.RealPath(ctx, s.Files, dir)
		if err != nil {
			return err
		}
		inside := func(entry workspace.Entry) bool { return entry.Path.Within(target) }
		return s.store.Tree(ctx, s.checkpoint, inside).Moved(target, dir)(visit)
	}
}
