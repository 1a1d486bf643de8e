package fleet

import (
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Leftover is a process that has outlived the command that started it.
type Leftover struct {
	process.Info
	Session SessionKey
	Sandbox sandbox.Ref
}

// LeftBy returns the listed processes that have outlived a command.
func (u Usage) LeftBy(id CommandID) (left []process.Info) {
	for _, p := range u.Processes {
		if p.Leftover && p.Origin == process.ID(id) {
			left = append(left, p)
		}
	}
	return left
}

// ProcessNotFound reports a process that has ended, or that no command started.
func ProcessNotFound(pid int) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "process %d has ended, or is not one that a command left running", pid).
		WithRemedy("List the sandbox's processes again.")
}

// ProcessSurvived reports a stop that left something running.
func ProcessSurvived(pid int) *errs.Error {
	return errs.Errorf(errs.CodeConflict, "process %d, or one below it, is another user's or is stuck, and still runs", pid).
		WithRemedy("Kill it from a terminal, or give the session a new sandbox by restoring a checkpoint.")
}
