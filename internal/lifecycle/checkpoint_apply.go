package lifecycle

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// treeReader gives some of a checkpoint's paths, to be written.
type treeReader func(context.Context, fleet.Checkpoint, workspace.PathSet) (workspace.Tree, error)

// applyChanges writes changes into a sandbox. It may be repeated,
// as long as nothing else has changed the files.
func (s *Checkpoints) applyChanges(
	ctx context.Context,
	ref sandbox.Ref,
	target fleet.Checkpoint,
	changes fleet.Changes,
	read treeReader,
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
	tree, err := read(ctx, target, write)
	if err != nil {
		return err
	}
	err = prov.Patch(ctx, ref.ID, remove, tree, size)
	if errs.CodeOf(err) == errs.CodeInternal {
		return errs.Unavailable("write the changed files", err)
	}
	return err
}

// asSaved is the treeReader that keeps the files' dates.
func (s *Checkpoints) asSaved(
	ctx context.Context,
	checkpoint fleet.Checkpoint,
	paths workspace.PathSet,
) (workspace.Tree, error) {
	wanted := func(entry workspace.Entry) bool { return paths[entry.Path] }
	return s.checkpointStore.Of(checkpoint.Session).Tree(ctx, checkpoint, wanted), nil
}

// datedNow is the treeReader that gives files the present time, so that a build sees that they have changed.
// The files keep their order in time, so that what was out of date then still is.
func (s *Checkpoints) datedNow(
	ctx context.Context,
	checkpoint fleet.Checkpoint,
	paths workspace.PathSet,
) (workspace.Tree, error) {
	var dates []time.Time
	if len(paths) > 1 {
		files, err := s.filesIn(ctx, checkpoint, func(path workspace.Path) bool { return paths[path] })
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			dates = append(dates, file.Modified)
		}
		slices.SortFunc(dates, time.Time.Compare)
	}
	now := s.now()
	tree, err := s.asSaved(ctx, checkpoint, paths)
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return tree(func(entry workspace.Entry, content io.Reader) error {
			older, _ := slices.BinarySearchFunc(dates, entry.Modified, time.Time.Compare)
			entry.Modified = now.Add(time.Duration(older-len(dates)) * time.Nanosecond)
			return visit(entry, content)
		})
	}, err
}
