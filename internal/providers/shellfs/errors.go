package shellfs

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The statuses with which the functions refuse a path.
const (
	statusNotFound = 10 + iota
	statusOutside
	statusLoop
	statusNotFolder
	statusNotFile
	statusIsFolder
	statusDenied
)

// noSpace also matches what tar says when a write is cut short.
var noSpace = regexp.MustCompile(`: No space left on device|: Disk quota exceeded|: Wrote only \d+ of|: short write`)

// ExitError is a script's own failure.
type ExitError struct {
	Status int
	// Stderr has no space at either end.
	Stderr string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("a script in the sandbox failed with status %d: %.300q", e.Status, e.Stderr)
}

// DiskFull reports a change to path that found no room.
func (f FS) DiskFull(path workspace.Path) error {
	return errs.Errorf(errs.CodeDiskFull, "the sandbox's disk is full, so %s was not written", path).WithRemedy(f.DiskFullRemedy)
}

// explain puts a script's failure in the caller's terms.
func (f FS) explain(path workspace.Path, err error) error {
	exit, ok := errors.AsType[*ExitError](err)
	if !ok {
		return err
	}
	switch exit.Status {
	case statusNotFound:
		return workspace.FileNotFound(path)
	case statusOutside:
		return workspace.LeavesWorkspace(path)
	case statusLoop:
		return errs.Invalid("%s leads through a loop of links, or more than %d of them", path, workspace.MaxLinks)
	case statusNotFolder:
		return errs.Invalid("%s is not a folder, or lies under something that is not", path)
	case statusNotFile:
		return workspace.NotFile(path, workspace.TypeOther)
	case statusIsFolder:
		return workspace.NotFile(path, workspace.TypeDir)
	}
	switch {
	case exit.Status == statusDenied || strings.Contains(exit.Stderr, ": Permission denied"):
		return workspace.Denied(path)
	case noSpace.MatchString(exit.Stderr):
		return f.DiskFull(path)
	}
	return toolFailure(err)
}

func toolFailure(err error) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "%w", err).
		WithRemedy("Check that the sandbox has sh, find, tar, stat and the other core utilities.")
}
