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
		DiskFullRemedy: sh.diskFullRemedy,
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

// CheckTools names what an image lacks, of the tools that [Functions] use and any more.
func (sh *Shell) CheckTools(ctx context.Context, image string, more ...string) error {
	missing, err := sh.Run(ctx, workspace.Root, "missing_tools "+strings.Join(more, " "))
	if err == nil && missing != "" {
		return errs.Errorf(errs.CodeProviderUnavailable, "image %s lacks %s", image, strings.Join(strings.Fields(missing), ", ")).WithRemedy(ImageRemedy)
	}
	return err
}

// AboutPath reports an error that is the sandbox's answer about a path, and no failure to reach it.
func AboutPath(err error) bool {
	code := errs.CodeOf(err)
	return code == errs.CodeFileNotFound || code == errs.CodeInvalid
}
