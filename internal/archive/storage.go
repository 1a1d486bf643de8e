package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/errs"
)

// Storage keeps objects, named by paths. It reports its own failures as
// [errs.Error]s, and calls an object damaged only when it is certainly short, or
// [ErrMissing].
type Storage interface {
	// Put stores what write writes, durably and all at once, and returns write's error as it is.
	Put(ctx context.Context, name string, write func(io.Writer) error) error
	// Get streams an object from offset to its end.
	Get(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// Remove succeeds if there is nothing to remove.
	Remove(ctx context.Context, names ...string) error
	// List visits what a folder holds, named from there: with deep all the objects
	// below it, a folder's together, and otherwise its own objects and folders.
	List(ctx context.Context, dir string, deep bool, visit func(Object) error) error
}

// rangeGetter is a [Storage] at the far end of a network, where all that is asked for is
// sent and paid for, whether or not it is read.
type rangeGetter interface {
	// getRange streams so many bytes of an object, which are more than none.
	getRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
}

// Object is something in a [Storage].
type Object struct {
	Name string
	Size int64
}

// ErrMissing is the cause of the error for an object that does not exist.
var ErrMissing = errors.New("no such object")

func missing(name string) error { return damaged("%s is missing", name).WithCause(ErrMissing) }

func damaged(format string, args ...any) *errs.Error {
	return errs.Errorf(errs.CodeArchiveDamaged, "the checkpoint is damaged: %s", fmt.Sprintf(format, args...)).
		WithRemedy("Use another of the session's checkpoints, or put its folder in the store back from a backup.")
}

func isDamage(err error) bool { return errs.CodeOf(err) == errs.CodeArchiveDamaged }

var errTooNew = errs.Errorf(errs.CodeUnsupported, "the checkpoint was written by a newer version of Sandboard").WithRemedy("Upgrade.")

// unavailable keeps only the cause's text, so that a missing folder cannot pass
// for a missing file.
func unavailable(cause error) *errs.Error {
	return errs.Errorf(errs.CodeProviderUnavailable, "archive storage failed: %s", cause.Error()).
		WithRemedy("Check the folder or bucket that holds archives, and try again.")
}

// Refused reports whether the storage answered and said no, which waiting will not cure.
func Refused(err error) bool { return errors.Is(err, errRefused) }

var errRefused = errors.New("refused")

func storageFull() error {
	return errs.Errorf(errs.CodeDiskFull, "the storage that holds archives is full").
		WithRemedy("Free some space or purge old checkpoints, and try again.")
}
