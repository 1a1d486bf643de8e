package providertest

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Exec knows "true", "echo WORDS", "exit CODE" and "sleep SECONDS". Any other
// command exits with 127.
func (w memoryWorkspace) Exec(ctx context.Context, cmd lifecycle.Command) (lifecycle.ExecResult, error) {
	var deleted <-chan struct{}
	err := w.running(ctx, func(s *memorySandbox) error {
		deleted = s.deleted
		return nil
	})
	if err != nil {
		return lifecycle.ExecResult{}, err
	}
	name, arg, _ := strings.Cut(cmd.Line, " ")
	number, _ := strconv.ParseFloat(arg, 64)
	switch name {
	case "true", "exit":
		return lifecycle.ExecResult{ExitCode: int(number)}, nil
	case "echo":
		return lifecycle.ExecResult{Stdout: []byte(arg + "\n")}, nil
	case "sleep":
		return sleep(ctx, time.Duration(number*float64(time.Second)), cmp.Or(cmd.Timeout, lifecycle.DefaultCommandTimeout), deleted)
	}
	return lifecycle.ExecResult{ExitCode: 127, Stderr: []byte(name + ": not found\n")}, nil
}

func sleep(ctx context.Context, d, timeout time.Duration, deleted <-chan struct{}) (lifecycle.ExecResult, error) {
	select {
	case <-ctx.Done():
		return lifecycle.ExecResult{}, ctx.Err()
	case <-deleted:
		return lifecycle.ExecResult{}, lifecycle.ErrSandboxGone
	case <-time.After(min(d, timeout)):
	}
	if d > timeout {
		return lifecycle.ExecResult{ExitCode: 137, TimedOut: true}, nil
	}
	return lifecycle.ExecResult{}, nil
}
