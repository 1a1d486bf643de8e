package docker

import (
	"context"
	"io"
	"net"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (p *Provider) newGuests() *guest.Pool {
	if p.opts.Guest.Problem() != nil {
		return nil
	}
	return guest.NewPool(guest.Provider{
		Connect: p.connectGuest, CheckEachCall: true,
		Ready: func() bool { return p.opts.Guest.Prepare() != "" },
		Running: func(ctx context.Context, id sandbox.ID) error {
			_, err := sandboxClient{p, id}.running(ctx)
			return err
		},
	})
}

func (p *Provider) connectGuest(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error) {
	if !isOurs(id) {
		return nil, errs.Errorf(errs.CodeUnsupported, "container %s is another program's, and can only be read", id)
	}
	// A create that was cut short may have left the volume to root. Create leaves a note that it has not.
	if _, whole := p.justBooted.LoadAndDelete(id); start && !whole {
		sh, _, err := sandboxClient{p, id}.openWritable(ctx, nil, "")
		if err != nil {
			return nil, err
		}
		sh.Close()
	}
	conn, err := p.opts.Guest.Connect(ctx, func(ctx context.Context, script string, args []string) (io.ReadWriteCloser, error) {
		return p.execStream(ctx, string(id), script, args)
	}, start)
	return conn, sandboxClient{p, id}.interrupted(ctx, err)
}

// execStream runs a script, and returns its standard input and output.
func (p *Provider) execStream(ctx context.Context, container, script string, args []string) (io.ReadWriteCloser, error) {
	_, attached, err := p.attachShell(ctx, container, client.ExecCreateOptions{Cmd: append([]string{"/bin/sh", "-c", script, "sh"}, args...)})
	if err != nil {
		return nil, err
	}
	stdout, toStdout := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(toStdout, io.Discard, attached.Reader)
		toStdout.CloseWithError(err)
	}()
	return execStream{stdout, attached.Conn}, nil
}

type execStream struct {
	*io.PipeReader
	conn net.Conn
}

func (s execStream) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s execStream) Close() error {
	_ = s.PipeReader.Close()
	return s.conn.Close()
}
