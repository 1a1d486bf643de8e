package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	heartbeatEvery = time.Second
	// busyFor spans several heartbeats, so that one late beat frees nothing.
	busyFor = 6 * time.Second
	// renewMargin lets our own pause, which archives, come before the provider's.
	renewMargin = 5 * time.Minute
)

// errInterrupted means that the session's epoch moved on under a piece of work.
var errInterrupted = errors.New("the session changed meanwhile")

// work is something that this process is doing in a session.
type work struct {
	key   SessionKey
	epoch atomic.Int64
	// activity is empty for the core's own transitions, which are not use.
	activity Activity
	cancel   context.CancelCauseFunc
}

// workInFlight lets a change stop the work that it has overtaken. Stopping is a
// courtesy: what keeps that work from being acknowledged is its epoch.
type workInFlight struct {
	mu        sync.Mutex
	bySession map[SessionKey][]*work
}

// start registers work, whose context ends when the session passes epoch.
func (f *workInFlight) start(ctx context.Context, key SessionKey, epoch int64, activity Activity) (context.Context, *work) {
	w := &work{key: key, activity: activity}
	w.epoch.Store(epoch)
	ctx, w.cancel = context.WithCancelCause(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bySession == nil {
		f.bySession = map[SessionKey][]*work{}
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

func (f *workInFlight) interrupt(key SessionKey, epoch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.bySession[key] {
		if w.epoch.Load() < epoch {
			w.cancel(errInterrupted)
		}
	}
}

// activity returns what a user is doing in the session, other than except.
func (f *workInFlight) activity(key SessionKey, except *work) Activity {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, w := range f.bySession[key] {
		if w.activity != "" && w != except {
			return w.activity
		}
	}
	return ""
}

func (f *workInFlight) sessions() []SessionKey {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.bySession))
}

func (s *Service) busy(key SessionKey) bool { return s.work.activity(key, nil) != "" }

// heartbeat counts running commands and uploads as activity, and stops work
// that a change on another replica has overtaken.
func (s *Service) heartbeat(ctx context.Context) error {
	s.checks.expire(s.now())
	keys := s.work.sessions()
	if len(keys) == 0 {
		return nil
	}
	var sessions []Session
	err := s.store.Update(ctx, func(tx Tx) error {
		for _, key := range keys {
			session, err := s.changeIn(tx, key, Cause{}, func(c *change) error {
				// Read here, after any finish that has committed, so that a command
				// that has ended is not marked busy again.
				if by := s.work.activity(key, nil); by != "" && c.session.IsBound() {
					c.touch(by)
					c.session.BusyUntil = c.now.Add(busyFor)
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
		s.work.interrupt(session.Key, session.Epoch)
		if s.busy(session.Key) {
			s.startJob("renew/"+session.Key.String(), func(ctx context.Context) error {
				s.renew(ctx, session, 0)
				return nil
			})
		}
	}
	return nil
}

// renew moves a provider's own deadline past ours.
func (s *Service) renew(ctx context.Context, session Session, atLeast time.Duration) {
	if b := s.configured(session.Provider); b != nil && session.SandboxState == StateRunning {
		s.keepRunning(ctx, b, session.Sandbox, max(s.policy.For(session.Key.Tenant).PauseAfter, atLeast)+renewMargin)
	}
}

// keepRunning only logs a failure: the sandbox would pause early, and the next
// use resumes it.
func (s *Service) keepRunning(ctx context.Context, b *backend, id SandboxID, d time.Duration) {
	if b.renewer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := b.renewer.Renew(ctx, id, d); err != nil && s.ctx.Err() == nil {
		s.log.Warn("could not renew a sandbox", "sandbox", SandboxRef{b.Name, id}.String(), "error", err)
	}
}
