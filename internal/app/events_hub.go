package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// RecentEvents is how many of the latest events stay in memory, at least.
	RecentEvents = 2048
	// hubPause lets a burst of events reach each socket in one write.
	hubPause = 25 * time.Millisecond
	// EventBatch bounds one read of the database, and one batch given to a follower.
	EventBatch = 256
)

// hub reads each event from the database once, for all of this replica's
// sockets. A follower has a position and no queue: one that falls behind what the
// hub keeps reads the database itself, so it misses nothing and delays nobody.
type hub struct {
	db  *db.DB
	log *slog.Logger

	mu sync.Mutex
	// recent holds every event after floor. Its elements never change.
	recent   []fleet.Event
	floor    int64
	restores int
	// grown is closed, and replaced, when recent grows.
	grown chan struct{}
}

func newHub(d *db.DB, log *slog.Logger) (*hub, error) {
	last, err := d.LastSeq(context.Background())
	if err != nil {
		return nil, fmt.Errorf("find the latest event: %w", err)
	}
	return &hub{db: d, log: log, floor: last, grown: make(chan struct{})}, nil
}

// latest returns the number of the last event that the hub has read.
func (h *hub) latest() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.recent) == 0 {
		return h.floor
	}
	return h.recent[len(h.recent)-1].Seq
}

func (h *hub) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed := h.db.Changed()
		page, err := h.read(ctx, fleet.AllTenants(), h.latest())
		if err != nil && ctx.Err() == nil {
			h.log.Warn("read new events", "error", err)
			sleep(ctx, time.Second)
			continue
		}
		published := h.publish(page.Items)
		switch {
		case published && page.Next == "":
			sleep(ctx, hubPause)
		case len(page.Items) == 0:
			h.checkRestored(ctx)
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// ErrRestored means that a follower has seen events that the database no longer has.
var ErrRestored = errors.New("the database has gone back in time")

// checkRestored starts over if the database has lost events, as one that is restored
// under a running server does.
func (h *hub) checkRestored(ctx context.Context) {
	last, err := h.db.LastSeq(ctx)
	if err != nil || last >= h.latest() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent = nil
	h.floor = last
	h.restores++
	close(h.grown)
	h.grown = make(chan struct{})
}

func (h *hub) timesRestored() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.restores
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (h *hub) read(ctx context.Context, scope fleet.Scope, after int64) (db.Page[fleet.Event], error) {
	return h.db.Events(ctx, scope, db.EventQuery{After: after, Paging: db.Paging{Limit: EventBatch}})
}

// publish wakes the followers, and reports whether there were any events.
func (h *hub) publish(events []fleet.Event) bool {
	if len(events) == 0 {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.recent = append(h.recent, events...)
	surplus := len(h.recent) - RecentEvents
	if slices.ContainsFunc(events, rewritesHistory) {
		// Earlier events have been rewritten, so followers must read them from the database.
		surplus = len(h.recent)
	}
	if surplus > 0 {
		h.floor = h.recent[surplus-1].Seq
		h.recent = h.recent[surplus:]
	}
	close(h.grown)
	h.grown = make(chan struct{})
	return true
}

func rewritesHistory(event fleet.Event) bool {
	return event.Type == fleet.EventSessionErased || event.Type == fleet.EventErasureFinished
}

// next waits for events after a position. It returns those in scope, which may be
// none, and the position to go on from.
func (h *hub) next(ctx context.Context, scope fleet.Scope, after int64) ([]fleet.Event, int64, error) {
	h.mu.Lock()
	recent := h.recent
	floor := h.floor
	grown := h.grown
	restores := h.restores
	h.mu.Unlock()
	if after < floor {
		page, err := h.read(ctx, scope, after)
		if len(page.Items) > 0 {
			after = page.Items[len(page.Items)-1].Seq
		}
		if page.Next == "" {
			after = max(after, floor)
		}
		return page.Items, after, err
	}
	first := sort.Search(len(recent), func(i int) bool { return recent[i].Seq > after })
	unseen := recent[first:]
	if len(unseen) == 0 {
		select {
		case <-grown:
		case <-ctx.Done():
		}
		if h.timesRestored() != restores {
			return nil, after, ErrRestored
		}
		return nil, after, nil
	}
	unseen = unseen[:min(len(unseen), EventBatch)]
	after = unseen[len(unseen)-1].Seq
	hidden := func(event fleet.Event) bool { return !scope.HasEvent(event) }
	if slices.ContainsFunc(unseen, hidden) {
		unseen = slices.DeleteFunc(slices.Clone(unseen), hidden)
	}
	return unseen, after, nil
}
