package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

const (
	heartbeatEvery = time.Second
	// busyFor spans several heartbeats, so that one late beat frees nothing.
	busyFor = 6 * time.Second
)

// errInterrupted means that the session's epoch moved on under a piece of work.
var errInterrupted = errors.New("the session changed meanwhile")

// work is something that this process is doing in a session.
type work struct {
	key   fleet.SessionKey
	epoch atomic.Int64
	// activity is empty for the engine's own transitions, which are not use.
	activity fleet.Activity
	cancel   context.CancelCauseFunc
	// use names the work's record, which recorded says may exist. Once over, it is not renewed.
	use            fleet.UseID
	recorded, over atomic.Bool
}

// workInFlight lets a change cancel work that began under an older epoch. That
// only saves time: the epoch check at commit is what keeps such work from counting.
type workInFlight struct {
	mu        sync.Mutex
	bySession map[fleet.SessionKey][]*work
}

// start registers work, whose context ends when the session passes epoch.
func (f *workInFlight) start(ctx context.Context, key fleet.SessionKey, epoch int64, activity fleet.Activity) (context.Context, *work) {
	w := &work{key: key, activity: activity, use: ident.New[fleet.UseID]("")}
	w.epoch.Store(epoch)
	ctx, w.cancel = context.WithCancelCause(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bySession == nil {
		f.bySession = map[fleet.SessionKey][]*work{}
	}
	f.bySession[key] = append(f.bySession[key], w)
	return ctx, w
}

func (f *workInFlight) finish(w *work) {
	w.cancel(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bySession[w.key] = slices.DeleteFunc(f.bySession[w.key], func(other *work) bool { return other == w })
	if len(f.bySession[w.key]) == 0 {
		delete(f.bySession, w.key)
	}
}

func (f *workInFlight) interrupt(key fleet.SessionKey, epoch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.bySession[key] {
		if w.epoch.Load() < epoch {
			w.cancel(errInterrupted)
		}
	}
}

// uses returns what users are doing in the session.
func (f *workInFlight) uses(key fleet.SessionKey) []*work {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.bySession[key]), func(w *work) bool { return w.activity == "" })
}

func (f *workInFlight) sessions() []fleet.SessionKey {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.bySession))
}

func (e *core) busy(key fleet.SessionKey) bool { return len(e.work.uses(key)) > 0 }

// heartbeat counts running commands and uploads as activity, and stops work
// that a change on another replica has overtaken.
func (us *uses) heartbeat(ctx context.Context) error {
	us.recentChecks.expire(us.now())
	keys := us.work.sessions()
	if len(keys) == 0 {
		return nil
	}
	var sessions []fleet.Session
	err := us.store.Update(ctx, func(tx fleet.Tx) error {
		for _, key := range keys {
			session, err := us.changeIn(tx, key, fleet.Cause{}, func(c *change) error {
				for _, w := range us.work.uses(key) {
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
		us.work.interrupt(session.Key, session.Epoch)
		if us.busy(session.Key) {
			us.startJob("renew/"+session.Key.String(), func(ctx context.Context) error {
				us.renew(ctx, session, 0)
				return nil
			})
		}
	}
	return nil
}

// recordUse writes or renews the record of work that is still going. Work that
// ends before a heartbeat needs none: the epoch refuses it if a pause overtakes it.
func (c *change) recordUse(w *work) {
	if w.recorded.Store(true); w.over.Load() || !c.session.IsBound() {
		return
	}
	if w.activity == fleet.ActivityExec {
		c.Touch(w.activity)
	} else {
		c.Touch(fleet.ActivityAttempt)
	}
	c.session.Uses = c.session.Uses.With(fleet.Use{ID: w.use, By: w.activity, Until: c.now.Add(busyFor)}, c.now)
}

// endUse withdraws the work's record, and no other.
func (c *change) endUse(w *work) {
	w.over.Store(true)
	c.session.Uses = c.session.Uses.Without(w.use, c.now)
}
