package lifecycle

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file works out a rewind's changes. checkpoint_apply.go writes them, and session_rewind.go decides when.

// RewindTarget checks a request, and returns its checkpoint. That is zero for the undo of a session's first turn.
func (s *Checkpoints) RewindTarget(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
) (fleet.Checkpoint, error) {
	if err := req.Check(); err != nil {
		return fleet.Checkpoint{}, err
	}
	if req.IsUndo() {
		return s.State(ctx, key, req.Checkpoint)
	}
	target, err := s.Ready(ctx, key, req.Checkpoint)
	if err != nil || !req.FilesOnly {
		return target, err
	}
	files := s.checkpointStore.Of(key).Files(target)
	for _, path := range req.Paths {
		entry, err := files.Stat(ctx, path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && undoesRewind(target):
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

// undoesRewind lets one who may only bring back files take a file away again.
func undoesRewind(target fleet.Checkpoint) bool { return target.Cause == fleet.CauseRewind }

func errFilesOnly(path workspace.Path) error {
	return errs.Errorf(
		errs.CodeForbidden,
		"your role may bring back single files, and this would change more: %s",
		path,
	).WithRemedy("Ask an admin to rewind it.")
}

// Toward returns the changes that lead from a session's present files to a checkpoint's.
type Toward func(context.Context, fleet.Checkpoint) (fleet.Changes, error)

// DiffFrom takes a checkpoint for the present files.
func (s *Checkpoints) DiffFrom(key fleet.SessionKey, present fleet.Checkpoint) Toward {
	return func(ctx context.Context, to fleet.Checkpoint) (fleet.Changes, error) {
		return s.checkpointStore.Of(key).Diff(ctx, present, to)
	}
}

// PlanRewind returns the changes that a rewind makes.
func (s *Checkpoints) PlanRewind(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
	toward Toward,
) (plan fleet.RewindPlan, err error) {
	if plan.Target, err = s.RewindTarget(ctx, key, req); err != nil {
		return plan, err
	}
	all, err := toward(ctx, plan.Target)
	if err != nil {
		return plan, err
	}
	if req.Paths == nil {
		plan.Changes, err = s.clearGitLocks(ctx, plan.Target, all)
	} else {
		err = s.narrow(ctx, key, req, &plan, all, toward)
	}
	if err != nil {
		return plan, err
	}
	plan.Changes, err = sparingUnsaved(plan.Changes)
	return plan, err
}

func (s *Checkpoints) narrow(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
	plan *fleet.RewindPlan,
	all fleet.Changes,
	toward Toward,
) error {
	files := s.checkpointStore.Of(key).Files(plan.Target)
	databases, err := findDatabases(ctx, files, all)
	if err != nil {
		return err
	}
	all = all.WithoutGitLocks()
	if req.IsUndo() {
		return s.narrowToTurn(ctx, key, req.Undo, plan, all, databases, toward)
	}
	named := workspace.NewPathSet(req.Paths...)
	for _, path := range req.Paths {
		named[databases.Main(path)] = true
	}
	plan.Changes = all.Choose(func(c fleet.Change) bool { return named.Covers(databases.Main(c.Path)) }, databases)
	if req.FilesOnly {
		if err := checkFilesOnly(*plan, databases); err != nil {
			return err
		}
	}
	// A mistyped path must not pass for one that needs no change.
	changed := workspace.NewPathSet(plan.Changes.Paths()...)
	for _, c := range plan.Changes {
		changed.AddParents(c.Path)
	}
	for _, path := range req.Paths {
		if !changed[path] {
			if _, err := files.Stat(ctx, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Checkpoints) narrowToTurn(
	ctx context.Context,
	key fleet.SessionKey,
	undo fleet.Undo,
	plan *fleet.RewindPlan,
	all fleet.Changes,
	databases fleet.Databases,
	toward Toward,
) error {
	turn, err := s.changesOfTurn(ctx, key, undo.Turn)
	if err != nil {
		return err
	}
	// If the turn has gone on since the undo was asked for, what it did meanwhile is a conflict.
	after, err := s.Ready(ctx, key, undo.After)
	if err != nil {
		return err
	}
	since, err := toward(ctx, after)
	plan.Changes, plan.Conflicts = turn.Undo(all, since, databases, undo.Conflicts)
	plan.Uncertain = turn.Uncertain
	return err
}

func checkFilesOnly(plan fleet.RewindPlan, databases fleet.Databases) error {
	for _, c := range plan.Changes {
		mayRemove := c.Before.Type != workspace.TypeDir && (undoesRewind(plan.Target) || databases[c.Path] != "")
		if c.ChangesType() || c.Kind() == fleet.Removed && !mayRemove {
			return errFilesOnly(c.Path)
		}
	}
	return nil
}

// sparingUnsaved keeps each folder that holds something which was never saved.
func sparingUnsaved(changes fleet.Changes) (fleet.Changes, error) {
	for _, c := range changes {
		if c.HoldsLeftOut && c.ChangesType() && c.Before.Type == workspace.TypeDir {
			return nil, errs.Errorf(
				errs.CodeConflict,
				"%s would be replaced by a file, but holds something that is never saved",
				c.Path,
			).WithRemedy("Move or remove that folder first.")
		}
	}
	return slices.DeleteFunc(changes, func(c fleet.Change) bool { return c.HoldsLeftOut && c.Kind() == fleet.Removed }), nil
}

// clearGitLocks also removes a lock that the target has too. A rewind of everything leaves no git running to hold it.
func (s *Checkpoints) clearGitLocks(
	ctx context.Context,
	target fleet.Checkpoint,
	all fleet.Changes,
) (fleet.Changes, error) {
	locks, err := s.filesIn(ctx, target, fleet.IsGitLock)
	changes := all.WithoutGitLocks()
	for _, lock := range locks {
		if !slices.ContainsFunc(all, func(c fleet.Change) bool { return c.Path == lock.Path }) {
			changes = append(changes, fleet.Change{Path: lock.Path, Before: fleet.Side{Type: lock.Type, Size: lock.Size}})
		}
	}
	return changes, err
}

// filesIn lists some of a checkpoint's regular files, without reading them.
func (s *Checkpoints) filesIn(
	ctx context.Context,
	checkpoint fleet.Checkpoint,
	wanted func(workspace.Path) bool,
) ([]workspace.Entry, error) {
	var found []workspace.Entry
	tree := s.checkpointStore.Of(checkpoint.Session).Tree(ctx, checkpoint, func(entry workspace.Entry) bool {
		if entry.Type == workspace.TypeFile && wanted(entry.Path) {
			found = append(found, entry)
		}
		return false
	})
	err := tree(func(workspace.Entry, io.Reader) error { return nil })
	return found, err
}

// findDatabases finds the companion files among some changes. A name alone proves nothing, so it reads the main files.
func findDatabases(ctx context.Context, target workspace.Files, changes fleet.Changes) (fleet.Databases, error) {
	databases := fleet.Databases{}
	for _, c := range changes {
		main, named := fleet.MainFileByName(c.Path)
		if !named || !c.HasContent() {
			continue
		}
		header, err := readHeader(ctx, target, main)
		if err != nil {
			return nil, err
		}
		if fleet.IsDatabase(header) {
			databases[c.Path] = main
		}
	}
	return databases, nil
}

// readHeader returns nothing for what is not a regular file.
func readHeader(ctx context.Context, files workspace.Files, path workspace.Path) (string, error) {
	file, err := files.Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) || errs.CodeOf(err) == errs.CodeInvalid {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := file.Read(ctx, 0, fleet.DatabaseHeader)
	if err != nil {
		return "", err
	}
	defer content.Close()
	header, err := io.ReadAll(content)
	return string(header), err
}
