package templates

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// minFold is the shortest run of steps that is folded.
const minFold = 2

// StoryView is a stretch of a session's story, with all that it refers to.
type StoryView struct {
	fleet.Story
	Index  fleet.StepIndex
	Filter fleet.StoryFilter
	// Focus is the step that the address points at, and Path the file whose versions led to it.
	Focus fleet.StepID
	Path  workspace.Path
	// Plans says which plans of the events the viewer may open.
	Plans map[fleet.PlanID]bool
	// Usage has the processes that commands have left running.
	Usage    fleet.Usage
	Contacts fleet.Contacts
}

// storyRow is a turn, a step, a fold of steps, a checkpoint or an event. A terminal's
// or a rewind's step also has the event that holds its reason.
type storyRow struct {
	at         time.Time
	turn       *storyTurn
	step       *fleet.Step
	fold       []fleet.Step
	checkpoint *fleet.Checkpoint
	event      *fleet.Event
}

// storyTurn is as much of a turn as the stretch has, oldest first.
type storyTurn struct {
	fleet.TurnSpan
	steps []fleet.Step
	rows  []storyRow
}

func oldestFirst(a, b storyRow) int { return a.at.Compare(b.at) }

// rows arranges the story, newest first. What happened between two steps of a turn stands inside that.
func (v StoryView) rows() (rows []storyRow) {
	others := v.besideSteps()
	turns := map[fleet.TurnID]*storyTurn{}
	turnOf := func(id fleet.TurnID) *storyTurn {
		span, known := v.Index.Turns[id]
		if !known || !span.Kind.OfAgent() {
			return nil
		}
		if turns[id] == nil {
			turns[id] = &storyTurn{TurnSpan: span}
			rows = append(rows, storyRow{at: span.Started, turn: turns[id]})
		}
		return turns[id]
	}
	for _, step := range slices.Backward(v.Steps) {
		row := storyRow{at: step.Started, step: &step}
		if i := slices.IndexFunc(others, row.isToldBy); i >= 0 {
			row.event = others[i].event
			others = slices.Delete(others, i, i+1)
		}
		if turn := turnOf(step.Turn); turn != nil {
			turn.steps = append(turn.steps, step)
			turn.rows = append(turn.rows, row)
		} else {
			rows = append(rows, row)
		}
	}
	for _, id := range slices.Backward(v.Begun) {
		turnOf(id)
	}
	for _, other := range others {
		if i := slices.IndexFunc(rows, other.isDuring); i >= 0 {
			rows[i].turn.rows = append(rows[i].turn.rows, other)
		} else {
			rows = append(rows, other)
		}
	}
	for _, turn := range turns {
		slices.SortStableFunc(turn.rows, oldestFirst)
		turn.rows = v.folded(turn.rows)
	}
	slices.SortStableFunc(rows, oldestFirst)
	slices.Reverse(rows)
	return rows
}

// besideSteps returns the events and checkpoints that say more than the steps do.
func (v StoryView) besideSteps() (rows []storyRow) {
	for _, event := range slices.Backward(v.Events) {
		if !v.repeatsAStep(event) {
			rows = append(rows, storyRow{at: event.Time, event: &event})
		}
	}
	for _, c := range slices.Backward(v.Checkpoints) {
		// An archive and a rewind have events, which lead to their checkpoints.
		if !c.IsArchive() && c.Cause != fleet.CauseRewind {
			rows = append(rows, storyRow{at: c.Created, checkpoint: &c})
		}
	}
	return rows
}

func (v StoryView) repeatsAStep(event fleet.Event) bool {
	switch event.Type {
	case fleet.EventCommandKilled, fleet.EventCommandLost:
		_, shown := v.Index.Steps[fleet.StepID(event.Command)]
		return shown
	case fleet.EventFileMoved, fleet.EventFileRemoved:
		return slices.ContainsFunc(v.Steps, func(step fleet.Step) bool { return step.Finished.Equal(event.Time) })
	default:
		return false
	}
}

// isToldBy reports whether another row is the event of this row's step. A rewind's is committed with its end.
func (r storyRow) isToldBy(other storyRow) bool {
	switch event := other.event; {
	case event == nil:
		return false
	case r.step.Kind == fleet.StepTerminal:
		return event.Type == fleet.EventTerminalOpened && fleet.StepID(event.Command) == r.step.ID
	default:
		return r.step.Kind == fleet.StepRewind && isRewindEnd(*event) && event.Time.Equal(r.step.Finished)
	}
}

func isRewindEnd(event fleet.Event) bool {
	return event.Type == fleet.EventRewound || event.Type == fleet.EventRewindFailed
}

func (r storyRow) isDuring(other storyRow) bool {
	turn := other.turn
	if turn == nil || len(turn.steps) == 0 || r.at.Before(turn.Started) {
		return false
	}
	last := turn.steps[len(turn.steps)-1]
	return !r.at.After(fleet.Later(last.Started, pick(last.Kind == fleet.StepBackground, last.Started, last.Finished)))
}

// folded replaces each run of uneventful steps with one row.
func (v StoryView) folded(rows []storyRow) (shown []storyRow) {
	for len(rows) > 0 {
		n := 0
		for n < len(rows) && v.isUneventful(rows[n].step) {
			n++
		}
		if n < minFold {
			shown, rows = append(shown, rows[0]), rows[1:]
			continue
		}
		fold := storyRow{at: rows[0].at}
		for _, row := range rows[:n] {
			fold.fold = append(fold.fold, *row.step)
		}
		shown, rows = append(shown, fold), rows[n:]
	}
	return shown
}

func (v StoryView) isUneventful(step *fleet.Step) bool {
	// A cell that changes no file may still have shown the user a table or a chart.
	if step == nil || step.ID == v.Focus || step.Kind == fleet.StepCell {
		return false
	}
	run, _ := runNamed(v.Index.Runs, fleet.CommandID(step.ID))
	succeeded := !step.Finished.IsZero() && !step.Failed && run.SignalledBy == ""
	refused := len(v.Contacts.RefusedIn(step.ID)) > 0
	return succeeded && !refused && step.Files == fleet.FilesUnchanged && len(v.Usage.LeftBy(run.ID)) == 0
}

func (t storyTurn) isWhole() bool { return len(t.steps) >= t.Steps }

func (t storyTurn) has(files fleet.StepFiles) bool {
	return slices.ContainsFunc(t.steps, func(step fleet.Step) bool { return step.Files == files })
}

// isUnrecorded reports whether nothing is known of what any of its steps changed.
func (t storyTurn) isUnrecorded() bool {
	return !slices.ContainsFunc(t.steps, func(step fleet.Step) bool { return step.Files != fleet.FilesUnknown })
}

// result does not wait for a command that was started to stay, such as a server.
func (t storyTurn) result(runs []fleet.CommandRun) (Tone, string) {
	awaited := func(step fleet.Step) bool {
		run, _ := runNamed(runs, fleet.CommandID(step.ID))
		return run.Running() && (!run.Background || run.Program != nil)
	}
	switch {
	case slices.ContainsFunc(t.steps, awaited):
		return Info, "working"
	case t.Steps == 0:
		return Neutral, "no steps"
	case t.Failed == 0:
		return Good, "no failures"
	case len(t.steps) > 0 && t.steps[len(t.steps)-1].Failed:
		return Bad, Number(t.Failed) + " failed"
	}
	return Warn, Number(t.Failed) + " failed"
}

// filesNote stands in for a count of changed files, and says that none changed only if that is certain.
func (t storyTurn) filesNote() string {
	unknown := func(step fleet.Step) bool { return step.Files == fleet.FilesUnknown && !step.Finished.IsZero() }
	switch {
	case t.has(fleet.FilesSetAside):
		return "still saving"
	case t.ChangeCount > 0 || len(t.steps) == 0:
		return ""
	case t.isUnrecorded() && slices.ContainsFunc(t.steps, unknown):
		return "changes not recorded"
	case t.isWhole() && !t.has(fleet.FilesUnknown) && !t.has(fleet.FilesSaved):
		return "no files changed"
	}
	return ""
}
