package fleet

import "time"

// StoryFilter narrows a [Story]. The zero filter keeps all of it.
type StoryFilter string

// The filters.
const (
	// StoryKeyEvents leaves out steps and checkpoints.
	StoryKeyEvents StoryFilter = "key"
	// StoryTrouble keeps the steps that failed, and the events that tell of trouble.
	StoryTrouble StoryFilter = "trouble"
)

// Story is all that happened to a session in a stretch of time. Its lists have the newest first.
type Story struct {
	// Until is its last moment, or zero for the present. Earlier is the Until of
	// the stretch before, or zero if there is none.
	Until, Earlier time.Time
	Steps          []Step
	// Begun are the turns that began in it, whether or not they have steps.
	Begun []TurnID
	// Events leave out everyday work, which the steps tell of.
	Events []Event
	// Checkpoints leave out those that were taken for a step.
	Checkpoints []Checkpoint
}

// TurnSpan is a turn with the checkpoints from before its first change and after its last.
type TurnSpan struct {
	Turn
	Before, After CheckpointID
}

// StepIndex holds what some steps and checkpoints refer to, as far as that still exists.
type StepIndex struct {
	Steps map[StepID]Step
	Turns map[TurnID]TurnSpan
	// Runs also has every command that is running.
	Runs []CommandRun
	Kept map[CheckpointID]bool
	// Companies has the steps that are in a group of failures.
	Companies map[StepID]Company
}

// CanCompare reports whether both states can still be read. An empty before is an empty workspace.
func (i StepIndex) CanCompare(before, after CheckpointID) bool {
	return i.Kept[after] && (before == "" || i.Kept[before])
}

// CheckpointFilter narrows a list of checkpoints.
type CheckpointFilter string

// The filters.
const (
	// CheckpointsByTurn leaves out each step's checkpoint, but for the last of a turn.
	CheckpointsByTurn CheckpointFilter = ""
	CheckpointsAll    CheckpointFilter = "all"
	// CheckpointsKept leaves out the automatic ones.
	CheckpointsKept     CheckpointFilter = "kept"
	CheckpointsArchives CheckpointFilter = "archives"
)

// CheckpointTotals sums up a session's checkpoints.
type CheckpointTotals struct {
	Count  int
	Stored int64
}
