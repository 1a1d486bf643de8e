package docker

import (
	"context"
	"io"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/workspace"
)

// attachShell starts an exec in /, and returns its standard input and output.
func (p *Provider) attachShell(ctx context.Context, container string, opts client.ExecCreateOptions) (client.HijackedResponse, error) {
	opts.WorkingDir, opts.AttachStdin, opts.AttachStdout = "/", true, true
	created, err := p.engine.ExecCreate(ctx, container, opts)
	if err != nil {
		return client.HijackedResponse{}, explain("run a shell in the container", err)
	}
	attached, err := p.engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	return attached.HijackedResponse, explain("attach to a shell in the container", err)
}

func (p *Provider) openShell(ctx context.Context, container string) (*shell.Shell, error) {
	attached, err := p.attachShell(ctx, container, client.ExecCreateOptions{Cmd: []string{"/bin/sh"}, AttachStderr: true})
	if err != nil {
		return nil, err
	}
	return shell.New(shellConn{attached.Conn, &attached}), nil
}

// shellConn is a [shell.Conn].
type shellConn struct {
	io.WriteCloser
	attached *client.HijackedResponse
}

func (c shellConn) Receive(stdout, stderr io.Writer) error {
	_, _ = stdcopy.StdCopy(stdout, stderr, c.attached.Reader) // However it ends, the shell is out of reach.
	return nil
}

// openShellWith opens a shell and runs its first script, which proves that it works.
func (p *Provider) openShellWith(ctx context.Context, container, script string) (*shell.Shell, error) {
	sh, err := p.openShell(ctx, container)
	if err != nil {
		return nil, err
	}
	sh.Frozen = func(ctx context.Context) bool {
		found, err := p.engine.ContainerInspect(ctx, container, client.ContainerInspectOptions{})
		return err == nil && found.Container.State != nil && found.Container.State.Paused
	}
	if _, err := sh.Run(ctx, workspace.Root, script); err != nil {
		sh.Close()
		return nil, err
	}
	return sh, nil
}
