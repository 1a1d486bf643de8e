package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// savedChanges is one checkpoint's changes, as steps and turns record them.
type savedChanges struct {
	checkpoint fleet.Checkpoint
	doubt      fleet.Doubt
	shown      fleet.Changes
	// shownPaths are counted. allPaths also has the folders that those imply, which an undo must remove too.
	shownPaths, allPaths []fleet.PathDigest
	// together means that several steps list them.
	together bool
}

// recordChanges lists a checkpoint's changes under the steps that made them, and returns the first of
// those and its turn. The ids come from the sandbox. If none is of use, the changes are background work.
// With no changes, it only notes that the steps changed nothing.
func (c *change) recordChanges(
	ids []fleet.StepID,
	at time.Time,
	checkpoint fleet.Checkpoint,
	changes fleet.Changes,
	doubt fleet.Doubt,
) (fleet.StepID, fleet.TurnID) {
	if at.IsZero() || at.After(c.now) {
		at = c.now
	}
	steps := c.claimSteps(ids, at)
	if len(steps) == 0 && len(changes) > 0 && c.known {
		steps = append(steps, c.backgroundStep(at))
	}
	if len(steps) == 0 {
		return "", ""
	}
	if len(changes) == 0 {
		c.recordUnchanged(steps)
		return steps[0].ID, steps[0].Turn
	}
	saved := savedChanges{checkpoint: checkpoint, doubt: doubt, shown: changes.Shown(), together: len(steps) > 1}
	saved.shownPaths = saved.shown.Digests()
	saved.allPaths = changes.Digests()
	var turns []fleet.TurnID
	own := map[fleet.TurnID]bool{}
	for _, step := range steps {
		c.addToStep(step, saved)
		if !slices.Contains(turns, step.Turn) {
			turns = append(turns, step.Turn)
		}
		own[step.Turn] = own[step.Turn] || step.Kind.Undoable()
	}
	for _, turn := range turns {
		c.addToTurn(turn, own[turn], saved)
	}
	return steps[0].ID, steps[0].Turn
}

func (c *change) claimSteps(ids []fleet.StepID, at time.Time) (steps []fleet.Step) {
	ids = ids[:min(len(ids), maxStepsTogether)]
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			continue
		}
		if step, ok := c.claimStep(id, at); ok {
			steps = append(steps, step)
		}
	}
	return steps
}

// backgroundStep returns the step for what changed at a time between other steps.
func (c *change) backgroundStep(at time.Time) fleet.Step {
	step := fleet.Step{ID: ident.New[fleet.StepID]("b-"), Kind: fleet.StepBackground, Started: at, Finished: at}
	earlier, err := c.tx.LatestSteps(c.session.Key, at, 1)
	c.check(err)
	if len(earlier) == 0 {
		return c.addStep(step)
	}
	before := earlier[0]
	if before.Kind == fleet.StepBackground {
		before.Finished = fleet.Later(before.Finished, at)
		return before
	}
	turn, err := c.tx.Turn(c.session.Key, before.Turn)
	c.check(err)
	return c.addStepTo(turn, step)
}

func (c *change) recordUnchanged(steps []fleet.Step) {
	for _, step := range steps {
		// A step that has ended with nothing known may be one whose end is about to be recorded.
		if step.Files == fleet.FilesSetAside || step.Files == fleet.FilesUnknown && !step.Finished.IsZero() {
			step.Files = fleet.FilesUnchanged
			c.check(c.tx.PutStep(step))
		}
	}
}

func (c *change) addToStep(step fleet.Step, saved savedChanges) {
	if step.Checkpoint == "" {
		step.Before = saved.checkpoint.Parent
	}
	step.Checkpoint = saved.checkpoint.ID
	step.Files = fleet.FilesSaved
	step.Doubt = cmp.Or(step.Doubt, saved.doubt)
	merged := step.ChangesWith(saved.shown)
	step.ChangeCount = c.countOfStep(step, merged, saved)
	step.Changes = merged[:min(len(merged), fleet.MaxStepChanges)]
	c.check(c.tx.PutStep(step))
}

// countOfStep counts a step's distinct paths. Digests stand in for those that it cannot list.
func (c *change) countOfStep(step fleet.Step, merged []fleet.StepChange, saved savedChanges) int {
	switch {
	case step.ListsAll() && len(merged) <= fleet.MaxStepChanges:
		return len(merged)
	case saved.together:
		// These may not be the step's at all, so an exact count is not worth a copy of the digests for each step.
		return max(step.ChangeCount, len(merged))
	}
	paths := make([]fleet.PathDigest, len(merged))
	for i, change := range merged {
		paths[i] = fleet.DigestOf(change.Path)
	}
	added, err := c.tx.CountPaths(c.session.Key, step.Turn, step.ID, paths)
	c.check(err)
	if step.ListsAll() {
		return added
	}
	return step.ChangeCount + added
}

func (c *change) addToTurn(id fleet.TurnID, own bool, saved savedChanges) {
	c.check(c.tx.AppendChangeSet(fleet.ChangeSet{
		Session: c.session.Key,
		Turn:    id,
		Own:     own,
		Before:  saved.checkpoint.Parent,
		After:   saved.checkpoint.ID,
		Doubt:   saved.doubt,
		Paths:   saved.allPaths,
	}))
	added, err := c.tx.CountPaths(c.session.Key, id, "", saved.shownPaths)
	c.check(err)
	if added > 0 {
		c.editTurn(id, func(turn *fleet.Turn) { turn.ChangeCount += added })
	}
}
