package shellfs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

// worthSkipping is how many bytes of holes make it worth starting a guest.
const worthSkipping = 1 << 20

// listSizes prints the size, the blocks and the size of a block for each file that could have a hole.
const listSizes = `enter /workspace && { find . -type f -size +8k -exec stat -c '%s %b %B' {} + 2>/dev/null || true; }`

// ExportSparse is [FS.Export], but reads a workspace that has holes through a scanner,
// because busybox's tar would send them as zeros. The scanner may be nil.
func (f FS) ExportSparse(ctx context.Context, scanner workspace.Scanner) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		if scanner != nil && f.hasHoles(ctx) {
			begun := false
			err := workspace.TreeOf(ctx, scanner)(func(entry workspace.Entry, content io.Reader) error {
				begun = true
				return visit(entry, content)
			})
			if begun || !errors.Is(err, workspace.ErrCannotScan) {
				return err
			}
		}
		return f.Export(ctx)(visit)
	}
}

// hasHoles leaves a failure to the export that follows.
func (f FS) hasHoles(ctx context.Context) bool {
	output, err := f.Start(ctx, listSizes)
	if err != nil {
		return false
	}
	defer output.Close()
	var holes int64
	// To the end, so that the shell is free for the next script.
	for lines := bufio.NewScanner(output); lines.Scan(); {
		var size, blocks, blockSize int64
		if _, err := fmt.Sscan(lines.Text(), &size, &blocks, &blockSize); err == nil && holes < worthSkipping {
			holes += min(max(size-blocks*blockSize, 0), worthSkipping)
		}
	}
	return holes >= worthSkipping
}
