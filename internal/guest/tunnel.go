package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Dial implements [sandbox.Host]. The connection outlives ctx.
func (c Client) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	conn, _, err := c.openTunnel(ctx, call{path: fmt.Sprint("/ports/", port), lane: bulk, start: true})
	return conn, err
}

// AcceptOutbound implements [sandbox.Host].
func (c Client) AcceptOutbound(ctx context.Context) (sandbox.OutboundConn, error) {
	conn, header, err := c.openTunnel(ctx, call{path: "/outbound", lane: outbound, harmless: true})
	if errors.Is(err, process.ErrUnknown) {
		err = errOtherRelease
	}
	if err != nil {
		return sandbox.OutboundConn{}, err
	}
	port, _ := strconv.ParseUint(header.Get(agent.ClientPortHeader), 10, 16)
	origin := func(ctx context.Context) process.ID {
		id, _ := ask[process.ID](ctx, c, call{method: http.MethodGet, path: fmt.Sprint("/outbound/client?port=", port)})
		return id
	}
	return sandbox.OutboundConn{Conn: conn, Origin: origin}, nil
}

// openTunnel makes a call whose two bodies are a connection, which outlives ctx.
func (c Client) openTunnel(ctx context.Context, request call) (net.Conn, http.Header, error) {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	upload, sent := io.Pipe()
	// The transport waits for a body that it is reading, even when the call has failed.
	context.AfterFunc(life, func() { _ = upload.Close() })
	request.method = http.MethodPost
	request.stream = upload
	request.lasting = true
	body, err := c.do(life, request)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	return tunnel{streamConn{body, tunnelWriter{sent, body, hangUp}}, sent}, body.Header, nil
}

// tunnel can end what it sends, which the guest then delivers whole before it closes its side.
type tunnel struct {
	streamConn
	sent *io.PipeWriter
}

func (t tunnel) CloseWrite() error { return t.sent.Close() }

type tunnelWriter struct {
	*io.PipeWriter
	body   io.Closer
	hangUp context.CancelFunc
}

func (w tunnelWriter) Close() error {
	defer w.body.Close()
	defer w.hangUp()
	return w.PipeWriter.Close()
}
