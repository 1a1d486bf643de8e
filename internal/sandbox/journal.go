package sandbox

import (
	"context"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Journal is what a sandbox has set aside of its steps' changes. It outlives the server. No
// method wakes the sandbox, and each may return [journal.ErrNotKept]. A process is a step by its spec.
type Journal interface {
	// Begin comes before a file call, and End after it.
	Begin(ctx context.Context, step journal.Step) error
	End(ctx context.Context, id journal.StepID) error
	// Wait returns once something has changed that no step's end will tell of. It gives
	// the number to pass next time. The first call passes zero.
	Wait(ctx context.Context, seen int64) (int64, error)

	List(ctx context.Context, query journal.Query) (journal.Listing, error)
	// Read visits the patch of each cut of a listing, in order.
	Read(ctx context.Context, listing journal.Listing, visit func(journal.Cut, journal.Patch) error) error
	// Stat describes those of the paths that are there now.
	Stat(ctx context.Context, paths []workspace.Path) workspace.Tree
	// Forget frees the cuts that have been saved.
	Forget(ctx context.Context, saved journal.Position) error
}
