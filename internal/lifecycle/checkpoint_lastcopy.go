package lifecycle

import (
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// mustRead returns the files of which a save may be the last copy. Those are read
// whatever their sizes and stamps say, since a write through a mapping changes neither.
//
// A sandbox that has held work is deleted only after an archive, be it for an end, a
// reap, a reclaim, a restore, a move or a death. So an archive reads everything.
// A rewind destroys only what it writes over, so the save before it reads that.
func (s *Checkpoints) mustRead(ctx context.Context, sv *save) (workspace.PathSet, error) {
	everything := workspace.NewPathSet(workspace.Root)
	if sv.IsArchive() {
		return everything, nil
	}
	parent := slices.IndexFunc(sv.ready, HasID(sv.Parent))
	if sv.Cause != fleet.CauseRewind || parent < 0 {
		return nil, nil
	}
	changes, err := s.checkpointStore.Of(sv.Session).Diff(ctx, sv.ready[parent], sv.rewindTo)
	if errs.CodeOf(err) == errs.CodeArchiveDamaged {
		return everything, nil
	}
	paths := workspace.NewPathSet(sv.rewindPaths...)
	for _, change := range changes {
		paths[change.Path] = true
	}
	return paths, err
}
