package fleet

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxStepChanges bounds the changes that a step lists.
const MaxStepChanges = 100

// StepID names a step. That of a command, a cell or a terminal is the command's id.
type StepID string

var stepIDs = regexp.MustCompile(`^([cfr]-|` + ServicePrefix + `)[0-9a-f]{16}$`)

// WellFormed reports whether the id could be that of a command, a file call or a rewind.
func (id StepID) WellFormed() bool { return stepIDs.MatchString(string(id)) }

// Command returns the id of the step's command, if it has one.
func (id StepID) Command() (CommandID, bool) {
	return CommandID(id), strings.HasPrefix(string(id), "c-")
}

// TurnID names a turn within its session.
type TurnID string

// StepKind says what was done.
type StepKind string

// The kinds of step.
const (
	StepCommand  StepKind = "command"
	StepCell     StepKind = "cell"
	StepFile     StepKind = "file"
	StepRewind   StepKind = "rewind"
	StepTerminal StepKind = "terminal"
	// StepBackground is what changed between other steps.
	StepBackground StepKind = "background"
)

// IsCode reports whether such a step's text is a command line or a cell's code.
func (k StepKind) IsCode() bool { return k == StepCommand || k == StepCell }

// Undoable reports whether undoing a turn takes back what such a step changed.
func (k StepKind) Undoable() bool { return k != StepBackground && k != StepTerminal }

// StepFiles says how much is known of what a step did to the files.
type StepFiles string

// What can be known of a step's files.
const (
	// FilesUnknown is for a step that is under way, or of which no journal was kept.
	FilesUnknown   StepFiles = ""
	FilesUnchanged StepFiles = "unchanged"
	// FilesSetAside means that the sandbox holds its changes, which have yet to be saved.
	FilesSetAside StepFiles = "set_aside"
	FilesSaved    StepFiles = "saved"
)

// Doubt is why changes cannot be blamed on the step that they were saved with.
type Doubt string

// The doubts. The zero Doubt means that the step certainly made them.
const (
	// DoubtOverlap means that another step or a process was writing too.
	DoubtOverlap Doubt = "overlap"
	// DoubtTooLarge means that a file could not be set aside, and changed again before it was read.
	DoubtTooLarge Doubt = "too_large"
	// DoubtGap means that the journal overflowed or was not kept, so they may be those of several steps.
	DoubtGap Doubt = "gap"
)

// Step is one thing that was done in a sandbox.
type Step struct {
	ID      StepID
	Session SessionKey
	Turn    TurnID
	Kind    StepKind
	// Text is a command's masked line, or a phrase such as "write report.md".
	// It is empty for a terminal and for background work.
	Text    string
	Actor   string
	Started time.Time
	// Finished is zero while it is under way.
	Finished time.Time
	Failed   bool

	Files StepFiles
	// Before has the files from before its first change, and Checkpoint those after its last.
	// A step that others ran beside may have more checkpoints in between. Either may have been deleted since.
	Before     CheckpointID
	Checkpoint CheckpointID
	// Changes are the first of ChangeCount.
	Changes     []StepChange
	ChangeCount int
	Doubt       Doubt
}

// Shared reports whether something other than the step may have made its changes.
func (s Step) Shared() bool { return s.Doubt != "" }

// StepChange is a path that a step changed.
type StepChange struct {
	Path   workspace.Path `json:"path"`
	Change ChangeKind     `json:"change"`
}

// StepNotFound reports a step that does not exist, or is another session's.
func StepNotFound(id StepID) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "no step %.100s in this session", id).
		WithRemedy("List the session's steps.")
}

// PathsPhrase is a step's text, such as "write report.md" or "write report.md and 2 more".
func PathsPhrase(verb string, paths ...workspace.Path) string {
	if len(paths) == 0 {
		return verb
	}
	phrase := verb + " " + ShortPath(paths[0])
	if len(paths) > 1 {
		phrase += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	return phrase
}

// ShortPath leaves /workspace out of a path that lies below it.
func ShortPath(path workspace.Path) string {
	return strings.TrimPrefix(string(path), string(workspace.Root)+"/")
}
