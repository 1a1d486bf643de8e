package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/outbound"
)

// keptFor is how long a connection stays between requests.
const keptFor = 5 * time.Minute

var silentLog = log.New(io.Discard, "", 0)

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// forwarder passes on the requests of one client.
type forwarder struct {
	*client
	// pinned is the host of a tunnel that is decrypted, and spare the connection that was made for it.
	// Without a tunnel, each request names its own host, and gets no credential.
	pinned *outbound.Target
	spare  chan *upstream

	transport *http.Transport
}

func (c *client) serveDecrypted(ctx context.Context, near *pipedConn, far *upstream) {
	certificate, err := c.proxy.authority.issue(far.target.Host)
	if err != nil {
		return
	}
	f := &forwarder{client: c, pinned: &far.target, spare: make(chan *upstream, 1)}
	f.spare <- far
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
	f.serve(ctx, tls.Server(near, config))
	c.finish(near.ended)
}

func (c *client) servePlain(ctx context.Context) {
	near := c.pipe()
	(&forwarder{client: c}).serve(ctx, near)
	c.finish(near.ended)
}

// serve returns when the connection has been closed.
func (f *forwarder) serve(ctx context.Context, conn net.Conn) {
	f.transport = &http.Transport{
		DialContext:            func(_ context.Context, _, address string) (net.Conn, error) { return f.dialAddress(ctx, address) },
		TLSClientConfig:        &tls.Config{RootCAs: f.proxy.Network.Roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    dialTimeout,
		DisableCompression:     true,
		MaxIdleConns:           1,
		MaxResponseHeaderBytes: 4 * maxHead,
		ReadBufferSize:         64 << 10,
	}
	defer f.transport.CloseIdleConnections()
	listener := &oneConn{conn: conn, closed: make(chan struct{})}
	var handling sync.WaitGroup
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handling.Add(1)
			defer handling.Done()
			f.forward(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headWait,
		IdleTimeout:       keptFor,
		MaxHeaderBytes:    maxHead,
		ErrorLog:          silentLog,
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				close(listener.closed)
			}
		},
	}
	_ = server.Serve(listener) // It ends with its one connection.
	handling.Wait()
}

func (f *forwarder) dialAddress(ctx context.Context, address string) (net.Conn, error) {
	select {
	case far := <-f.spare:
		return far, nil
	default:
	}
	host, port, _ := net.SplitHostPort(address)
	target, err := outbound.ParseTarget(host, port)
	if err != nil {
		return nil, err
	}
	far, _, err := f.dial(ctx, target)
	if err != nil {
		return nil, err
	}
	return far, nil
}

func (f *forwarder) forward(w http.ResponseWriter, r *http.Request) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		status, why := explain(err)
		http.Error(w, why, status)
	}
	target, err := f.targetOf(r)
	if err != nil {
		fail(w, r, err)
		return
	}
	// A kept connection is not dialled again, so each request is checked.
	policy, err := f.checkName(r.Context(), target)
	if err != nil {
		fail(w, r, err)
		return
	}
	var credentials []outbound.Credential
	if f.pinned != nil {
		credentials = policy.CredentialsFor(target)
	}
	// An answer may begin while the request's body is still being sent.
	_ = http.NewResponseController(w).EnableFullDuplex()
	reverse := httputil.ReverseProxy{
		Transport:      f.transport,
		Rewrite:        func(r *httputil.ProxyRequest) { f.rewrite(r, target, credentials) },
		ModifyResponse: func(answer *http.Response) error { return conceal(answer, credentials) },
		ErrorHandler:   fail,
		ErrorLog:       silentLog,
	}
	reverse.ServeHTTP(w, r)
}

func (f *forwarder) targetOf(r *http.Request) (outbound.Target, error) {
	if f.pinned == nil {
		if r.URL.Scheme != "http" {
			return outbound.Target{}, errs.Invalid("this is a proxy: ask it for an http:// address, or to CONNECT")
		}
		return outbound.ParseTarget(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80"))
	}
	// Another site at the same address would get the credential.
	named := *r.URL
	named.Host = r.Host
	if asked, _ := outbound.ParseTarget(named.Hostname(), "443"); asked.Host != f.pinned.Host {
		return asked, errs.Invalid("this connection is for %s, and for no other host", f.pinned.Host)
	}
	return *f.pinned, nil
}

func (f *forwarder) rewrite(r *httputil.ProxyRequest, target outbound.Target, credentials []outbound.Credential) {
	r.Out.URL.Host = target.String()
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops the parts that Go would not parse.
	if f.pinned != nil {
		r.Out.URL.Scheme = "https"
	}
	for _, credential := range credentials {
		r.Out.Header.Set(credential.Header, credential.Value)
		r.Out.Header.Set("Accept-Encoding", "identity") // An echo could not be found in what is compressed.
	}
}

// oneConn is a listener with a single connection.
type oneConn struct {
	conn   net.Conn
	taken  bool
	closed chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	if !l.taken {
		l.taken = true
		return l.conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
