package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// change is one transaction on a session and the sandboxes labelled for it. It
// keeps their classes true to the session, and writes the session if it changed.
// Its helpers remember the first error, which then undoes the whole.
type change struct {
	tx       fleet.Tx
	now      time.Time
	cause    fleet.Cause
	settings *settings
	// session holds only its key while known is false.
	session fleet.Session
	known   bool
	err     error
}

// commit runs fn as a change to the session named by key, which may be zero or
// unknown, and returns the session as committed.
func (e *core) commit(ctx context.Context, via fleet.Updater, key fleet.SessionKey, cause fleet.Cause, fn func(*change) error) (fleet.Session, error) {
	// A failure that is only our own shutdown or interruption must not be recorded.
	if ctx.Err() != nil {
		return fleet.Session{}, context.Cause(ctx)
	}
	var session fleet.Session
	err := via.Update(ctx, func(tx fleet.Tx) (err error) {
		session, err = e.changeIn(tx, key, cause, fn)
		return err
	})
	if err != nil {
		return fleet.Session{}, err
	}
	e.work.interrupt(key, session.Epoch)
	return session, nil
}

func (e *core) changeIn(tx fleet.Tx, key fleet.SessionKey, cause fleet.Cause, fn func(*change) error) (fleet.Session, error) {
	c := &change{tx: tx, now: e.now(), cause: cause, settings: e.settings.Load(), session: fleet.Session{Key: key}}
	if !key.IsZero() {
		switch session, err := tx.Session(key); {
		case err == nil:
			c.session, c.known = session, true
		case !errors.Is(err, fleet.ErrNoRecord):
			return fleet.Session{}, err
		}
	}
	before := c.session
	if err := fn(c); err != nil || c.err != nil {
		return fleet.Session{}, cmp.Or(c.err, err)
	}
	c.dateChanges(before)
	c.noteLooseCreates(before)
	c.session.Saving.Due = e.nextCheckpoint(c.session)
	if c.known && !reflect.DeepEqual(before, c.session) {
		c.check(tx.PutSession(c.session))
		if classInputsOf(before) != classInputsOf(c.session) {
			c.reclassify()
		}
		if c.session.IsBound() && (before.User != c.session.User || before.Profile != c.session.Profile) {
			c.meter(c.bound(), false)
		}
	}
	return c.session, c.err
}

// check remembers the first error, which undoes the whole change.
func (c *change) check(err error) { c.err = cmp.Or(c.err, err) }

// sandbox returns a row, gone or not, and whether there is one.
func (c *change) sandbox(ref sandbox.Ref) (fleet.Sandbox, bool) {
	row, err := c.tx.Sandbox(ref)
	if !errors.Is(err, fleet.ErrNoRecord) {
		c.check(err)
	}
	return row, err == nil
}

// bound returns the row of the session's sandbox.
func (c *change) bound() fleet.Sandbox {
	row, err := c.tx.Sandbox(c.session.Binding())
	c.check(err)
	return row
}

func (c *change) sandboxes() []fleet.Sandbox {
	rows, err := c.tx.SandboxesOf(c.session.Key)
	c.check(err)
	return rows
}

// put writes a row in the class that the session gives it now.
func (c *change) put(row fleet.Sandbox) {
	if class := classify(row, c.session, c.known); class != row.Class {
		row.Class, row.ClassSince = class, c.now
	}
	if row.Ref == c.session.Binding() {
		if c.session.SandboxState = row.State; row.State != sandbox.StateRunning {
			c.session.RestartAt = time.Time{}
		}
	}
	row.Version++
	c.check(c.tx.PutSandbox(row))
	c.meter(row, false)
}

// putState writes a row in a state.
func (c *change) putState(row fleet.Sandbox, state sandbox.State) {
	idled := row.State == sandbox.StateRunning && state.Asleep() && c.cause.Actor.Name == fleet.ActorPolicy
	if row.State != state {
		row.State, row.StateSince = state, c.now
	}
	if c.put(row); idled {
		c.meter(row, true)
	}
}

// emit completes an event from the change, and commits it with the change.
func (c *change) emit(e fleet.Event) {
	e.Time, e.Session = c.now, cmp.Or(e.Session, c.session.Key)
	e.Actor, e.Reason, e.Plan = c.cause.Actor, cmp.Or(e.Reason, c.cause.Reason), cmp.Or(e.Plan, c.cause.Plan)
	c.check(c.tx.Append(e))
}

// rowFor returns the row of a sandbox that the provider has reported, or a new
// row if the database has none or thought it gone. The caller puts it.
func (c *change) rowFor(provider sandbox.ProviderName, remote sandbox.Remote) fleet.Sandbox {
	ref := sandbox.Ref{Provider: provider, ID: remote.ID}
	row, found := c.sandbox(ref)
	if found && row.State != sandbox.StateGone {
		return row
	}
	return fleet.Sandbox{
		Ref: ref, Session: c.session.Key,
		User: labelText(remote.Labels[sandbox.LabelUser], fleet.MaxUserLength), Title: labelText(remote.Labels[sandbox.LabelTitle], fleet.MaxTitleLength),
		State: remote.State, StateSince: c.now, FirstSeen: c.now, LastBound: row.LastBound, Version: row.Version,
	}
}

// bind makes row the session's sandbox. The session must have none.
func (c *change) bind(row fleet.Sandbox, state sandbox.State) {
	if row.Ref.ID != c.session.LastSandbox {
		c.session.Generation++
		c.session.Snapshot, c.session.Setup = fleet.Snapshot{}, fleet.Setup{}
	}
	c.session.Provider, c.session.Sandbox, c.session.LastSandbox = row.Ref.Provider, row.Ref.ID, row.Ref.ID
	c.session.Loss, c.session.Attempt, c.session.AttemptAt = "", "", time.Time{}
	c.session.Uses = nil
	c.session.Saving.UnsavedSince, c.session.Saving.CommandsRan, c.session.Saving.Problem = time.Time{}, false, fleet.Problem{}
	row.LastBound, row.Removal, row.Problem = c.now, fleet.Removal{}, fleet.Problem{}
	c.putState(row, state)
}

// unbind releases the session's sandbox, and with it all work in that sandbox.
// The caller puts its row afterwards.
func (c *change) unbind(loss fleet.Loss) {
	c.session.Sandbox, c.session.SandboxState, c.session.Loss = "", "", loss
	c.session.WakeUntil, c.session.RestartAt = time.Time{}, time.Time{}
	c.session.Epoch++
	if c.session.Rewind.Checkpoint != "" {
		c.failRewind("the session's sandbox went meanwhile")
	}
	c.abandonMove("the session's sandbox went meanwhile")
	if c.session.Doing == fleet.Pausing || c.session.Doing == fleet.Moving || c.session.Doing == fleet.Removing {
		c.endTransition()
	}
}

// beginTransition closes the session to new work until endTransition is called.
func (c *change) beginTransition(doing fleet.Transition) {
	c.session.Doing, c.session.Cause, c.session.Restoring = doing, c.cause, ""
	c.session.SkipSave = false
}

// endTransition goes back to a rewind that the transition had come between.
func (c *change) endTransition() {
	c.session.Doing, c.session.Cause, c.session.Restoring = "", fleet.Cause{}, ""
	c.session.SkipSave = false
	if c.session.Rewind.Checkpoint != "" {
		c.session.Doing = fleet.Rewinding
	}
}

// dropAttempt gives up on a create. Should its sandbox still come, it is not bound.
func (c *change) dropAttempt() { c.session.Attempt, c.session.AttemptAt = "", time.Time{} }

// touch records use of the session. LastActive never moves back, even if this
// replica's clock is behind.
func (c *change) touch(by fleet.Activity) {
	if !c.now.Before(c.session.LastActive) {
		c.session.LastActive, c.session.ActiveBy = c.now, by
	}
	c.session.WakeUntil = time.Time{}
	if changesFiles(by) {
		c.noteWork()
	}
}

// clearProblem ends the alarm about the session's sandbox, which is in use again
// and so no longer waits to be paused or reaped.
func (c *change) clearProblem() {
	if row := c.bound(); row.Problem.Message != "" && !row.Unfinished() {
		row.Problem = fleet.Problem{}
		c.put(row)
	}
}

// checkUsable refuses a session that cannot be given work.
func (c *change) checkUsable() error {
	if !c.known {
		return fleet.SessionNotFound(c.session.Key)
	}
	return c.session.CheckUsable()
}
