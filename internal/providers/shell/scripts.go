package shell

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/workspace"
)

//go:embed files.sh
var transferFunctions string

// Functions is the script that a shell must have run before it works on files.
var Functions = shellfs.Functions + transferFunctions

// Files is the workspace as this shell sees it, once it has read [Functions].
func (sh *Shell) Files() shellfs.FS {
	return shellfs.FS{
		Start: func(ctx context.Context, script string) (io.ReadCloser, error) {
			return io.NopCloser(sh.start(ctx, script)), nil
		},
	}
}

// Run runs a script about path, whose output is short.
func (sh *Shell) Run(ctx context.Context, path workspace.Path, script string) (string, error) {
	output, err := sh.Files().Run(ctx, path, script)
	if errors.Is(err, ErrEnded) && output != "" {
		// The runtime prints why it could not start the shell.
		return "", fmt.Errorf("%w: %.300q", err, strings.TrimSpace(output))
	}
	return output, err
}

// ImageRemedy goes with an image that cannot be used.
const ImageRemedy = "Use an image with /bin/sh and the tools of busybox, or of coreutils, findutils and tar."

// ListMissingTools is a script that prints one line: the tools that an image lacks, of
// those that the guest's installation and [Functions] use.
const ListMissingTools = `(PATH="/usr/bin:/bin:$PATH"
for tool in chmod dd find head id mv readlink rm sleep stat tar uname; do
	command -v $tool >/dev/null || printf '%s ' $tool
done; echo)`

// CheckTools refuses an image for which [ListMissingTools] has printed any.
func CheckTools(image, missing string) error {
	if tools := strings.Fields(missing); len(tools) > 0 {
		return errs.Errorf(errs.CodeProviderUnavailable, "image %s lacks %.200s", image, strings.Join(tools, ", ")).
			WithRemedy(ImageRemedy)
	}
	return nil
}
