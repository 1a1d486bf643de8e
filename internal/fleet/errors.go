package fleet

import (
	"errors"
	"fmt"

	"github.com/sandboard/sandboard/internal/errs"
)

// NoLiveSandbox reports that there is nothing to look at.
func NoLiveSandbox(key SessionKey) *errs.Error {
	return errs.Errorf(errs.CodeNoLiveSandbox, "no live sandbox for session %s", key.ID).
		WithRemedy("Resolve the session to get one, or read one of its checkpoints.")
}

// SessionNotFound reports a session that does not exist, or is outside the caller's scope.
func SessionNotFound(key SessionKey) *errs.Error {
	return errs.Errorf(errs.CodeSessionNotFound, "no session %s", key.ID).
		WithRemedy("Check the tenant and the id, which are case-sensitive, or create the session first.")
}

// PlanNotFound reports a plan that does not exist, or is outside the caller's scope.
func PlanNotFound(id PlanID) *errs.Error {
	return errs.Errorf(errs.CodePlanNotFound, "no plan %s", id).
		WithRemedy("Drafts expire after a day. Preview a new plan.")
}

// CheckpointNotFound reports a checkpoint that does not exist, or is another session's.
func CheckpointNotFound(id CheckpointID) *errs.Error {
	return errs.Errorf(errs.CodeArchiveNotFound, "no checkpoint or archive %.200s in this session", id).
		WithRemedy("It may have been thinned out, expired or been purged. List the session's checkpoints.")
}

// ErrInterrupted means that the session's epoch moved on under a piece of work.
var ErrInterrupted = errors.New("the session changed meanwhile")

// Interrupted reports whether work failed only because something else got there first.
func Interrupted(err error) bool {
	return errors.Is(err, ErrInterrupted) || errors.Is(err, ErrLeaseLost)
}

// ErrUnderReview refuses a deletion while a [Review] is open.
var ErrUnderReview = errs.Errorf(
	errs.CodeConflict,
	"nothing is deleted for now, because the database may have gone back in time",
).
	WithRemedy("An admin of all tenants can review what is held on the overview, and release it.")

// SandboxBusy says what keeps a session's sandbox from taking a call.
func SandboxBusy(key SessionKey, format string, args ...any) *errs.Error {
	return errs.Errorf(errs.CodeSandboxBusy, "the sandbox of session %s %s", key.ID, fmt.Sprintf(format, args...)).
		WithRemedy("Try again in a moment.")
}

// SandboxPaused refuses a call that may not wake the session's sandbox.
func SandboxPaused(key SessionKey) *errs.Error {
	return errs.Errorf(errs.CodeSandboxPaused, "the sandbox of session %s is paused", key.ID).
		WithRemedy("Resolve the session to resume it, or read one of its checkpoints.")
}

// SuspensionNotFound is also the answer for one that has been lifted.
func SuspensionNotFound(id SuspensionID) error {
	return errs.Errorf(errs.CodeNotFound, "no suspension %.100q is in force", id)
}
