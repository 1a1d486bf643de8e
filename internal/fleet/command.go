package fleet

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// CommandState says whether a command runs, or how it came to an end.
type CommandState string

// The states of a command.
const (
	CommandRunning CommandState = "running"
	CommandExited  CommandState = "exited"
	CommandKilled  CommandState = "killed"
	// CommandLost has no result: its sandbox vanished or restarted, or it never started.
	CommandLost CommandState = "lost"
)

// CommandRun records a command in a session. It never holds the environment or the output.
type CommandRun struct {
	ID      CommandID
	Session SessionKey
	Sandbox sandbox.Ref
	Actor   string
	Line    string
	Dir     workspace.Path
	Started time.Time
	// Timeout is zero for none.
	Timeout    time.Duration
	Background bool
	// Terminal marks an admin's shell, whose output is a recording for the audit.
	Terminal bool
	// Size is that of its terminal, if it has one.
	Size process.Size
	// PID is its id in the sandbox, once it has started.
	PID int
	// Program is set if an E2B client started it.
	Program *sandbox.Program
	// Cell is set for a cell, whose code is Line.
	Cell *CellRun

	State    CommandState
	Finished time.Time
	ExitCode int
	Cause    process.Cause
	// Survivors counts the processes that were to end with it, and could not be killed.
	Survivors int
	// Error says why a command is lost, or did not start.
	Error string
	// SignalledBy and SignalReason tell of the latest signal.
	SignalledBy, SignalReason string
	// Printed counts the bytes of its output, kept or not, when it was last stored.
	Printed int64
}

// Running reports whether the command has yet to end. A pause freezes it, and does not end it.
func (r CommandRun) Running() bool { return r.State == CommandRunning }

// HasExitCode reports whether ExitCode means anything.
func (r CommandRun) HasExitCode() bool { return r.State == CommandExited || r.State == CommandKilled }

// WhyKilled completes the sentence "It was killed: ...".
func (r CommandRun) WhyKilled() string {
	switch r.Cause {
	case process.CauseTimeout:
		return "it ran past its timeout of " + r.Timeout.String()
	case process.CauseOutOfMemory:
		return "the sandbox ran out of memory"
	case process.CauseOutOfDisk:
		return "it went on writing past the sandbox's limit on disk"
	case process.CauseIdle:
		return "nothing was typed for too long"
	case process.CauseHangUp:
		return "its caller hung up, or was signed out"
	case process.CauseRemoved:
		return "its sandbox was given up"
	}
	if r.SignalledBy != "" {
		return r.SignalledBy + " stopped it"
	}
	return "it got " + cmp.Or(r.Signal(), "a signal")
}

// Failure says why it failed. It is empty for one that runs or has succeeded.
func (r CommandRun) Failure() string {
	switch {
	case r.State == CommandLost:
		return r.Error
	case r.State == CommandKilled:
		return r.WhyKilled()
	case r.ExitCode != 0:
		return fmt.Sprintf("it ended with exit code %d", r.ExitCode)
	}
	return ""
}

// Failed reports whether its step counts as failed. Work in the background is meant to last as long as its sandbox.
func (r CommandRun) Failed() bool {
	succeeded := r.State == CommandExited && r.ExitCode == 0
	return !succeeded && !r.Terminal && (!r.Background || r.Cause != process.CauseRemoved)
}

// Signal names the signal that killed it, such as "SIGSEGV", or returns "".
func (r CommandRun) Signal() string {
	if r.State != CommandKilled {
		return ""
	}
	return process.SignalBehind(r.ExitCode)
}

// NeverStarted reports whether its sandbox refused to start it, so that nothing ran.
func (r CommandRun) NeverStarted() bool { return r.Cause == process.CauseNotStarted }

// Executed is a command that its caller waited for.
type Executed struct {
	sandbox.ExecResult
	Run CommandRun
}

// CommandNotFound reports a command that does not exist, or is another session's.
func CommandNotFound(id CommandID) *errs.Error {
	return errs.Errorf(errs.CodeCommandNotFound, "no command %.100s in this session", id).
		WithRemedy("List the session's commands.")
}

// Event returns an event about the command.
func (r CommandRun) Event(what EventType, detail string) Event {
	return Event{Type: what, Sandbox: r.Sandbox, Command: r.ID, Detail: detail}
}
