package kubernetes

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// shutModes are the modes of files and folders that shut out their owner, and were
// opened for a transfer. Otherwise one such file would keep a workspace from being saved.
type shutModes map[workspace.Path]fs.FileMode

// maxShut bounds the bytes that name them.
const maxShut = 16 << 20

// openScript prints a mode, a newline, a path and a NUL for each one that it opens.
// What it cannot open, tar reports.
const openScript = `enter /workspace && { find . -mindepth 1 \( -type d ! -perm -500 -o -type f ! -perm -400 \) \
	-exec stat -c %a {} \; -print0 -exec chmod u+rX {} \; 2>/dev/null || true; }`

// openShut also returns those that were opened before an error.
func openShut(ctx context.Context, sh *shell.Shell) (shutModes, error) {
	output, err := sh.Files().Start(ctx, openScript)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	listed, err := io.ReadAll(io.LimitReader(output, maxShut))
	if len(listed) == maxShut {
		err = errs.Errorf(errs.CodeTooLarge, "the workspace has too many files that their owner may not read").WithRemedy("Run chmod -R u+rX /workspace in it.")
	}
	shut := shutModes{}
	for record := range strings.SplitSeq(string(listed), "\x00") {
		octal, name, _ := strings.Cut(record, "\n")
		mode, modeErr := strconv.ParseUint(octal, 8, 12)
		if path, pathErr := workspace.ParsePath(string(workspace.Root) + "/" + name); modeErr == nil && pathErr == nil {
			shut[path] = fs.FileMode(mode)
		}
	}
	return shut, err
}

// shutAgain takes a new shell, since the transfer's may be in the middle of a job.
func (w sandboxClient) shutAgain(ctx context.Context, shut shutModes) error {
	if len(shut) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	sh, err := w.enter(ctx, w.readable)
	if err != nil {
		return err
	}
	defer sh.Close()
	var script strings.Builder
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(shut))) {
		fmt.Fprintf(&script, "chmod %o %s 2>/dev/null\n", uint32(shut[path]), shellfs.Quote(path))
	}
	_, err = sh.Run(ctx, workspace.Root, script.String()+"true") // One may have gone meanwhile.
	return w.interrupted(ctx, err)
}
