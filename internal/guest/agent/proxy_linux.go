package agent

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// The guest cannot call the server. So the server keeps some calls waiting, and each is
// answered with one connection that a program has made to the proxy's port. All rules are the server's.

// carrierWait is how long a connection waits for a server, which may be restarting.
const carrierWait = 30 * time.Second

type proxy struct {
	mu       sync.Mutex
	listener net.Listener
	waiting  chan net.Conn
	// open has a token for each connection.
	open  chan struct{}
	trust trust
}

func newProxy() *proxy {
	return &proxy{waiting: make(chan net.Conn), open: make(chan struct{}, process.MaxOutbound)}
}

// port is zero until the proxy listens.
func (p *proxy) port() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener == nil {
		return 0
	}
	return p.listener.Addr().(*net.TCPAddr).Port
}

// listenForOutbound takes the port over from a guest of another build, whose commands then keep their way out.
func (h *host) listenForOutbound(r *http.Request) (err error) {
	p := h.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		return nil
	}
	for _, socket := range h.siblings() {
		if resp, err := callSibling(r.Context(), socket, http.MethodDelete, "/outbound", nil); err == nil {
			_ = resp.Body.Close()
		}
	}
	for _, port := range []int{process.ProxyPort, 0} {
		if p.listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			go p.accept(p.listener)
			return nil
		}
	}
	return refuse("the sandbox has no loopback for outbound access: %v", err)
}

func (p *proxy) stopListening(http.ResponseWriter, *http.Request) error {
	// It does not wait, since two guests may be asking each other.
	if p.mu.TryLock() {
		defer p.mu.Unlock()
		if p.listener != nil {
			_ = p.listener.Close()
		}
		p.listener = nil
	}
	return nil
}

func (p *proxy) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err, isTemporary := err.(interface{ Temporary() bool }); isTemporary && err.Temporary() {
			time.Sleep(50 * time.Millisecond) // The table of files is full.
			continue
		}
		if err != nil {
			return
		}
		select {
		case p.open <- struct{}{}:
			go p.offer(conn)
		default:
			turnAway(conn, fmt.Sprintf("the sandbox has %d outbound connections, which is the limit", process.MaxOutbound))
		}
	}
}

func (p *proxy) offer(conn net.Conn) {
	select {
	case p.waiting <- conn:
	case <-time.After(carrierWait):
		turnAway(conn, "no Sandboard server is there to carry the connection")
		<-p.open
	}
}

func turnAway(conn net.Conn, why string) {
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 %s\r\nConnection: close\r\n\r\n%[1]s\n", why)
	_ = conn.Close()
}

// carry joins the request's body and the answer to the next connection.
func (h *host) carry(w http.ResponseWriter, r *http.Request) error {
	if err := h.listenForOutbound(r); err != nil {
		return err
	}
	var conn net.Conn
	select {
	case conn = <-h.proxy.waiting:
	case <-r.Context().Done():
		return nil
	}
	defer func() { <-h.proxy.open }()
	defer conn.Close()
	w.Header().Set(ClientPortHeader, strconv.Itoa(conn.RemoteAddr().(*net.TCPAddr).Port))
	flushed{w}.flush()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		process.Relay(conn, r.Body)
		_ = conn.Close()
	}()
	_, _ = io.Copy(flushed{w}, conn) // Either side's end ends the connection.
	_ = conn.Close()
	_ = r.Body.Close()
	<-sent
	return nil
}

// describeClient answers with the command that has a connection to the proxy open from a port, if that is known.
func (h *host) describeClient(w http.ResponseWriter, r *http.Request) error {
	const localAddress, remoteAddress, inode = 1, 2, 9
	from, to := fmt.Sprintf(":%04X", number(r, "port")), fmt.Sprintf(":%04X", h.proxy.port())
	var socket string
	for line := range strings.Lines(tcpSockets()) {
		words := strings.Fields(line)
		if len(words) > inode && words[inode] != "0" && strings.HasSuffix(words[localAddress], from) && strings.HasSuffix(words[remoteAddress], to) {
			socket = "socket:[" + words[inode] + "]"
		}
	}
	var origin process.ID
	for _, p := range h.census() {
		if p.isWork && slices.ContainsFunc(openFiles(p.PID), func(file heldFile) bool { return file.target == socket }) {
			origin = p.origin
		}
	}
	return json.NewEncoder(w).Encode(origin)
}
