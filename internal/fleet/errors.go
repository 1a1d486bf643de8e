package fleet

import "github.com/sandboard/sandboard/internal/errs"

// NoLiveSandbox reports that there is nothing to look at.
func NoLiveSandbox(key SessionKey) *errs.Error {
	return errs.Errorf(errs.CodeNoLiveSandbox, "no live sandbox for session %s", key.ID).
		WithRemedy("Resolve the session to get one, or read one of its checkpoints.")
}

// SessionNotFound is also the answer for a session outside the caller's scope.
func SessionNotFound(key SessionKey) *errs.Error {
	return errs.Errorf(errs.CodeSessionNotFound, "no session %s", key.ID).
		WithRemedy("Check the tenant and the id, which are case-sensitive, or create the session first.")
}

// PlanNotFound is also the answer for a plan outside the caller's scope.
func PlanNotFound(id PlanID) *errs.Error {
	return errs.Errorf(errs.CodePlanNotFound, "no plan %s", id).WithRemedy("Drafts expire after a day. Preview a new plan.")
}

// CheckpointNotFound is also the answer for another session's checkpoint.
func CheckpointNotFound(id CheckpointID) *errs.Error {
	return errs.Errorf(errs.CodeArchiveNotFound, "no checkpoint or archive %.200s in this session", id).
		WithRemedy("It may have been thinned out, expired or been purged. List the session's checkpoints.")
}
