package lifecycle

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file works out and writes a rewind's changes. session_rewind.go decides when.

// RewindTarget checks a request, and returns its checkpoint.
func (s *Checkpoints) RewindTarget(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
) (fleet.Checkpoint, error) {
	if err := req.Check(); err != nil {
		return fleet.Checkpoint{}, err
	}
	target, err := s.Ready(ctx, key, req.Checkpoint)
	if err != nil || !req.FilesOnly {
		return target, err
	}
	files := s.checkpointStore.Of(key).Files(target)
	for _, path := range req.Paths {
		entry, err := files.Stat(ctx, path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return target, workspace.FileNotFound(path).
				WithRemedy("That checkpoint does not have it. Pick another of its versions, or ask an admin to remove it.")
		case err != nil:
			return target, err
		case entry.Type == workspace.TypeDir:
			return target, errFilesOnly(path)
		}
	}
	return target, nil
}

func errFilesOnly(path workspace.Path) error {
	return errs.Errorf(
		errs.CodeForbidden,
		"your role may bring back single files, and this would change more: %s",
		path,
	).WithRemedy("Ask an admin to rewind it.")
}

// RewindChanges narrows the changes from the present to the target to those that a rewind makes.
func (s *Checkpoints) RewindChanges(
	ctx context.Context,
	target fleet.Checkpoint,
	all fleet.Changes,
	req fleet.RewindRequest,
) (changes fleet.Changes, _ error) {
	chosen := workspace.NewPathSet(req.Paths...)
	parents := workspace.PathSet{}
	changed := workspace.PathSet{}
	for _, c := range all.Under(req.Paths...) {
		changed[c.Path] = true
		changed.AddParents(c.Path)
		if c.After.Type != "" {
			parents.AddParents(c.Path)
		}
	}
	for _, c := range all {
		replacesOtherType := c.Kind() == fleet.Modified && c.Before.Type != c.After.Type
		notAskedFor := req.Paths != nil && !chosen.Covers(c.Path) && !parents[c.Path]
		removesUnsaved := c.HoldsLeftOut && c.Kind() == fleet.Removed
		switch {
		case notAskedFor, removesUnsaved:
			continue
		case req.FilesOnly && (replacesOtherType || c.Kind() == fleet.Removed):
			return nil, errFilesOnly(c.Path)
		case c.HoldsLeftOut && replacesOtherType && c.Before.Type == workspace.TypeDir:
			return nil, errs.Errorf(
				errs.CodeConflict,
				"%s would be replaced by a file, but holds something that is never saved",
				c.Path,
			).WithRemedy("Move or remove that folder first.")
		default:
			changes = append(changes, c)
		}
	}
	// A mistyped path must not pass for one that needs no change.
	files := s.checkpointStore.Of(target.Session).Files(target)
	for _, path := range req.Paths {
		if !changed[path] {
			if _, err := files.Stat(ctx, path); err != nil {
				return nil, err
			}
		}
	}
	return changes, nil
}

// applyChanges writes changes into a sandbox. It may be repeated,
// as long as nothing else has changed the files.
func (s *Checkpoints) applyChanges(
	ctx context.Context,
	ref sandbox.Ref,
	target fleet.Checkpoint,
	changes fleet.Changes,
) error {
	prov, err := s.settings.Provider(ref.Provider)
	if err != nil || len(changes) == 0 {
		return err
	}
	var remove []workspace.Path
	var size int64
	removed := workspace.PathSet{}
	write := workspace.PathSet{}
	for _, c := range changes {
		if c.Before.Type != "" && c.Before.Type != c.After.Type && !removed.Covers(c.Path) {
			remove = append(remove, c.Path)
			removed[c.Path] = true
		}
		size += c.After.Size
		if c.After.Type != "" {
			write[c.Path] = true
			write.AddParents(c.Path)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	tree := s.checkpointStore.Of(target.Session).Tree(ctx, target, func(entry workspace.Entry) bool {
		return write[entry.Path]
	})
	err = prov.Patch(ctx, ref.ID, remove, tree, size)
	if errs.CodeOf(err) == errs.CodeInternal {
		return errs.Unavailable("write the changed files", err)
	}
	return err
}
