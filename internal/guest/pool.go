// Package guest is the server's side of the small program that runs inside each
// sandbox. Package agent is the program itself. A provider supplies only a way to
// connect to it. Nothing that a guest says is trusted: the sandbox can replace it.
package guest

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Provider is what a [Pool] needs of a provider.
type Provider struct {
	// Connect reaches the guest of a running sandbox. Without start, it returns
	// [sandbox.ErrNoGuest] where none runs.
	Connect func(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error)
	// Running returns nil, or an error such as [sandbox.ErrPaused], without waking anything.
	Running func(ctx context.Context, id sandbox.ID) error
	// CheckEachCall asks Running before each call, where a paused sandbox keeps its connection.
	CheckEachCall bool
	// Ready, if set, reports whether Connect could start a guest without a long wait.
	Ready func() bool
}

// idleFor is how long an unused connection stays.
const idleFor = time.Minute

// Pool keeps one connection to each guest that is in use. It is a [sandbox.Hosts].
type Pool struct {
	provider Provider

	mu   sync.Mutex
	byID map[sandbox.ID]*link
}

// link is a connection, or the making of one.
type link struct {
	done chan struct{}
	conn *http.ClientConn
	err  error
	idle *time.Timer
	// checked is when the provider last said that the sandbox runs.
	checked atomic.Int64
}

// NewPool does no I/O.
func NewPool(provider Provider) *Pool { return &Pool{provider: provider, byID: map[sandbox.ID]*link{}} }

// Host implements [sandbox.Hosts].
func (p *Pool) Host(id sandbox.ID) sandbox.Host { return Client{p, id} }

// Client is Host with the calls that only providers make.
func (p *Pool) Client(id sandbox.ID) Client { return Client{p, id} }

// Ready implements [sandbox.Hosts].
func (p *Pool) Ready() bool { return p.provider.Ready == nil || p.provider.Ready() }

// Connected reports whether a call to a sandbox's guest would need no new connection.
func (p *Pool) Connected(id sandbox.ID) bool {
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.byID[id]
	return l != nil && l.conn != nil && l.conn.Err() == nil
}

// justChecked spares the steps of one short command a question each.
func (p *Pool) justChecked(id sandbox.ID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.byID[id]
	return l != nil && time.Since(time.Unix(0, l.checked.Load())) < 50*time.Millisecond
}

// Drop closes the connection to a sandbox that is paused or deleted.
func (p *Pool) Drop(id sandbox.ID) {
	if p != nil {
		p.drop(id, nil)
	}
}

// drop closes a sandbox's link, unless only is set and has been replaced.
func (p *Pool) drop(id sandbox.ID, only *link) {
	p.mu.Lock()
	l := p.byID[id]
	if l == nil || l.conn == nil || only != nil && l != only {
		p.mu.Unlock()
		return
	}
	delete(p.byID, id)
	p.mu.Unlock()
	l.idle.Stop()
	_ = l.conn.Close()
}

// Close closes every connection. The guests and their processes go on.
func (p *Pool) Close() {
	if p == nil {
		return
	}
	p.mu.Lock()
	var ids []sandbox.ID
	for id := range p.byID {
		ids = append(ids, id)
	}
	p.mu.Unlock()
	for _, id := range ids {
		p.Drop(id)
	}
}

// link lets callers share a connection. One whose making failed for another
// caller is tried anew, since that caller may have left or not have asked to start.
func (p *Pool) link(ctx context.Context, id sandbox.ID, start bool) (*link, error) {
	for {
		p.mu.Lock()
		l := p.byID[id]
		if l == nil {
			l = &link{done: make(chan struct{})}
			p.byID[id] = l
			p.mu.Unlock()
			return l, p.connect(ctx, id, start, l)
		}
		p.mu.Unlock()
		select {
		case <-l.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if l.err == nil && l.conn.Err() == nil {
			l.idle.Reset(idleFor)
			return l, nil
		}
		p.drop(id, l)
	}
}

func (p *Pool) connect(ctx context.Context, id sandbox.ID, start bool, l *link) error {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	raw, err := p.provider.Connect(ctx, id, start)
	var conn *http.ClientConn
	if err == nil {
		transport := &http.Transport{
			Protocols: &protocols, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return raw, nil },
			// A reader that stalls holds this much, and delays no other.
			HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, MaxReadFrameSize: 64 << 10, SendPingTimeout: 20 * time.Second, PingTimeout: 20 * time.Second},
		}
		conn, err = transport.NewClientConn(context.WithoutCancel(ctx), "http", "guest:80")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(l.done)
	if l.err = err; err != nil {
		delete(p.byID, id)
		return err
	}
	l.conn, l.idle = conn, time.AfterFunc(idleFor, func() {
		if conn.Err() == nil && conn.InFlight() > 0 {
			p.mu.Lock()
			defer p.mu.Unlock()
			l.idle.Reset(idleFor)
		} else {
			p.drop(id, l)
		}
	})
	return nil
}

// Hosts returns the pool as a feature, which a nil pool is not.
func (p *Pool) Hosts() sandbox.Hosts {
	if p == nil {
		return nil
	}
	return p
}
