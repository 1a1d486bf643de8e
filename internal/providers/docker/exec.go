package docker

import (
	"cmp"
	"context"
	"errors"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (w sandboxClient) Exec(ctx context.Context, cmd sandbox.Command) (sandbox.ExecResult, error) {
	var env []string
	for name, value := range cmd.Env {
		env = append(env, name+"="+value)
	}
	sh, inspected, err := w.openWritable(ctx, env, "")
	if err != nil {
		return sandbox.ExecResult{}, err
	}
	defer sh.Close()
	cmd.Env = nil // The shell has it from the engine.
	var gone error
	result, err := sh.Exec(ctx, cmd, shell.Rescue{
		Run: func(ctx context.Context, script string) {
			if second, _, err := w.p.openShellWith(ctx, inspected.container, nil, script); err == nil {
				second.Close()
			}
		},
		ExitCode: func(ctx context.Context) int {
			found, err := w.p.engine.ExecInspect(ctx, sh.exec, client.ExecInspectOptions{})
			if _, why := w.running(ctx); errors.Is(why, sandbox.ErrGone) {
				gone = why
			}
			if err != nil || gone != nil || found.Running {
				return 0
			}
			return found.ExitCode
		},
	})
	if errors.Is(err, shell.ErrLost) { // It may have run, so it must not look like a refusal.
		return result, cmp.Or(gone, err)
	}
	return result, w.interrupted(ctx, err)
}
