// Package guest is the server's side of the small program that runs inside each
// sandbox. Package agent is the program itself. A provider supplies only a way to
// connect to it. Nothing that a guest says is trusted: the sandbox can replace it.
package guest

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Provider is what a [Pool] needs of a provider.
type Provider struct {
	// Connect opens one more stream to the guest of a running sandbox. Without start,
	// it returns [sandbox.ErrNoGuest] where none runs.
	Connect func(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error)
	// Running returns nil, or an error such as [sandbox.ErrPaused], without waking anything.
	Running func(ctx context.Context, id sandbox.ID) error
	// Refusal, if set, says why a sandbox may take no new work. It does no I/O.
	Refusal func(id sandbox.ID) error
	// WhenPaused says how a call finds out that its sandbox is paused.
	WhenPaused PauseEffect
	// Binaries, if set, is where Connect gets the guest from.
	Binaries *Binaries
}

// PauseEffect is what a pause does to a connection.
type PauseEffect int

// The effects of a pause.
const (
	// Disconnects needs no check, because a call then fails by itself.
	Disconnects PauseEffect = iota
	// Freezes leaves calls unanswered. The provider is asked before a change, which
	// would otherwise land at the resume, and whenever an answer is late.
	Freezes
	// KeepsAnswering needs the provider to be asked before each call.
	KeepsAnswering
)

// lane names one of the connections to a guest.
type lane int

const (
	// control carries commands, and calls that move little.
	control lane = iota
	// bulk carries transfers and port tunnels. It is a stream of its own, so that one
	// that stalls or fills it holds up no command. It is opened on first use.
	bulk
	// outbound carries what programs in the sandbox connect to.
	outbound
)

type linkKey struct {
	id   sandbox.ID
	lane lane
}

// Pool keeps the connections to each guest that is in use. It is a [sandbox.Hosts].
type Pool struct {
	provider Provider

	mu    sync.Mutex
	links map[linkKey]*link
}

// NewPool does no I/O.
func NewPool(provider Provider) *Pool { return &Pool{provider: provider, links: map[linkKey]*link{}} }

// Host implements [sandbox.Hosts].
func (p *Pool) Host(id sandbox.ID) sandbox.Host { return Client{p, id} }

// Client is Host with the calls that only providers make.
func (p *Pool) Client(id sandbox.ID) Client { return Client{p, id} }

// Ready implements [sandbox.Hosts].
func (p *Pool) Ready() bool { return p.provider.Binaries == nil || p.provider.Binaries.Prepare() != "" }

// Connected implements [sandbox.Hosts].
func (p *Pool) Connected(id sandbox.ID) bool {
	l := p.open(linkKey{id, control})
	return l != nil && !l.paused.Load()
}

// Streams returns how many connections to a sandbox are open.
func (p *Pool) Streams(id sandbox.ID) int { return len(p.openLinks(id)) }

// Answers reports whether a sandbox that is not known to be paused shows that it
// runs, over a connection that is open already.
func (p *Pool) Answers(ctx context.Context, id sandbox.ID) bool {
	l := p.open(linkKey{id, control})
	if l == nil || l.paused.Load() {
		return false
	}
	answers := l.ping(ctx, 2*lateAfter) == nil
	if !answers && ctx.Err() == nil {
		l.paused.Store(true)
	}
	return answers
}

// Suspend ends the calls to a sandbox that has been paused, and keeps its connection.
func (p *Pool) Suspend(id sandbox.ID) {
	for _, l := range p.openLinks(id) {
		p.suspend(l)
	}
}

func (p *Pool) suspend(l *link) {
	// A transfer may have filled the stream, and then nothing can be sent to end it.
	if l.lane != control && l.conn.InFlight() > 0 {
		defer p.drop(l)
	}
	l.suspend()
}

// Resumed notes that a sandbox runs again.
func (p *Pool) Resumed(id sandbox.ID) {
	for _, l := range p.openLinks(id) {
		l.paused.Store(false)
	}
}

// SawRunning notes that the provider has just said so, which spares a change that
// follows at once the same question.
func (p *Pool) SawRunning(id sandbox.ID) {
	for _, l := range p.openLinks(id) {
		l.seen.Store(new(time.Now()))
	}
}

// Drop closes the connections to a sandbox that has lost its processes.
func (p *Pool) Drop(id sandbox.ID) {
	for _, l := range p.openLinks(id) {
		p.drop(l)
	}
}

// Close closes every connection. The guests and their processes go on.
func (p *Pool) Close() {
	p.mu.Lock()
	var ids []sandbox.ID
	for key := range p.links {
		ids = append(ids, key.id)
	}
	p.mu.Unlock()
	for _, id := range ids {
		p.Drop(id)
	}
}

// open returns a link that is connected, or nil.
func (p *Pool) open(key linkKey) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.links[key]; l != nil && l.conn != nil && l.conn.Err() == nil {
		return l
	}
	return nil
}

func (p *Pool) openLinks(id sandbox.ID) (links []*link) {
	for _, lane := range []lane{control, bulk, outbound} {
		if l := p.open(linkKey{id, lane}); l != nil {
			links = append(links, l)
		}
	}
	return links
}

func (p *Pool) drop(l *link) {
	p.mu.Lock()
	if p.links[l.linkKey] == l {
		delete(p.links, l.linkKey)
	}
	p.mu.Unlock()
	l.close()
}

// link lets callers share a connection. One whose making failed for another
// caller is tried anew, since that caller may have left or not have asked to start.
func (p *Pool) link(ctx context.Context, key linkKey, start bool) (*link, error) {
	for {
		p.mu.Lock()
		l := p.links[key]
		if l == nil {
			l = newLink(key)
			p.links[key] = l
			p.mu.Unlock()
			return l, p.connect(ctx, l, start)
		}
		p.mu.Unlock()
		select {
		case <-l.made:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if l.conn != nil && l.conn.Err() == nil {
			l.used.Store(true)
			return l, nil
		}
		p.drop(l)
	}
}

func (p *Pool) connect(ctx context.Context, l *link, start bool) error {
	defer close(l.made)
	raw, err := p.provider.Connect(ctx, l.id, start)
	if err != nil {
		p.drop(l)
		return err
	}
	conn, err := speakHTTP2(ctx, raw)
	if err != nil {
		_ = raw.Close()
		p.drop(l)
		return err
	}
	p.mu.Lock()
	l.raw, l.conn = raw, conn
	p.mu.Unlock()
	go p.keep(l)
	return nil
}

// isAbsence reports an error that says why a sandbox cannot answer.
func isAbsence(err error) bool {
	return errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused)
}
