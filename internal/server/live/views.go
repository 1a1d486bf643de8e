package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

const (
	// renderGap is the least time between two renders of one view.
	renderGap = 150 * time.Millisecond
	// renderAnyway brings what changes with no event, such as a provider's latency.
	renderAnyway = 30 * time.Second
)

// views keeps one view for all the sockets whose pages look alike, so that open
// pages cost by how many differ and not by how many there are.
type views struct {
	server *server.Server
	// A session's own pages never wait behind the lists, which every event changes.
	lists, sessions renderPool

	mu   sync.Mutex
	open map[viewKey]*view
}

// viewKey spells out all of an [Input] that a page can depend on.
type viewKey struct{ address, grant string }

// view is a page that is being watched.
type view struct {
	key    viewKey
	stop   context.CancelFunc
	latest atomic.Pointer[snapshot]
	// watchers is guarded by the mutex of views.
	watchers int
}

// snapshot is a page's live regions at one moment, or why there are no more.
type snapshot struct {
	// seq is the latest event from before the data was read.
	seq int64
	// lasts is how long it is good for if no event comes.
	lasts   time.Duration
	gzipped []byte
	err     error
	// replaced is closed once there is a newer snapshot.
	replaced chan struct{}
}

func newViews(s *server.Server) *views {
	return &views{server: s, lists: newRenderPool(), sessions: newRenderPool(), open: map[viewKey]*view{}}
}

// join returns the view of the caller's page, which the caller must leave.
func (vs *views) join(page Page, in Input) *view {
	key := viewKey{in.Path + "?" + in.Query.Encode(), fmt.Sprintf("%#v %v", in.Caller.Grant, in.Caller.SeesErrors())}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := vs.open[key]
	if v == nil || v.latest.Load().err != nil {
		ctx, stop := context.WithCancel(context.Background())
		v = &view{key: key, stop: stop}
		v.latest.Store(&snapshot{replaced: make(chan struct{})})
		vs.open[key] = v
		go vs.run(ctx, v, page, in)
	}
	v.watchers++
	return v
}

func (vs *views) leave(v *view) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if v.watchers--; v.watchers > 0 {
		return
	}
	v.stop()
	if vs.open[v.key] == v { // One that failed may have been replaced.
		delete(vs.open, v.key)
	}
}

// run ends at the first failure. That closes the sockets, and their pages reconnect.
func (vs *views) run(ctx context.Context, v *view, page Page, in Input) {
	open, done, err := vs.server.Track()
	if err == nil {
		defer done()
		defer context.AfterFunc(open, v.stop)()
		if err = server.Recover(func() error { return vs.keepFresh(ctx, v, page, in) }); open.Err() != nil {
			err = server.ErrClosing
		}
	}
	v.publish(&snapshot{err: err})
}

func (vs *views) keepFresh(ctx context.Context, v *view, page Page, in Input) error {
	pool := vs.sessions
	if in.Session.Key().IsZero() {
		pool = vs.lists
	}
	for {
		began := time.Now()
		snap, err := pool.render(ctx, page, in)
		if err != nil {
			return err
		}
		v.publish(snap)
		sleep(ctx, renderGap-time.Since(began))
		if err := awaitChange(ctx, in, snap.seq, snap.lasts); err != nil {
			return err
		}
	}
}

var errChanged = errors.New("changed")

// awaitChange returns at the next event of the page's session, or with none at
// any event in scope, and at the latest after a limit.
func awaitChange(ctx context.Context, in Input, after int64, limit time.Duration) error {
	waiting, stop := context.WithTimeout(ctx, limit)
	defer stop()
	concerns := func(event fleet.Event) bool {
		return in.Session.Key().IsZero() || event.Session == in.Session.Key() ||
			event.Type == fleet.EventProviderDown || event.Type == fleet.EventProviderUp
	}
	err := in.Caller.Events().Follow(waiting, after, func(batch []fleet.Event) error {
		if slices.ContainsFunc(batch, concerns) {
			return errChanged
		}
		return nil
	})
	if errors.Is(err, errChanged) || waiting.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (v *view) publish(snap *snapshot) {
	snap.replaced = make(chan struct{})
	close(v.latest.Swap(snap).replaced)
}

// after waits for a snapshot newer than seen, or with nil for any.
func (v *view) after(ctx context.Context, seen *snapshot) (*snapshot, error) {
	snap := v.latest.Load()
	if blank := snap.gzipped == nil && snap.err == nil; blank || snap == seen {
		select {
		case <-snap.replaced:
			snap = v.latest.Load()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return snap, snap.err
}
