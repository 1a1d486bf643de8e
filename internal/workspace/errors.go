package workspace

import (
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
)

// ErrDenied is a refusal that holds only for the sandbox's own user.
var ErrDenied = errors.New("permission denied to the sandbox's user")

// Denied refuses a path that the sandbox's user may not use.
func Denied(path Path) *errs.Error {
	return errs.Invalid("%s: %w", path, ErrDenied).
		WithRemedy("Change its mode, or its folder's, with chmod in the sandbox.")
}

// Replaced refuses to go on reading a file that another has taken the place of.
func Replaced(path Path) *errs.Error {
	return errs.Errorf(errs.CodeConflict, "%s was replaced while it was being read", path).WithRemedy("Open it again.")
}

// IsPathError reports whether err is about one path, which is missing or
// unreadable, and not about the whole workspace.
func IsPathError(err error) bool {
	code := errs.CodeOf(err)
	return code == errs.CodeFileNotFound || code == errs.CodeInvalid || code == errs.CodeForbidden
}
