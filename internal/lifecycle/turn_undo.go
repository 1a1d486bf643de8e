package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// UndoTurn is a rewind of only the paths that a turn changed.
func (s *Sessions) UndoTurn(
	ctx context.Context,
	key fleet.SessionKey,
	undo fleet.UndoRequest,
	cause fleet.Cause,
) (fleet.Rewound, error) {
	req, err := s.checkpoints.UndoAsRewind(ctx, key, undo)
	if err != nil {
		return fleet.Rewound{}, err
	}
	if err := s.checkpoints.checkSavedConflicts(ctx, key, req); err != nil {
		return fleet.Rewound{}, err
	}
	return s.Rewind(ctx, key, req, cause)
}

// checkSavedConflicts refuses an undo before it has woken or stopped anything. The rewind checks again.
func (s *Checkpoints) checkSavedConflicts(ctx context.Context, key fleet.SessionKey, req fleet.RewindRequest) error {
	session, err := s.db.Get(ctx, key)
	if err != nil || session.IsBound() && !session.Journaling().InUse() {
		return err
	}
	saved, own, err := s.Latest(ctx, session)
	if err != nil || !own {
		return err
	}
	plan, err := s.PlanRewind(ctx, key, req, s.DiffFrom(key, saved))
	if err != nil {
		return err
	}
	return req.Undo.Check(plan.Conflicts)
}

// UndoAsRewind returns the rewind that undoes a turn, with all that the sandbox has set aside.
func (s *Checkpoints) UndoAsRewind(
	ctx context.Context,
	key fleet.SessionKey,
	undo fleet.UndoRequest,
) (req fleet.RewindRequest, _ error) {
	if _, err := s.db.Get(ctx, key); err != nil {
		return req, err
	}
	if _, err := s.db.Turn(ctx, key, undo.Turn); errors.Is(err, fleet.ErrNoRecord) {
		return req, fleet.TurnNotFound(undo.Turn)
	} else if err != nil {
		return req, err
	}
	// An undo that missed the turn's last steps would take them for someone else's.
	if err := s.SaveSteps(ctx, key); err != nil {
		return req, errs.Unavailable("save the latest steps", err)
	}
	turn, err := s.changesOfTurn(ctx, key, undo.Turn)
	if err != nil {
		return req, err
	}
	before, beforeErr := s.State(ctx, key, turn.Before)
	after, afterErr := s.Ready(ctx, key, turn.After)
	if err := errors.Join(beforeErr, afterErr); errs.CodeOf(err) == errs.CodeArchiveNotFound {
		return req, errs.Errorf(errs.CodeArchiveNotFound, "the checkpoints of turn %s are no longer kept", undo.Turn).
			WithRemedy("Bring back single files from their versions instead.")
	} else if err != nil {
		return req, err
	}
	changes, err := s.checkpointStore.Of(key).Diff(ctx, after, before)
	return fleet.RewindRequest{
		Checkpoint:   turn.Before,
		Paths:        changes.Choose(turn.Made, nil).Cover(fleet.MaxRewindPaths),
		StopCommands: undo.StopCommands,
		Shown:        undo.Shown,
		Undo:         fleet.Undo{Turn: undo.Turn, After: turn.After, Conflicts: undo.Conflicts, Seen: undo.Seen},
	}, err
}

func (s *Checkpoints) changesOfTurn(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.TurnID,
) (fleet.TurnChanges, error) {
	sets, err := s.db.ChangeSets(ctx, key, id)
	turn, found := fleet.ChangesOfTurn(id, sets)
	if err == nil && !found {
		err = errs.Errorf(errs.CodeConflict, "turn %s has no recorded changes to undo", id).
			WithRemedy("If it did change files, bring them back from their versions, or rewind to a checkpoint.")
	}
	return turn, err
}
