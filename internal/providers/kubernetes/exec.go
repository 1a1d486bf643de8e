package kubernetes

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (w sandboxClient) Exec(ctx context.Context, cmd sandbox.Command) (sandbox.ExecResult, error) {
	inspected, err := w.writable(ctx)
	if err != nil {
		return sandbox.ExecResult{}, err
	}
	// Without the file functions, whose variables the command would inherit.
	sh, exec, err := w.p.openShell(ctx, inspected.pod, "true")
	if err != nil {
		return sandbox.ExecResult{}, w.interrupted(ctx, err)
	}
	defer sh.Close()
	result, err := sh.Exec(ctx, cmd, shell.Rescue{
		Run: func(ctx context.Context, script string) {
			if second, _, err := w.p.openShell(ctx, inspected.pod, script); err == nil {
				second.Close()
			}
		},
		ExitCode: func(ctx context.Context) int {
			if _, err := w.readable(ctx); err != nil {
				return 0 // It went with its Pod, which is no result of its own.
			}
			return exec.ExitCode()
		},
	})
	if errors.Is(err, shell.ErrLost) { // It may have run, so it must not look like a refusal.
		return result, w.checkGone(ctx, err)
	}
	return result, w.interrupted(ctx, err)
}
