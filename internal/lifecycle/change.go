package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"
)

// change is one transaction on a session and the sandboxes labelled for it. It
// keeps their classes true to the session, and writes the session if it changed.
// Its helpers remember the first error, which then undoes the whole.
type change struct {
	tx    Tx
	now   time.Time
	cause Cause
	// session holds only its key while known is false.
	session Session
	known   bool
	err     error
}

// commit runs fn as a change to the session named by key, which may be zero or
// unknown, and returns the session as committed.
func (s *Service) commit(ctx context.Context, via Updater, key SessionKey, cause Cause, fn func(*change) error) (Session, error) {
	// A failure that is only our own shutdown or interruption must not be recorded.
	if ctx.Err() != nil {
		return Session{}, context.Cause(ctx)
	}
	var session Session
	err := via.Update(ctx, func(tx Tx) (err error) {
		session, err = s.changeIn(tx, key, cause, fn)
		return err
	})
	if err != nil {
		return Session{}, err
	}
	s.work.interrupt(key, session.Epoch)
	return session, nil
}

func (s *Service) changeIn(tx Tx, key SessionKey, cause Cause, fn func(*change) error) (Session, error) {
	c := &change{tx: tx, now: s.now(), cause: cause, session: Session{Key: key}}
	if !key.IsZero() {
		switch session, err := tx.Session(key); {
		case err == nil:
			c.session, c.known = session, true
		case !errors.Is(err, ErrNoRecord):
			return Session{}, err
		}
	}
	before := c.session
	if err := fn(c); err != nil || c.err != nil {
		return Session{}, cmp.Or(c.err, err)
	}
	if c.known && !reflect.DeepEqual(before, c.session) {
		c.note(tx.PutSession(c.session))
		if standingOf(before) != standingOf(c.session) {
			c.reclassify()
		}
	}
	return c.session, c.err
}

// standing is all of a session that the classes of its sandboxes depend on.
type standing struct {
	known, ended bool
	binding      SandboxRef
	attempt      Attempt
}

func standingOf(s Session) standing {
	return standing{!s.Created.IsZero(), s.IsEnded(), s.Binding(), s.Attempt}
}

func (c *change) reclassify() {
	for _, row := range c.sandboxes() {
		switch {
		case row.Removal.Phase == PhaseFilling && c.session.Attempt == "":
			c.discard(row, "its restore did not finish")
		case classify(row, c.session, c.known) != row.Class:
			c.put(row)
		}
	}
}

func (c *change) note(err error) { c.err = cmp.Or(c.err, err) }

// sandbox returns a row, gone or not, and whether there is one.
func (c *change) sandbox(ref SandboxRef) (Sandbox, bool) {
	row, err := c.tx.Sandbox(ref)
	if !errors.Is(err, ErrNoRecord) {
		c.note(err)
	}
	return row, err == nil
}

// bound returns the row of the session's sandbox.
func (c *change) bound() Sandbox {
	row, err := c.tx.Sandbox(c.session.Binding())
	c.note(err)
	return row
}

func (c *change) sandboxes() []Sandbox {
	rows, err := c.tx.SandboxesOf(c.session.Key)
	c.note(err)
	return rows
}

// put writes a row in the class that the session gives it now.
func (c *change) put(row Sandbox) {
	if class := classify(row, c.session, c.known); class != row.Class {
		row.Class, row.ClassSince = class, c.now
	}
	if row.Ref == c.session.Binding() {
		c.session.SandboxState = row.State
	}
	row.Version++
	c.note(c.tx.PutSandbox(row))
}

// putState writes a row in a state.
func (c *change) putState(row Sandbox, state State) {
	if row.State != state {
		row.State, row.StateSince = state, c.now
	}
	c.put(row)
}

// emit completes an event from the change, and commits it with the change.
func (c *change) emit(e Event) {
	e.Time, e.Session = c.now, cmp.Or(e.Session, c.session.Key)
	e.Actor, e.Reason, e.Plan = c.cause.Actor, cmp.Or(e.Reason, c.cause.Reason), cmp.Or(e.Plan, c.cause.Plan)
	c.note(c.tx.Append(e))
}

// sighted returns the row for one of the session's own sandboxes, which is new
// if the database has none or thought it gone. The caller puts it.
func (c *change) sighted(provider ProviderName, remote Remote) Sandbox {
	ref := SandboxRef{provider, remote.ID}
	row, found := c.sandbox(ref)
	if found && row.State != StateGone {
		return row
	}
	return Sandbox{
		Ref: ref, Session: c.session.Key,
		User: labelText(remote.Labels[LabelUser], MaxUserLength), Title: labelText(remote.Labels[LabelTitle], MaxTitleLength),
		State: remote.State, StateSince: c.now, FirstSeen: c.now, LastBound: row.LastBound, Version: row.Version,
	}
}

// bind makes row the session's sandbox. The session must have none.
func (c *change) bind(row Sandbox, state State) {
	c.session.Provider, c.session.Sandbox, c.session.LastSandbox = row.Ref.Provider, row.Ref.ID, row.Ref.ID
	c.session.Loss, c.session.Attempt, c.session.AttemptAt = "", "", time.Time{}
	c.session.BusyUntil = time.Time{}
	row.LastBound, row.Removal, row.Problem = c.now, Removal{}, Problem{}
	c.putState(row, state)
}

// unbind releases the session's sandbox, and with it all work in that sandbox.
// The caller puts its row afterwards.
func (c *change) unbind(loss Loss) {
	c.session.Sandbox, c.session.SandboxState, c.session.Loss = "", "", loss
	c.session.WakeUntil = time.Time{}
	c.session.Epoch++
	if c.session.Doing == Pausing || c.session.Doing == Removing {
		c.rest()
	}
}

// begin closes the session to new work until rest is called.
func (c *change) begin(doing Transition) {
	c.session.Doing, c.session.Cause, c.session.Restoring = doing, c.cause, ""
}

func (c *change) rest() {
	c.session.Doing, c.session.Cause, c.session.Restoring = "", Cause{}, ""
}

// dropAttempt gives up on a create. Should its sandbox still come, it is not bound.
func (c *change) dropAttempt() { c.session.Attempt, c.session.AttemptAt = "", time.Time{} }

// touch records use. Time never goes back, so the later of two deadlines holds.
func (c *change) touch(by Activity) {
	if !c.now.Before(c.session.LastActive) {
		c.session.LastActive, c.session.ActiveBy = c.now, by
	}
	c.session.WakeUntil = time.Time{}
}

// conclude records the result of the plan item that caused the change, if one did.
func (c *change) conclude(result Result, detail string, archive ArchiveID) {
	if c.cause.Plan == "" {
		return
	}
	item, err := c.tx.PlanItem(c.cause.Plan, c.cause.Item)
	if errors.Is(err, ErrNoRecord) {
		return // A delete can be retried for longer than its plan is kept.
	}
	c.note(err)
	item.Result, item.Detail, item.Archive = result, detail, cmp.Or(archive, item.Archive)
	c.note(c.tx.PutPlanItem(item))
}

// usable refuses a session that cannot be given work.
func (c *change) usable() error {
	if !c.known {
		return SessionNotFound(c.session.Key)
	}
	return c.session.usable()
}
