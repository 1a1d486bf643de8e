package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Uses tracks the writes and commands that callers make in sandboxes.
type Uses struct {
	db           *DB
	settings     *settings.Current
	jobs         *background.Runner
	imports      *Imports
	health       *health
	renewals     *renewals
	inFlight     *inFlight
	recentChecks *recentChecks
	now          func() time.Time

	scans       *Scans
	sessions    *Sessions
	checkpoints *Checkpoints
}

// Use is one write, removal or command in a session's sandbox.
type Use struct {
	uses     *Uses
	ctx      context.Context
	flight   *flight
	cause    fleet.Cause
	res      fleet.Resolution
	provider *settings.Provider
	// step and began are those of a file call's step.
	step  fleet.StepID
	began time.Time
	// session is as it was then. call is set while the journal has the file call open.
	session fleet.Session
	call    *openCall
	// resolved means that the use began with a resolve, and so reports a pending outcome.
	resolved bool
	// ended means that the use's end is committed.
	ended bool
}

// Begin resolves the session, and begins a use of its sandbox. The caller finishes it.
func (us *Uses) Begin(
	ctx context.Context,
	key fleet.SessionKey,
	activity fleet.Activity,
	actor fleet.Actor,
) (*Use, error) {
	u, err := us.start(ctx, key, activity, fleet.Cause{Actor: actor}, func() (fleet.Resolution, error) {
		return us.sessions.resolveShared(ctx, key, actor)
	})
	if err != nil {
		return nil, err
	}
	u.resolved = true
	return u, nil
}

// BeginIfRunning is Begin for a call that must create and wake nothing. With no activity, it prolongs nothing either.
func (us *Uses) BeginIfRunning(
	ctx context.Context,
	key fleet.SessionKey,
	activity fleet.Activity,
	cause fleet.Cause,
) (*Use, error) {
	return us.start(ctx, key, activity, cause, func() (fleet.Resolution, error) { return us.Running(ctx, key) })
}

// TakeOver begins a use for a command that is running already. One in the background is no activity.
func (us *Uses) TakeOver(run fleet.CommandRun, epoch int64) *Use {
	activity := fleet.ActivityExec
	if run.Background {
		activity = ""
	}
	u := &Use{uses: us, cause: fleet.Cause{Actor: fleet.Actor{Name: run.Actor}}}
	u.ctx, u.flight = us.inFlight.start(us.jobs.Context(), run.Session, epoch, activity)
	return u
}

// Busy reports whether this replica is running a command or changing a file in the session.
func (us *Uses) Busy(key fleet.SessionKey) bool { return us.inFlight.busy(key) }

// Distrust makes the session's next resolve ask its provider, however recent the last answer is.
func (us *Uses) Distrust(key fleet.SessionKey) { us.recentChecks.forget(key) }

// Context ends when the workspace is taken from the use, or its caller leaves.
func (u *Use) Context() context.Context { return u.ctx }

// PastHangUp is Context, but for a call that must get its answer even if the caller leaves.
func (u *Use) PastHangUp() (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(u.ctx))
	stopForServer := context.AfterFunc(u.uses.jobs.Context(), func() { cancel(nil) })
	stopForUse := context.AfterFunc(u.ctx, func() {
		if cause := context.Cause(u.ctx); errors.Is(cause, fleet.ErrInterrupted) {
			cancel(cause)
		}
	})
	return ctx, func() {
		stopForServer()
		stopForUse()
		cancel(nil)
	}
}

// Resolution is the use's sandbox. Its outcome is final once the use is acknowledged.
func (u *Use) Resolution() fleet.Resolution { return u.res }

// Session is the session as it was when the use began.
func (u *Use) Session() fleet.Session { return u.session }

// Provider returns the provider of the use's sandbox.
func (u *Use) Provider() *settings.Provider { return u.provider }

// Workspace is the files of the use's sandbox.
func (u *Use) Workspace() sandbox.Workspace { return u.provider.Workspace(u.res.Sandbox.ID) }

// Step is the id of the step, if the use is a file call.
func (u *Use) Step() fleet.StepID { return u.step }

// Actor is who began the use.
func (u *Use) Actor() fleet.Actor { return u.cause.Actor }

// start registers the work before its last look at the session, so that a
// pause either waits for it or has already made it start over.
func (us *Uses) start(
	ctx context.Context,
	key fleet.SessionKey,
	activity fleet.Activity,
	cause fleet.Cause,
	resolve func() (fleet.Resolution, error),
) (*Use, error) {
	var began int64
	for range maxTries {
		res, err := resolve()
		if err != nil {
			return nil, err
		}
		began = cmp.Or(began, res.Generation)
		prov, err := us.settings.Provider(res.Sandbox.Provider)
		if err != nil {
			return nil, err
		}
		u := &Use{uses: us, cause: cause, res: res, provider: prov, step: ident.New[fleet.StepID]("f-"), began: us.now()}
		u.ctx, u.flight = us.inFlight.start(ctx, key, res.Epoch, activity)
		session, err := us.db.Get(ctx, key)
		if err == nil && session.IsSuspended() {
			err = session.CheckWork()
		}
		if err == nil && session.Matches(res) && session.Move.UnderWay() {
			session, err = u.announce()
		}
		if err == nil && session.Matches(res) {
			u.session = session
			u.res.Outcome = outcomeSince(began, session, u.res.Outcome)
			return u, nil
		}
		u.Finish()
		if err == nil {
			err = us.db.awaitSwitch(ctx, key)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fleet.SandboxBusy(key, "keeps changing")
}

// announce records the use before it begins, so that a move on another replica
// waits for it and does not refuse it.
func (u *Use) announce() (fleet.Session, error) {
	return u.uses.db.commit(u.uses.jobs.Context(), u.flight.key, u.cause, func(c *change) error {
		if c.session.Matches(u.res) {
			c.recordUse(u.flight)
		}
		return nil
	})
}

// Record commits a step of the use, unless the workspace was taken from it meanwhile.
func (u *Use) Record(record func(WorkRecord)) error {
	return u.commit(func(c *change) { record(c) })
}

// commit changes the session, unless the workspace was taken from the use
// meanwhile. It goes on if the caller has hung up: the work has happened.
func (u *Use) commit(record func(*change)) error {
	us := u.uses
	key := u.flight.key
	_, err := us.db.commit(us.jobs.Context(), key, u.cause, func(c *change) error {
		if c.session.Epoch != u.res.Epoch {
			return fleet.ErrInterrupted
		}
		record(c)
		return nil
	})
	switch {
	case fleet.Interrupted(err):
		return us.db.explainInterruption(us.jobs.Context(), key, u.res.Sandbox)
	case err != nil && us.jobs.Context().Err() != nil:
		return background.ErrClosed
	}
	return err
}

// Acknowledge commits the end of a use that has worked.
func (u *Use) Acknowledge(record func(WorkRecord)) error {
	u.uses.health.noteCall(u.ctx, u.provider, fleet.CallWorkspace, u.res.Sandbox.ID, nil)
	var err error
	u.endFileCall(func() {
		err = u.commit(func(c *change) { u.acknowledge(c, record) })
	})
	u.ended = err == nil
	return err
}

func (u *Use) acknowledge(c *change, record func(WorkRecord)) {
	if u.flight.activity == "" {
		c.noteWork()
	} else {
		c.Touch(u.flight.activity)
	}
	c.endUse(u.flight)
	c.clearProblem()
	// A pending outcome is kept for the next call if this one's caller has left.
	if u.resolved && u.ctx.Err() == nil {
		c.reportOutcome(&u.res)
	}
	record(c)
	if u.call != nil {
		c.noteSetAside(u.step)
	}
}

// End commits the end of a use, whatever has become of the workspace.
func (u *Use) End(record func(WorkRecord)) error {
	us := u.uses
	_, err := us.db.commit(us.jobs.Context(), u.flight.key, u.cause, func(c *change) error {
		record(c)
		c.endUse(u.flight)
		return nil
	})
	u.ended = err == nil
	return err
}

// Finish ends the use, however it went. A record that cannot be withdrawn expires.
func (u *Use) Finish() {
	us := u.uses
	defer us.inFlight.finish(u.flight)
	u.endFileCall(func() {})
	u.flight.over.Store(true)
	if !u.ended && u.flight.recorded.Load() {
		_ = u.End(func(WorkRecord) {})
	}
}

// Running returns the sandbox if it is running. Unlike a resolve, it
// creates and wakes nothing. During a move it is the old one, which still has everything.
func (us *Uses) Running(ctx context.Context, key fleet.SessionKey) (fleet.Resolution, error) {
	if err := us.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Resolution{}, err
	}
	session, err := us.db.Get(ctx, key)
	if err != nil {
		return fleet.Resolution{}, err
	}
	if err := session.CheckWork(); err != nil {
		return fleet.Resolution{}, err
	}
	switch {
	case !session.IsBound():
		return fleet.Resolution{}, fleet.NoLiveSandbox(key)
	case session.SandboxState.Asleep():
		return fleet.Resolution{}, fleet.SandboxPaused(key)
	case session.Doing != "" && session.Doing != fleet.Moving:
		return fleet.Resolution{}, fleet.SandboxBusy(key, "is %s", session.Doing)
	}
	return session.Resolution(fleet.Reused), nil
}
