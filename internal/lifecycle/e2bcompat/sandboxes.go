package e2bcompat

import (
	"context"
	"net"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
)

// resumedFor is how long a sandbox runs that was resumed by a call or a visit.
const resumedFor = 5 * time.Minute

// Sandboxes makes sessions behave as E2B's clients expect of a sandbox: each has a timeout,
// and is paused only when its client says so.
type Sandboxes struct {
	db       *lifecycle.DB
	settings *settings.Current
	imports  *lifecycle.Imports

	sessions    *lifecycle.Sessions
	checkpoints *lifecycle.Checkpoints
	commands    *work.Commands
}

// New returns the sessions of a core, as E2B sandboxes.
func New(core *lifecycle.Core, commands *work.Commands) *Sandboxes {
	return &Sandboxes{
		db:          core.DB,
		settings:    core.Settings,
		imports:     core.Imports,
		sessions:    core.Sessions,
		checkpoints: core.Checkpoints,
		commands:    commands,
	}
}

// extendTimeout ends a pause, and never brings the timeout nearer.
func extendTimeout(c lifecycle.E2BRecord, timeout time.Duration) {
	state := c.E2B()
	if state.Paused {
		c.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: "it is resumed, for " + phrase.Duration(timeout)})
	}
	state.Paused = false
	state.Ends = fleet.Later(state.Ends, c.Now().Add(timeout))
}

func (e *Sandboxes) extend(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
) (fleet.Session, error) {
	return e.sessions.EditE2B(ctx, key, actor, func(c lifecycle.E2BRecord) error {
		extendTimeout(c, timeout)
		return nil
	})
}

// Connect makes the sandbox run, for at least the timeout.
func (e *Sandboxes) Connect(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
) (fleet.Session, error) {
	if err := fleet.CheckE2BTimeout(timeout); err != nil {
		return fleet.Session{}, err
	}
	return e.startTimeout(ctx, key, timeout, actor, func() error { return e.resolve(ctx, key, actor) })
}

// startTimeout counts from when the sandbox is ready.
func (e *Sandboxes) startTimeout(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
	ready func() error,
) (session fleet.Session, err error) {
	err = e.db.WithLease(ctx, lifecycle.TimeoutLease(key), func(ctx context.Context, _ lifecycle.Lease) error {
		err = ready()
		if err == nil {
			session, err = e.extend(ctx, key, timeout, actor)
		}
		return err
	})
	return session, err
}

// resolve fails once for a sandbox that came back empty, since the protocol has no other way to say so.
func (e *Sandboxes) resolve(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	res, err := e.sessions.Resolve(ctx, key, actor)
	if err == nil && res.Outcome == fleet.Replaced {
		return errs.Errorf(errs.CodeSandboxReplaced, "the sandbox was reclaimed or lost, and a new, empty one has taken its place").
			WithRemedy("Upload its files again. Further calls work.")
	}
	return err
}

var errE2BPaused = errs.Errorf(errs.CodeSandboxPaused, "the sandbox is paused").
	WithRemedy("Connect to it to resume it.")

// admit refuses a sandbox that its client has paused, unless that may be resumed unasked.
func (e *Sandboxes) admit(ctx context.Context, session fleet.Session, actor fleet.Actor) (err error) {
	if session.E2B.Paused && !session.E2B.AutoResume {
		return errE2BPaused
	}
	if session.E2B.Paused {
		_, err = e.extend(ctx, session.Key, resumedFor, actor)
	}
	return err
}

// Use comes before any work in the sandbox. It undoes a pause or a reap for idleness.
func (e *Sandboxes) Use(ctx context.Context, session fleet.Session, actor fleet.Actor) error {
	if err := e.admit(ctx, session, actor); err != nil {
		return err
	}
	return e.resolve(ctx, session.Key, actor)
}

// KeepInUse puts off the idle rules. It wakes and makes no sandbox, since its caller
// began before whatever pause or reclaim has come since.
func (e *Sandboxes) KeepInUse(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	_, err := e.sessions.EditE2B(ctx, key, actor, func(c lifecycle.E2BRecord) error {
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
func (e *Sandboxes) Dial(ctx context.Context, session fleet.Session, port uint16) (net.Conn, error) {
	visit := fleet.Cause{Actor: fleet.BySystem().Actor, Reason: "a visit to one of its ports"}
	err := e.admit(ctx, session, visit.Actor)
	if err == nil && (session.State() == fleet.SessionPaused || session.Doing == fleet.Pausing) {
		_, err = e.sessions.Resume(ctx, session.Key, visit)
	}
	if err != nil {
		return nil, err
	}
	return e.commands.Dial(ctx, session.Key, port)
}

// SetTimeout may also bring the end nearer.
func (e *Sandboxes) SetTimeout(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
) error {
	_, err := e.sessions.EditE2B(ctx, key, actor, func(c lifecycle.E2BRecord) error {
		state := c.E2B()
		if state.Paused {
			return errE2BPaused
		}
		// Clients renew all the time, so history tells only of a nearer end.
		ends := c.Now().Add(timeout)
		if ends.Before(state.Ends) {
			c.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: phrase.Duration(timeout) + " from then"})
		}
		state.Ends = ends
		return fleet.CheckE2BTimeout(timeout)
	})
	return err
}

// Pause stops the timeout too. It reports false if the client had paused the sandbox already.
func (e *Sandboxes) Pause(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) (paused bool, err error) {
	if _, err := e.sessions.Pause(
		ctx,
		key,
		fleet.Cause{Actor: actor},
	); err != nil &&
		errs.CodeOf(err) != errs.CodeNoLiveSandbox {
		return false, err
	}
	_, err = e.sessions.EditE2B(ctx, key, actor, func(c lifecycle.E2BRecord) error {
		state := c.E2B()
		paused = !state.Paused
		if paused {
			state.Paused = true
			state.Ends = c.Now()
		}
		return nil
	})
	return paused, err
}
