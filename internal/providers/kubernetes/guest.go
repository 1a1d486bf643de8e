package kubernetes

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// newGuests needs no check before each call: a connection ends with its Pod.
func (p *Provider) newGuests() *guest.Pool {
	return guest.NewPool(guest.Provider{
		Connect: p.connectGuest,
		Refusal: func(id sandbox.ID) error {
			if _, dying := p.dying.Load(id); dying {
				return errDead
			}
			return nil
		},
		Binaries: p.opts.Guest,
		Running: func(ctx context.Context, id sandbox.ID) error {
			_, err := sandboxClient{p, id}.readable(ctx)
			return err
		},
	})
}

func (p *Provider) connectGuest(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error) {
	if !isOurs(id) {
		return nil, readOnly(id)
	}
	w := sandboxClient{p, id}
	inspected, err := w.readable(ctx)
	if err != nil {
		return nil, err
	}
	broke := make(chan error, 1)
	conn, err := p.opts.Guest.Connect(ctx, func(_ context.Context, script string, args []string) (io.ReadWriteCloser, error) {
		exec, err := p.api.Exec(inspected.pod.Name, containerOf(inspected.pod), append([]string{"/bin/sh", "-c", script, "sh"}, args...))
		if err != nil {
			return nil, err
		}
		stdout, toStdout := io.Pipe()
		go func() {
			err := exec.Receive(toStdout, io.Discard)
			broke <- err
			toStdout.CloseWithError(err)
		}()
		return execStream{stdout, exec}, nil
	}, start)
	select {
	case why := <-broke:
		// An exec that the cluster refused must not pass for an image that cannot run the guest.
		if err != nil && why != nil && !errors.Is(why, context.Canceled) {
			err = explain("connect to the Pod", why)
		}
	default:
	}
	return conn, w.interrupted(ctx, err)
}

type execStream struct {
	*io.PipeReader
	*kubeapi.Exec
}

func (s execStream) Close() error {
	_ = s.PipeReader.Close()
	return s.Exec.Close()
}
