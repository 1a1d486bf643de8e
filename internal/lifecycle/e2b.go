package lifecycle

import (
	"context"
	"net"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// resumedFor is how long a sandbox runs that was resumed by a call or a visit.
const resumedFor = 5 * time.Minute

// E2B makes sessions behave as E2B's clients expect of a sandbox: each has a timeout,
// and is paused only when its client says so.
type E2B struct {
	*core
	sessions  *Sessions
	saves     *Saves
	processes *Processes
}

// extendTimeout ends a pause, and never brings the timeout nearer.
func extendTimeout(c E2BRecord, timeout time.Duration) {
	state := c.E2B()
	if state.Paused {
		c.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: "it is resumed, for " + shortDuration(timeout)})
	}
	state.Paused, state.Ends = false, later(state.Ends, c.Now().Add(timeout))
}

func (e *E2B) extend(ctx context.Context, key fleet.SessionKey, timeout time.Duration, actor fleet.Actor) (fleet.Session, error) {
	return e.sessions.EditE2B(ctx, key, actor, func(c E2BRecord) error {
		extendTimeout(c, timeout)
		return nil
	})
}

// Connect makes the sandbox run, for at least the timeout.
func (e *E2B) Connect(ctx context.Context, key fleet.SessionKey, timeout time.Duration, actor fleet.Actor) (fleet.Session, error) {
	if err := fleet.CheckE2BTimeout(timeout); err != nil {
		return fleet.Session{}, err
	}
	return e.startTimeout(ctx, key, timeout, actor, func() error { return e.resolve(ctx, key, actor) })
}

// startTimeout counts from when the sandbox is ready.
func (e *E2B) startTimeout(ctx context.Context, key fleet.SessionKey, timeout time.Duration, actor fleet.Actor, ready func() error) (session fleet.Session, err error) {
	err = e.WithLease(ctx, TimeoutLease(key), func(ctx context.Context, _ Lease) error {
		if err = ready(); err == nil {
			session, err = e.extend(ctx, key, timeout, actor)
		}
		return err
	})
	return session, err
}

// resolve fails once for a sandbox that came back empty, since the protocol has no other way to say so.
func (e *E2B) resolve(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	res, err := e.sessions.Resolve(ctx, key, actor)
	if err == nil && res.Outcome == fleet.Replaced {
		return errs.Errorf(errs.CodeSandboxReplaced, "the sandbox was reclaimed or lost, and a new, empty one has taken its place").
			WithRemedy("Upload its files again. Further calls work.")
	}
	return err
}

var errE2BPaused = errs.Errorf(errs.CodeSandboxPaused, "the sandbox is paused").WithRemedy("Connect to it to resume it.")

// admit refuses a sandbox that its client has paused, unless that may be resumed unasked.
func (e *E2B) admit(ctx context.Context, session fleet.Session, actor fleet.Actor) (err error) {
	if session.E2B.Paused && !session.E2B.AutoResume {
		return errE2BPaused
	} else if session.E2B.Paused {
		_, err = e.extend(ctx, session.Key, resumedFor, actor)
	}
	return err
}

// Use comes before any work in the sandbox. It undoes a pause or a reap for idleness.
func (e *E2B) Use(ctx context.Context, session fleet.Session, actor fleet.Actor) error {
	if err := e.admit(ctx, session, actor); err != nil {
		return err
	}
	return e.resolve(ctx, session.Key, actor)
}

// KeepInUse puts off the idle rules. It wakes and makes no sandbox, since its caller
// began before whatever pause or reclaim has come since.
func (e *E2B) KeepInUse(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	_, err := e.sessions.EditE2B(ctx, key, actor, func(c E2BRecord) error {
		state := c.E2B()
		if state.Paused {
			return errE2BPaused
		}
		if c.Session().Ready() {
			c.Touch(fleet.ActivityResolve)
		}
		return nil
	})
	return err
}

// Dial connects a visitor to a port. It ends a pause for idleness, but makes no sandbox.
func (e *E2B) Dial(ctx context.Context, session fleet.Session, port uint16) (net.Conn, error) {
	visit := fleet.Cause{Actor: bySystem().Actor, Reason: "a visit to one of its ports"}
	err := e.admit(ctx, session, visit.Actor)
	if err == nil && (session.State() == fleet.SessionPaused || session.Doing == fleet.Pausing) {
		_, err = e.sessions.Resume(ctx, session.Key, visit)
	}
	if err != nil {
		return nil, err
	}
	return e.processes.Dial(ctx, session.Key, port)
}

// SetTimeout may also bring the end nearer.
func (e *E2B) SetTimeout(ctx context.Context, key fleet.SessionKey, timeout time.Duration, actor fleet.Actor) error {
	_, err := e.sessions.EditE2B(ctx, key, actor, func(c E2BRecord) error {
		state := c.E2B()
		if state.Paused {
			return errE2BPaused
		}
		// Clients renew all the time, so history tells only of a nearer end.
		ends := c.Now().Add(timeout)
		if ends.Before(state.Ends) {
			c.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: shortDuration(timeout) + " from then"})
		}
		state.Ends = ends
		return fleet.CheckE2BTimeout(timeout)
	})
	return err
}

// Pause stops the timeout too. It reports false if the client had paused the sandbox already.
func (e *E2B) Pause(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) (paused bool, err error) {
	if _, err := e.sessions.Pause(ctx, key, fleet.Cause{Actor: actor}); err != nil && errs.CodeOf(err) != errs.CodeNoLiveSandbox {
		return false, err
	}
	_, err = e.sessions.EditE2B(ctx, key, actor, func(c E2BRecord) error {
		state := c.E2B()
		if paused = !state.Paused; paused {
			state.Paused, state.Ends = true, c.Now()
		}
		return nil
	})
	return paused, err
}
