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

// New returns the sessions of an engine as E2B sandboxes.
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
func extendTimeout(rec lifecycle.E2BRecord, timeout time.Duration) {
	state := rec.E2B()
	if state.Paused {
		rec.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: "it is resumed, for " + phrase.Duration(timeout)})
	}
	state.Paused = false
	state.Ends = fleet.Later(state.Ends, rec.Now().Add(timeout))
}

func (s *Sandboxes) extend(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
) (fleet.Session, error) {
	return s.sessions.EditE2B(ctx, key, actor, func(rec lifecycle.E2BRecord) error {
		extendTimeout(rec, timeout)
		return nil
	})
}

// Connect makes the sandbox run, for at least the timeout.
func (s *Sandboxes) Connect(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	memory fleet.PauseMemory,
	actor fleet.Actor,
) (fleet.Session, error) {
	if err := fleet.CheckE2BTimeout(timeout); err != nil {
		return fleet.Session{}, err
	}
	session, err := s.db.Get(ctx, key)
	if err == nil && session.E2B.Paused && memory == fleet.MemoryDropped {
		session, err = s.askReboot(ctx, key, actor)
	}
	if err != nil {
		return fleet.Session{}, err
	}
	return s.startTimeout(ctx, key, timeout, actor, func() error { return s.resolve(ctx, session, actor) })
}

func (s *Sandboxes) askReboot(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) (fleet.Session, error) {
	return s.sessions.EditE2B(ctx, key, actor, func(rec lifecycle.E2BRecord) error {
		rec.E2B().Reboot = true
		return nil
	})
}

// startTimeout calls ready and then extends the timeout, so that it counts from when the sandbox is ready.
func (s *Sandboxes) startTimeout(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
	ready func() error,
) (session fleet.Session, err error) {
	err = s.db.WithLease(ctx, lifecycle.TimeoutLease(key), func(ctx context.Context, _ lifecycle.Lease) error {
		if err = ready(); err != nil {
			return err
		}
		session, err = s.extend(ctx, key, timeout, actor)
		return err
	})
	return session, err
}

// resolve fails once for a sandbox that came back empty, since the protocol has no other way to say so.
func (s *Sandboxes) resolve(ctx context.Context, session fleet.Session, actor fleet.Actor) error {
	res, err := s.sessions.Resolve(ctx, session.Key, actor)
	if err == nil && session.E2B.Reboot {
		if session, err = s.db.Get(ctx, session.Key); err == nil {
			err = s.sessions.FinishReboot(ctx, session)
		}
	}
	if err == nil && res.Outcome == fleet.Replaced {
		const replaced = "the sandbox was reclaimed or lost, and a new, empty one has taken its place"
		return errs.Errorf(errs.CodeSandboxReplaced, replaced).WithRemedy("Upload its files again. Further calls work.")
	}
	return err
}

var errE2BPaused = errs.Errorf(errs.CodeSandboxPaused, "the sandbox is paused").
	WithRemedy("Connect to it to resume it.")

// admit resumes a sandbox that its client has paused, or refuses it if auto-resume is off.
func (s *Sandboxes) admit(ctx context.Context, session fleet.Session, actor fleet.Actor) error {
	if !session.E2B.Paused {
		return nil
	}
	if !session.E2B.AutoResume {
		return errE2BPaused
	}
	_, err := s.extend(ctx, session.Key, resumedFor, actor)
	return err
}

// Use makes the sandbox ready for work. It undoes a pause or a reap for idleness.
func (s *Sandboxes) Use(ctx context.Context, session fleet.Session, actor fleet.Actor) error {
	if err := s.admit(ctx, session, actor); err != nil {
		return err
	}
	return s.resolve(ctx, session, actor)
}

// KeepInUse puts off the idle rules. It wakes and makes no sandbox, since its caller
// began before whatever pause or reclaim has come since.
func (s *Sandboxes) KeepInUse(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	_, err := s.sessions.EditE2B(ctx, key, actor, func(rec lifecycle.E2BRecord) error {
		state := rec.E2B()
		if state.Paused {
			return errE2BPaused
		}
		if rec.Session().Ready() {
			rec.Touch(fleet.ActivityResolve)
		}
		return nil
	})
	return err
}

// Dial connects a visitor to a port. It ends a pause for idleness, but makes no sandbox.
func (s *Sandboxes) Dial(ctx context.Context, session fleet.Session, port uint16) (net.Conn, error) {
	visit := fleet.Cause{Actor: fleet.BySystem().Actor, Reason: "a visit to one of its ports"}
	err := s.admit(ctx, session, visit.Actor)
	if err == nil && (session.State() == fleet.SessionPaused || session.Doing == fleet.Pausing) {
		_, err = s.sessions.Resume(ctx, session.Key, visit)
	}
	if err != nil {
		return nil, err
	}
	return s.commands.Dial(ctx, session.Key, port)
}

// SetTimeout makes the sandbox end after timeout, even if that is sooner than before.
func (s *Sandboxes) SetTimeout(
	ctx context.Context,
	key fleet.SessionKey,
	timeout time.Duration,
	actor fleet.Actor,
) error {
	_, err := s.sessions.EditE2B(ctx, key, actor, func(rec lifecycle.E2BRecord) error {
		state := rec.E2B()
		if state.Paused {
			return errE2BPaused
		}
		// Clients renew all the time, so history tells only of a nearer end.
		ends := rec.Now().Add(timeout)
		if ends.Before(state.Ends) {
			rec.Emit(fleet.Event{Type: fleet.EventTimeoutSet, Detail: phrase.Duration(timeout) + " from then"})
		}
		state.Ends = ends
		return fleet.CheckE2BTimeout(timeout)
	})
	return err
}

// Pause pauses the sandbox and stops its timeout. It reports false if the client had paused it already.
func (s *Sandboxes) Pause(
	ctx context.Context,
	session fleet.Session,
	memory fleet.PauseMemory,
	actor fleet.Actor,
) (paused bool, err error) {
	key := session.Key
	if memory == fleet.MemoryDropped && !session.E2B.Paused {
		if session, err = s.askReboot(ctx, key, actor); err == nil {
			err = s.sessions.FinishReboot(ctx, session)
		}
		if err != nil {
			return false, err
		}
	}
	_, err = s.sessions.Pause(ctx, key, fleet.Cause{Actor: actor})
	if err != nil && errs.CodeOf(err) != errs.CodeNoLiveSandbox {
		return false, err
	}
	_, err = s.sessions.EditE2B(ctx, key, actor, func(rec lifecycle.E2BRecord) error {
		state := rec.E2B()
		paused = !state.Paused
		if paused {
			state.Paused = true
			state.Ends = rec.Now()
		}
		return nil
	})
	return paused, err
}
