package lifecycle

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

const (
	// HeartbeatEvery is how often [Uses.Heartbeat] must be called.
	HeartbeatEvery = time.Second
	// busyFor spans several heartbeats, so that one late beat frees nothing.
	busyFor = 6 * time.Second
)

// flight is something that this process is doing in a session.
type flight struct {
	key   fleet.SessionKey
	epoch atomic.Int64
	// activity is empty for the engine's own transitions, which are not use.
	activity fleet.Activity
	cancel   context.CancelCauseFunc
	// use names the work's record in the session.
	use fleet.UseID
	// recorded says that the record may exist.
	recorded atomic.Bool
	// over says that the work has ended, so its record is not renewed.
	over atomic.Bool
}

// inFlight lets a change cancel work that began under an older epoch. That
// only saves time: the epoch check at commit is what keeps such work from counting.
type inFlight struct {
	mu        sync.Mutex
	bySession map[fleet.SessionKey][]*flight
}

// start registers work, whose context ends when the session passes epoch.
func (f *inFlight) start(
	ctx context.Context,
	key fleet.SessionKey,
	epoch int64,
	activity fleet.Activity,
) (context.Context, *flight) {
	w := &flight{key: key, activity: activity, use: ident.New[fleet.UseID]("")}
	w.epoch.Store(epoch)
	ctx, w.cancel = context.WithCancelCause(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bySession == nil {
		f.bySession = map[fleet.SessionKey][]*flight{}
	}
	f.bySession[key] = append(f.bySession[key], w)
	return ctx, w
}

func (f *inFlight) finish(w *flight) {
	w.cancel(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bySession[w.key] = slices.DeleteFunc(f.bySession[w.key], func(other *flight) bool { return other == w })
	if len(f.bySession[w.key]) == 0 {
		delete(f.bySession, w.key)
	}
}

func (f *inFlight) interrupt(key fleet.SessionKey, epoch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.bySession[key] {
		if w.epoch.Load() < epoch {
			w.cancel(fleet.ErrInterrupted)
		}
	}
}

// uses returns what users are doing in the session.
func (f *inFlight) uses(key fleet.SessionKey) []*flight {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.bySession[key]), func(w *flight) bool { return w.activity == "" })
}

func (f *inFlight) sessions() []fleet.SessionKey {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.bySession))
}

func (f *inFlight) busy(key fleet.SessionKey) bool { return len(f.uses(key)) > 0 }

// Heartbeat counts running commands and uploads as activity, and stops work
// that a change on another replica has overtaken.
func (us *Uses) Heartbeat(ctx context.Context) error {
	us.recentChecks.expire(us.now())
	keys := us.inFlight.sessions()
	if len(keys) == 0 {
		return nil
	}
	var sessions []fleet.Session
	err := us.db.store.Update(ctx, func(tx fleet.Tx) error {
		for _, key := range keys {
			session, err := us.db.changeIn(tx, key, fleet.Cause{}, func(c *change) error {
				for _, w := range us.inFlight.uses(key) {
					c.recordUse(w)
				}
				return nil
			})
			if err != nil {
				return err
			}
			sessions = append(sessions, session)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, session := range sessions {
		us.inFlight.interrupt(session.Key, session.Epoch)
		if us.inFlight.busy(session.Key) {
			us.jobs.Start("renew/"+session.Key.String(), func(ctx context.Context) error {
				us.renewals.renew(ctx, session, 0)
				return nil
			})
		}
	}
	return nil
}

// recordUse writes or renews the record of work that is still going. Work that
// ends before a heartbeat needs none: the epoch refuses it if a pause overtakes it.
func (c *change) recordUse(w *flight) {
	w.recorded.Store(true)
	if w.over.Load() || !c.session.IsBound() {
		return
	}
	saving := c.session.Saving
	switch w.activity {
	case "":
		c.noteWork()
	case fleet.ActivityExec:
		c.Touch(w.activity)
	default:
		c.Touch(fleet.ActivityAttempt)
	}
	// A journal tells of each change, so a command that merely runs leaves the files saved.
	if c.session.Journaling().Followed {
		c.session.Saving = saving
	}
	c.session.Uses = c.session.Uses.With(fleet.Use{ID: w.use, By: w.activity, Until: c.now.Add(busyFor)}, c.now)
}

// endUse withdraws the work's record, and no other.
func (c *change) endUse(w *flight) {
	w.over.Store(true)
	c.session.Uses = c.session.Uses.Without(w.use, c.now)
}
