package lifecycle

import (
	"cmp"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// maxStepsTogether bounds the steps that one checkpoint's changes are listed under.
const maxStepsTogether = 100

// unnamedFileCall is the text of a step that only the sandbox has told of, as after a call that failed halfway.
const unnamedFileCall = "change files"

// addStep writes a new step, in the turn that it belongs to.
func (c *change) addStep(step fleet.Step) fleet.Step { return c.addStepTo(c.turnFor(step), step) }

func (c *change) addStepTo(turn fleet.Turn, step fleet.Step) fleet.Step {
	step.Session = c.session.Key
	step.Turn = turn.ID
	turn.Steps++
	if turn.Kind.OfAgent() && turn.ID != c.session.FailedTurn && step.Kind != fleet.StepBackground {
		c.session.FailedTurn = ""
	}
	if step.Kind != fleet.StepBackground {
		turn.LastActive = fleet.Later(turn.LastActive, fleet.Later(step.Started, step.Finished))
	}
	c.check(c.tx.PutTurn(turn))
	c.check(c.tx.PutStep(step))
	return step
}

// recordStep adds a step. If its changes were saved first, it completes the row that they made.
func (c *change) recordStep(step fleet.Step) {
	stored, err := c.tx.Step(step.ID)
	switch {
	case !c.known:
	case !c.found(err):
		c.addStep(step)
	case stored.Session == c.session.Key:
		stored.Kind = step.Kind
		stored.Text = step.Text
		stored.Actor = step.Actor
		stored.Finished = step.Finished
		c.check(c.tx.PutStep(stored))
		c.editTurn(stored.Turn, func(turn *fleet.Turn) {
			turn.Actor = cmp.Or(turn.Actor, step.Actor)
			turn.LastActive = fleet.Later(turn.LastActive, c.now)
		})
	}
}

// stepEnd is how a step ended.
type stepEnd struct {
	at     time.Time
	failed bool
}

func (c *change) endStep(id fleet.StepID, end stepEnd) {
	step, err := c.tx.Step(id)
	if !c.found(err) || step.Session != c.session.Key {
		return
	}
	step.Finished = end.at
	step.Failed = end.failed
	c.check(c.tx.PutStep(step))
	c.editTurn(step.Turn, func(turn *fleet.Turn) {
		if end.failed {
			turn.Failed++
		}
		turn.LastActive = fleet.Later(turn.LastActive, end.at)
	})
}

func (c *change) recordCommandStep(run fleet.CommandRun) {
	step := fleet.Step{ID: fleet.StepID(run.ID), Kind: fleet.StepCommand, Actor: run.Actor, Started: run.Started}
	if run.Terminal {
		step.Kind = fleet.StepTerminal
	}
	if run.Cell != nil {
		step.Kind = fleet.StepCell
	}
	c.recordStep(step)
}

func (c *change) endCommandStep(run fleet.CommandRun) {
	c.endStep(fleet.StepID(run.ID), stepEnd{at: run.Finished, failed: run.Failed()})
	if run.Failed() {
		c.check(c.tx.AddUnsorted(run))
	}
}

func (c *change) RecordFileStep(use *Use, text string) {
	c.recordStep(fleet.Step{
		ID:       use.step,
		Kind:     fleet.StepFile,
		Text:     text,
		Actor:    use.cause.Actor.Name,
		Started:  use.began,
		Finished: c.now,
	})
}

// recordRewindStep is called once a rewind is about to write, or has found nothing to write.
// One that is refused before that is no step.
func (c *change) recordRewindStep() {
	intent := c.session.Rewind
	if intent.Step == "" {
		return // An earlier release began it.
	}
	step := fleet.Step{
		ID:      intent.Step,
		Kind:    fleet.StepRewind,
		Text:    intent.Request().Phrase(),
		Actor:   intent.Cause.Actor.Name,
		Started: c.now,
	}
	turn := c.turnFor(step)
	if intent.Request().IsUndo() {
		turn.Kind = fleet.TurnUndo
	}
	c.addStepTo(turn, step)
}

func (c *change) SetStepFiles(id fleet.StepID, files fleet.StepFiles) {
	step, ok := c.claimStep(id, c.now)
	if ok && step.Files != fleet.FilesSaved && step.Files != files {
		step.Files = files
		c.check(c.tx.PutStep(step))
	}
}

// claimStep returns the session's step of an id that may come from its sandbox. A file call is
// recorded only when it has ended, so an id that is unknown but well formed gets a row.
func (c *change) claimStep(id fleet.StepID, at time.Time) (fleet.Step, bool) {
	if !c.known || !id.WellFormed() {
		return fleet.Step{}, false
	}
	step, err := c.tx.Step(id)
	if errors.Is(err, fleet.ErrNoRecord) {
		return c.addStep(fleet.Step{ID: id, Kind: fleet.StepFile, Text: unnamedFileCall, Started: at, Finished: at}), true
	}
	c.check(err)
	return step, step.Session == c.session.Key
}
