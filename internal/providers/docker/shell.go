package docker

import (
	"context"
	"io"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/providers/shell"
)

// execShell is a shell with the engine's id for its exec.
type execShell struct {
	*shell.Shell
	exec string
}

// attachShell starts an exec in /, and returns its id and its standard input and output.
func (p *Provider) attachShell(ctx context.Context, container string, opts client.ExecCreateOptions) (string, client.HijackedResponse, error) {
	opts.WorkingDir, opts.AttachStdin, opts.AttachStdout = "/", true, true
	created, err := p.engine.ExecCreate(ctx, container, opts)
	if err != nil {
		return "", client.HijackedResponse{}, explain("run a shell in the container", err)
	}
	attached, err := p.engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	return created.ID, attached.HijackedResponse, explain("attach to a shell in the container", err)
}

func (p *Provider) openShell(ctx context.Context, container string, env []string) (*execShell, error) {
	exec, attached, err := p.attachShell(ctx, container, client.ExecCreateOptions{Cmd: []string{"/bin/sh"}, Env: env, AttachStderr: true})
	if err != nil {
		return nil, err
	}
	return &execShell{shell.New(shellConn{attached.Conn, &attached}, "Free disk space on the engine's machine."), exec}, nil
}

// shellConn is a [shell.Conn].
type shellConn struct {
	io.WriteCloser
	attached *client.HijackedResponse
}

func (c shellConn) CloseWrite() error { return c.attached.CloseWrite() }

func (c shellConn) Receive(stdout, stderr io.Writer) error {
	_, _ = stdcopy.StdCopy(stdout, stderr, c.attached.Reader) // However it ends, the shell is out of reach.
	return nil
}
