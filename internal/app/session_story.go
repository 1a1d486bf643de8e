package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Story returns the stretch of the session's story that ends at until, or with a zero time now.
func (s Session) Story(ctx context.Context, filter fleet.StoryFilter, until time.Time) (fleet.Story, error) {
	return with(s, auth.See, func() (fleet.Story, error) {
		story, err := s.caller.app.db.Story(ctx, s.key, filter, until)
		for i, step := range story.Steps {
			story.Steps[i] = s.visible(step)
		}
		return story, err
	})
}

// StoryAround returns a stretch that has a step in it, and as much as it can of what followed.
func (s Session) StoryAround(ctx context.Context, id fleet.StepID) (story fleet.Story, err error) {
	step, err := s.Step(ctx, id)
	if err != nil {
		return story, err
	}
	turn, err := s.Turn(ctx, step.Turn)
	if err != nil {
		return story, err
	}
	for _, until := range []time.Time{{}, fleet.Later(turn.LastActive, step.Started), step.Started} {
		story, err = s.Story(ctx, "", until)
		if err != nil || step.Started.After(story.Earlier) {
			break
		}
	}
	return story, err
}

// KeyEvents returns the session's last events that are not everyday work, newest first.
func (s Session) KeyEvents(ctx context.Context, limit int) ([]fleet.Event, error) {
	return with(s, auth.See, func() ([]fleet.Event, error) { return s.caller.app.db.KeyEvents(ctx, s.key, limit) })
}

// LastFailure returns the last step that failed in the agent's latest turn, or else the zero Step.
func (s Session) LastFailure(ctx context.Context) (fleet.Step, error) {
	return with(s, auth.See, func() (fleet.Step, error) {
		step, err := s.caller.app.db.LastFailure(ctx, s.key)
		if errors.Is(err, fleet.ErrNoRecord) {
			return fleet.Step{}, nil
		}
		return s.visible(step), err
	})
}

// Index looks up what the parts of a story refer to. Any of them may be left out.
func (s Session) Index(ctx context.Context, story fleet.Story) (fleet.StepIndex, error) {
	return with(s, auth.See, func() (index fleet.StepIndex, err error) {
		if index.Steps, err = s.stepsOf(ctx, story); err != nil {
			return index, err
		}
		if index.Companies, err = s.companies(ctx, index.Steps); err != nil {
			return index, err
		}
		var commands []fleet.CommandID
		var checkpoints []fleet.CheckpointID
		turns := slices.Clone(story.Begun)
		for _, step := range index.Steps {
			commands = append(commands, fleet.CommandID(step.ID))
			checkpoints = append(checkpoints, step.Before, step.Checkpoint)
			turns = append(turns, step.Turn)
		}
		for _, c := range story.Checkpoints {
			commands = append(commands, c.Commands[max(len(c.Commands)-1, 0):]...)
			checkpoints = append(checkpoints, c.ID, c.Parent)
		}
		for _, event := range story.Events {
			checkpoints = append(checkpoints, event.Archive)
		}
		if index.Runs, err = s.commandsAmong(ctx, distinct(commands)); err != nil {
			return index, err
		}
		spans, err := s.caller.app.db.TurnSpans(ctx, s.key, distinct(turns))
		if err != nil {
			return index, err
		}
		index.Turns = map[fleet.TurnID]fleet.TurnSpan{}
		for _, span := range spans {
			index.Turns[span.ID] = span
			checkpoints = append(checkpoints, span.Before, span.After)
		}
		kept, err := s.caller.app.db.KeptAmong(ctx, s.key, distinct(checkpoints))
		index.Kept = map[fleet.CheckpointID]bool{}
		for _, id := range kept {
			index.Kept[id] = true
		}
		return index, err
	})
}

// stepsOf returns a story's steps, and those that its checkpoints were taken for.
func (s Session) stepsOf(ctx context.Context, story fleet.Story) (map[fleet.StepID]fleet.Step, error) {
	var ids []fleet.StepID
	for _, c := range story.Checkpoints {
		ids = append(ids, c.Step)
	}
	found, err := s.caller.app.db.StepsAmong(ctx, s.key, distinct(ids))
	steps := map[fleet.StepID]fleet.Step{}
	for _, step := range slices.Concat(found, story.Steps) {
		if step.ID != "" {
			steps[step.ID] = s.visible(step)
		}
	}
	return steps, err
}

// distinct leaves out empty ids too.
func distinct[ID ~string](ids []ID) []ID {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id ID) bool { return id == "" })
}
