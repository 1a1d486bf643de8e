package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// maxHead bounds a request's line and headers, and headWait the time that they take.
	maxHead  = 64 << 10
	headWait = time.Minute
	// lingerFor is how long a program has to read the end of an answer.
	lingerFor = 2 * time.Minute
	// helloWait is how long a tunnel to a host with a credential may be silent, before it is taken for no TLS.
	helloWait = 2 * time.Second
)

// client is one connection of a program in a sandbox.
type client struct {
	proxy *Proxy
	from  source
	conn  sandbox.OutboundConn
	// in has what was read ahead from conn.
	in *bufio.Reader
}

func (p *Proxy) serve(ctx context.Context, from source, conn sandbox.OutboundConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := &client{proxy: p, from: from, conn: conn, in: bufio.NewReaderSize(conn, maxHead)}
	const connect = http.MethodConnect + " "
	silence := time.AfterFunc(headWait, cancel)
	start, err := c.in.Peek(len(connect))
	if err == nil && string(start) != connect {
		silence.Stop()
		c.servePlain(ctx)
		return
	}
	// This reader takes nothing past the head, since a tunnel's client waits for the answer.
	head := bufio.NewReader(io.LimitReader(c.in, maxHead))
	request, err := http.ReadRequest(head)
	if !silence.Stop() || err != nil {
		return
	}
	if early, _ := head.Peek(head.Buffered()); len(early) > 0 {
		c.in = bufio.NewReader(io.MultiReader(io.LimitReader(head, int64(len(early))), c.in))
	}
	if err := c.tunnel(ctx, request); err != nil {
		status, why := explain(err)
		// Most programs show the status line, and none the body.
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status, why)
		c.finish(c.discardInput())
	}
}

func (c *client) discardInput() (ended <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(io.Discard, c.in)
	}()
	return done
}

// finish ends what is sent, and waits for the program to have read it. Closing at once would drop the last of it.
func (c *client) finish(inputEnded <-chan struct{}) {
	c.closeWrite()
	select {
	case <-inputEnded:
	case <-time.After(lingerFor):
	}
}

func (c *client) closeWrite() {
	if half, ok := c.conn.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// tunnel returns an error only before it has answered.
func (c *client) tunnel(ctx context.Context, request *http.Request) error {
	target, err := outbound.ParseTarget(request.URL.Hostname(), request.URL.Port())
	if err != nil {
		return err
	}
	far, policy, err := c.dial(ctx, target)
	if err != nil {
		return err
	}
	defer far.Close()
	if _, err := io.WriteString(c.conn, "HTTP/1.1 200 Connected\r\n\r\n"); err != nil {
		return nil // The program has left.
	}
	if len(policy.CredentialsFor(target)) == 0 {
		c.join(ctx, c.in, far, policy)
		return nil
	}
	near := c.pipe()
	sent := bufio.NewReader(near.Conn)
	_ = near.SetReadDeadline(time.Now().Add(helloWait))
	isTLS := beginsTLS(sent)
	_ = near.SetReadDeadline(time.Time{})
	if !isTLS {
		c.join(ctx, sent, far, policy)
		return nil
	}
	near.from = sent
	c.serveDecrypted(ctx, near, far)
	return nil
}

// join copies both ways until either side ends.
func (c *client) join(ctx context.Context, sent *bufio.Reader, far *upstream, policy outbound.Policy) {
	uploaded := make(chan struct{})
	go func() {
		defer close(uploaded)
		defer far.Close()
		name, upload := serverNameIn(sent)
		// One address may serve many sites, and the name in the handshake picks among them.
		if asked, err := outbound.ParseTarget(name, fmt.Sprint(far.target.Port)); err == nil && asked != far.target {
			if refusal := policy.Check(asked, far.address); refusal != "" {
				_ = c.refuse(ctx, asked, refusal)
				return
			}
		}
		if _, err := io.Copy(far, upload); err != nil {
			_, _ = io.Copy(io.Discard, upload) // The program may still be reading the answer.
		}
	}()
	process.Relay(c.conn, far)
	c.finish(uploaded)
}

// pipedConn gives a connection the read deadlines that net/http needs, and that a guest's stream lacks.
type pipedConn struct {
	net.Conn
	from   io.Reader
	client *client
	ended  chan struct{}
}

func (c *client) pipe() *pipedConn {
	near, far := net.Pipe()
	piped := &pipedConn{Conn: near, from: near, client: c, ended: make(chan struct{})}
	go func() {
		defer close(piped.ended)
		_, _ = io.Copy(far, c.in)
		_ = far.Close()
		_, _ = io.Copy(io.Discard, c.in)
	}()
	return piped
}

func (p *pipedConn) Read(data []byte) (int, error)  { return p.from.Read(data) }
func (p *pipedConn) Write(data []byte) (int, error) { return p.client.conn.Write(data) }

func (p *pipedConn) Close() error {
	p.client.closeWrite()
	return p.Conn.Close()
}
