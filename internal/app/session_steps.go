package app

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Step is a step as a caller may see it. A command's Text is empty for one who may not see command lines.
type Step struct {
	fleet.Step
	// Run is set for a command or a terminal.
	Run *fleet.CommandRun
}

// PutTurn begins a turn, or changes the title of one that exists.
func (s Session) PutTurn(ctx context.Context, id fleet.TurnID, title string) (turn fleet.Turn, created bool, err error) {
	if err := s.Require(auth.Work); err != nil {
		return fleet.Turn{}, false, err
	}
	return s.engine().Sessions.PutTurn(ctx, s.key, id, title, s.caller.Actor())
}

// Turns lists the session's turns, newest first.
func (s Session) Turns(ctx context.Context, paging db.Paging) (db.Page[fleet.Turn], error) {
	if _, err := s.Get(ctx); err != nil {
		return db.Page[fleet.Turn]{}, err
	}
	return s.caller.app.db.Turns(ctx, s.key, paging)
}

// Turn finds one of the session's turns.
func (s Session) Turn(ctx context.Context, id fleet.TurnID) (fleet.Turn, error) {
	if _, err := s.Get(ctx); err != nil {
		return fleet.Turn{}, err
	}
	turn, err := s.caller.app.db.Turn(ctx, s.key, id)
	if errors.Is(err, fleet.ErrNoRecord) {
		return fleet.Turn{}, fleet.TurnNotFound(id)
	}
	return turn, err
}

// PreviewUndo returns what undoing a turn would change, with its conflicts put back too.
func (s Session) PreviewUndo(ctx context.Context, id fleet.TurnID) (fleet.RewindPreview, error) {
	return with(s, auth.BringBack, func() (fleet.RewindPreview, error) {
		req, err := s.engine().Checkpoints.UndoAsRewind(ctx, s.key, fleet.UndoRequest{Turn: id})
		if err != nil {
			return fleet.RewindPreview{}, err
		}
		return s.previewRewind(ctx, req)
	})
}

// UndoTurn puts back only what a turn changed. A caller who may not work in the session must say why.
func (s Session) UndoTurn(ctx context.Context, req fleet.UndoRequest, reason string) (fleet.Rewound, error) {
	return with(s, auth.BringBack, func() (fleet.Rewound, error) {
		cause := s.caller.cause(reason)
		if !s.caller.Can(auth.Work) {
			if err := cause.RequireReason(); err != nil {
				return fleet.Rewound{}, err
			}
		}
		return s.engine().Sessions.UndoTurn(ctx, s.key, req, cause)
	})
}

// Steps lists the session's steps, newest first. If any turns are given, it lists only theirs.
func (s Session) Steps(ctx context.Context, paging db.Paging, turns ...fleet.TurnID) (db.Page[Step], error) {
	if _, err := s.Get(ctx); err != nil {
		return db.Page[Step]{}, err
	}
	page, err := s.caller.app.db.Steps(ctx, s.key, turns, paging)
	if err != nil {
		return db.Page[Step]{}, err
	}
	steps, err := s.withRuns(ctx, page.Items)
	return db.Page[Step]{Items: steps, Next: page.Next}, err
}

// Step finds one of the session's steps.
func (s Session) Step(ctx context.Context, id fleet.StepID) (Step, error) {
	if _, err := s.Get(ctx); err != nil {
		return Step{}, err
	}
	found, err := s.caller.app.db.StepsAmong(ctx, s.key, []fleet.StepID{id})
	if err != nil {
		return Step{}, err
	}
	if len(found) == 0 {
		return Step{}, fleet.StepNotFound(id)
	}
	steps, err := s.withRuns(ctx, found)
	if err != nil {
		return Step{}, err
	}
	return steps[0], nil
}

// visible blanks what the caller may not see of a step.
func (s Session) visible(step fleet.Step) fleet.Step {
	if step.Kind.IsCode() && !s.caller.Can(auth.SeeCommands) {
		step.Text = ""
	}
	return step
}

func (s Session) withRuns(ctx context.Context, stored []fleet.Step) ([]Step, error) {
	var ids []fleet.CommandID
	for _, step := range stored {
		if step.Kind.IsCode() || step.Kind == fleet.StepTerminal {
			ids = append(ids, fleet.CommandID(step.ID))
		}
	}
	runs, err := s.commandsAmong(ctx, ids)
	if err != nil {
		return nil, err
	}
	byID := map[fleet.StepID]*fleet.CommandRun{}
	for i, run := range runs {
		byID[fleet.StepID(run.ID)] = &runs[i]
	}
	steps := make([]Step, len(stored))
	for i, step := range stored {
		steps[i] = Step{Step: s.visible(step), Run: byID[step.ID]}
	}
	return steps, nil
}
