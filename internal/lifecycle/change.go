package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// change is one transaction on a session and the sandboxes labelled for it. It
// keeps their classes true to the session, and writes the session if it changed.
// Its helpers remember the first error, which then undoes the whole.
type change struct {
	tx       fleet.Tx
	now      time.Time
	cause    fleet.Cause
	settings *settings.Version
	// session holds only its key while known is false.
	session fleet.Session
	known   bool
	err     error
}

// commit is commitUnder with no lease.
func (d *DB) commit(
	ctx context.Context,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*change) error,
) (fleet.Session, error) {
	return d.commitUnder(ctx, nil, key, cause, fn)
}

// commitUnder runs fn as a change to the session named by key, which may be zero or
// unknown, and returns the session as committed.
func (d *DB) commitUnder(
	ctx context.Context,
	lease fleet.Lease,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*change) error,
) (fleet.Session, error) {
	// A failure that is only our own shutdown or interruption must not be recorded.
	if ctx.Err() != nil {
		return fleet.Session{}, context.Cause(ctx)
	}
	var via fleet.Updater = d.store
	if lease != nil {
		via = lease
	}
	var session fleet.Session
	err := via.Update(ctx, func(tx fleet.Tx) (err error) {
		session, err = d.changeIn(tx, key, cause, fn)
		return err
	})
	if err != nil {
		return fleet.Session{}, err
	}
	d.inFlight.interrupt(key, session.Epoch)
	return session, nil
}

// changeIn runs fn as a change inside a transaction that is already open.
func (d *DB) changeIn(
	tx fleet.Tx,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*change) error,
) (fleet.Session, error) {
	c := &change{tx: tx, now: d.now(), cause: cause, settings: d.settings.Load(), session: fleet.Session{Key: key}}
	if !key.IsZero() {
		switch session, err := tx.Session(key); {
		case err == nil:
			c.session = session
			c.known = true
		case !errors.Is(err, fleet.ErrNoRecord):
			return fleet.Session{}, err
		}
	}
	before := c.session
	if err := fn(c); err != nil || c.err != nil {
		return fleet.Session{}, cmp.Or(c.err, err)
	}
	c.dateChanges(before)
	c.noteReap(before)
	c.noteLooseCreates(before)
	c.session.Saving.Due = d.settings.NextCheckpoint(c.session)
	c.session.Setup.Service.Due = d.settings.NeedsService(c.session)
	if c.known && !reflect.DeepEqual(before, c.session) {
		c.check(tx.PutSession(c.session))
		if classInputsOf(before) != classInputsOf(c.session) {
			c.reclassify()
		}
		billingChanged := before.User != c.session.User || before.Profile != c.session.Profile
		if c.session.IsBound() && billingChanged {
			c.meter(c.bound(), false)
		}
	}
	return c.session, c.err
}

// check remembers the first error, which undoes the whole change.
func (c *change) check(err error) { c.err = cmp.Or(c.err, err) }

// because makes the part of a change that has a cause of its own.
func (c *change) because(cause fleet.Cause, part func()) {
	own := c.cause
	c.cause = cause
	part()
	c.cause = own
}

// found reports whether a read found its record. Any other failure fails the change.
func (c *change) found(err error) bool {
	if !errors.Is(err, fleet.ErrNoRecord) {
		c.check(err)
	}
	return err == nil
}

// Sandbox returns a row, gone or not, and whether there is one.
func (c *change) Sandbox(ref sandbox.Ref) (fleet.Sandbox, bool) {
	row, err := c.tx.Sandbox(ref)
	return row, c.found(err)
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
		row.Class = class
		row.ClassSince = c.now
	}
	if row.Ref == c.session.Binding() {
		c.session.SandboxState = row.State
		if row.State != sandbox.StateRunning {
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
		row.State = state
		row.StateSince = c.now
	}
	c.put(row)
	if idled {
		c.meter(row, true)
	}
	if state == sandbox.StateGone && row.Ref.ID == c.session.LastSandbox && c.session.Journaling().SetAside {
		c.forgetJournal()
	}
}

// Emit completes an event from the change, and commits it with the change.
func (c *change) Emit(e fleet.Event) {
	e.Time = c.now
	e.Session = cmp.Or(e.Session, c.session.Key)
	e.Actor = c.cause.Actor
	e.Reason = cmp.Or(e.Reason, c.cause.Reason)
	e.Plan = cmp.Or(e.Plan, c.cause.Plan)
	c.check(c.tx.Append(e))
}

// rowFor returns the row of a sandbox that the provider has reported, or a new
// row if the database has none or thought it gone. The caller puts it.
func (c *change) rowFor(provider sandbox.ProviderName, remote sandbox.Remote) fleet.Sandbox {
	ref := sandbox.Ref{Provider: provider, ID: remote.ID}
	row, found := c.Sandbox(ref)
	if found && row.State != sandbox.StateGone {
		return row
	}
	return fleet.Sandbox{
		Ref:        ref,
		Session:    c.session.Key,
		User:       labelText(remote.Labels[sandbox.LabelUser], fleet.MaxUserLength),
		Title:      labelText(remote.Labels[sandbox.LabelTitle], fleet.MaxTitleLength),
		Shape:      fleet.MadeOf(remote.Labels),
		State:      remote.State,
		StateSince: c.now,
		FirstSeen:  c.now,
		LastBound:  row.LastBound,
		Version:    row.Version,
	}
}

// Touch records use of the session. LastActive never moves back, even if this
// replica's clock is behind.
func (c *change) Touch(by fleet.Activity) {
	if !c.now.Before(c.session.LastActive) {
		c.session.LastActive = c.now
		c.session.ActiveBy = by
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
