package sandbox

import (
	"cmp"
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
)

// Run starts a command that needs no record, and waits for it. When ctx ends, the
// command is killed. A timeout is a result, not an error.
func Run(ctx context.Context, host Host, cmd Command) (ExecResult, error) {
	cmd, err := cmd.WithDefaults()
	if err != nil {
		return ExecResult{}, err
	}
	cmd.Shell = cmp.Or(cmd.Shell, DefaultShell)
	id := ident.New[process.ID]("run-")
	if _, err := host.Start(ctx, id, cmd.Spec()); err != nil {
		return ExecResult{}, err
	}
	var output ExecOutput
	exit, err := host.Follow(ctx, id, process.Follow{}, output.Add)

	// If these fail, the command ends at its timeout, and the guest forgets it in time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err != nil {
		_ = host.Signal(ctx, id, process.Kill, process.CauseHangUp)
	}
	_ = host.Release(ctx, id)
	return output.Result(exit), err
}
