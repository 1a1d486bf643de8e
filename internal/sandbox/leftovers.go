package sandbox

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Leftovers reaches the processes that commands have started, one by one, also after
// those commands have ended. For any other process, the guest included, it returns
// [process.ErrUnknown]. It starts no guest.
type Leftovers interface {
	Process(ctx context.Context, pid int) (process.Info, error)
	// SignalProcess sends INT or TERM to the process alone. KILL takes those below it too, and
	// so does [process.TermThenKill], with grace between the two. Those wait, and
	// count the processes that could not be ended.
	SignalProcess(
		ctx context.Context,
		which process.Identity,
		signal process.Signal,
		grace time.Duration,
	) (survivors int, err error)
	// Writers returns the topmost process above each one that has a file at or below the paths
	// open or mapped for writing. For [workspace.Root], so does one that works there and has ever written.
	Writers(ctx context.Context, paths []workspace.Path) ([]process.Writer, error)
}
