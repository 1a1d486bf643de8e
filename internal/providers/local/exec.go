package local

import (
	"context"
	"os"
	"time"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Exec starts a command in the guest, and waits for it.
func (w workspaceDir) Exec(ctx context.Context, cmd sandbox.Command) (result sandbox.ExecResult, err error) {
	err = w.change(ctx, func(ctx context.Context, _ *os.Root) error {
		if cmd, err = cmd.WithDefaults(); err != nil {
			return err
		}
		cmd.Shell = sandbox.DefaultShell
		host, id := w.p.guests.Host(w.id), ident.New[process.ID]("")
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			if err != nil {
				_ = host.Signal(ctx, id, process.Kill, process.CauseHangUp)
			}
			_ = host.Release(ctx, id) // A guest that is out of reach has nothing to keep.
		}()
		if _, err = host.Start(ctx, id, cmd.Spec()); err != nil {
			return err
		}
		var output sandbox.ExecOutput
		var exit process.Exit
		exit, err = host.Follow(ctx, id, process.Follow{}, output.Add)
		result = output.Result(exit)
		return err
	})
	return result, err
}
