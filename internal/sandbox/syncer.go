package sandbox

import (
	"context"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Syncers is a provider that can read and write just part of a workspace. Without
// it, [Workspace.Export] and [Workspace.Import] do the work.
type Syncers interface {
	// Syncer does no I/O.
	Syncer(id ID) Syncer
}

// Syncer reads and writes the differences in one sandbox's files. No method wakes
// the sandbox, and those that read may return [workspace.ErrCannotScan].
type Syncer interface {
	workspace.Scanner
	// Apply removes paths with all that they hold, and then writes a tree over what
	// is there. It follows no link, replaces each file in one step, and leaves runs
	// of zeros as holes. It may be repeated.
	Apply(ctx context.Context, remove []workspace.Path, write workspace.Tree) error
}
