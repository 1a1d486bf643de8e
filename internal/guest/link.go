package guest

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// beatEvery is how often a connection is tried, and how long the guest has to answer.
	beatEvery = 20 * time.Second
	// idleFor is how long an unused connection stays, and pausedFor one to a paused sandbox.
	idleFor   = time.Minute
	pausedFor = 30 * time.Minute
	// freshFor is less than a pause takes.
	freshFor = 10 * time.Millisecond
)

// link is a connection, or the making of one.
type link struct {
	linkKey
	// made is closed when the making is over. If that failed, conn stays nil.
	made   chan struct{}
	raw    net.Conn
	conn   *http.ClientConn
	closed chan struct{}
	close  func()

	// used is set by each call, and cleared by each beat.
	used atomic.Bool
	// paused means that the sandbox was paused when last seen.
	paused atomic.Bool
	// seen is when the provider last said that it runs.
	seen atomic.Pointer[time.Time]

	mu sync.Mutex
	// awake ends at the next pause.
	awake context.Context
	sleep context.CancelFunc
}

func newLink(key linkKey) *link {
	l := &link{linkKey: key, made: make(chan struct{}), closed: make(chan struct{})}
	l.awake, l.sleep = context.WithCancel(context.Background())
	l.close = sync.OnceFunc(func() {
		close(l.closed)
		if l.conn != nil {
			_ = l.raw.Close() // This comes first, because it frees a write that is stuck.
			_ = l.conn.Close()
		}
	})
	return l
}

func speakHTTP2(ctx context.Context, raw net.Conn) (*http.ClientConn, error) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{
		Protocols:              &protocols,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 16 << 10,
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return raw, nil },
		// A reader that stalls holds this much, and delays no other.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10, MaxReadFrameSize: 64 << 10},
	}
	return transport.NewClientConn(context.WithoutCancel(ctx), "http", "guest:80")
}

func (l *link) justSeenRunning() bool {
	seen := l.seen.Load()
	return seen != nil && time.Since(*seen) < freshFor
}

// atPause calls end at the next pause, unless stop is called first.
func (l *link) atPause(end func()) (stop func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return context.AfterFunc(l.awake, end)
}

func (l *link) suspend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused.Store(true)
	l.sleep()
	l.awake, l.sleep = context.WithCancel(context.Background())
}

// ping takes any answer for a sign of life.
func (l *link) ping(ctx context.Context, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://guest/", nil)
	if err != nil {
		return err
	}
	resp, err := l.conn.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// keep drops a link when it is idle or its guest is silent. HTTP/2's own pings would
// take a pause for silence.
func (p *Pool) keep(l *link) {
	defer p.drop(l)
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for idle := time.Duration(0); l.conn.Err() == nil; {
		select {
		case <-l.closed:
			return
		case <-beat.C:
		}
		if l.paused.Load() && l.conn.InFlight() == 0 {
			idle += beatEvery
			if idle > pausedFor {
				return
			}
			continue
		}
		if l.used.Swap(false) || l.conn.InFlight() > 0 {
			idle = 0
		} else {
			idle += beatEvery
		}
		if idle >= idleFor || !p.isAlive(l) {
			return
		}
	}
}

func (p *Pool) isAlive(l *link) bool {
	if l.ping(context.Background(), beatEvery) == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), beatEvery)
	defer cancel()
	if p.provider.WhenPaused != Freezes || !errors.Is(p.provider.Running(ctx, l.id), sandbox.ErrPaused) {
		return false
	}
	p.suspend(l)
	return true
}
