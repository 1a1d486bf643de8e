package lifecycle

import (
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This is the only file that changes a session's binding and its epoch. A test holds that.
//
//	           beginCreate            bind
//	 unbound ──────────────► starting ────► bound ◄────────────────────┐
//	  ▲ │ ▲                     │            │ │ beginTransition       │ endTransition
//	  │ │ └──── dropAttempt ────┘            │ └──► pausing, removing, ┘
//	  │ │                                    │      restoring, rewinding, moving
//	  │ └────────── bind (an adoption) ─────►│
//	  └───────────────── unbind ─────────────┘
//
//	 any state ── end ──► ended ── reopen (after a timeout) ──► unbound
//
// A transition closes the session to new work. takeWorkspace then refuses the work that has begun.

// createSession brings the change's session into being, unbound.
func (c *change) createSession(provider sandbox.ProviderName) {
	c.known = true
	c.session.Provider = provider
	c.session.Created = c.now
	c.Touch(fleet.ActivityCreate)
}

// takeWorkspace moves the epoch on. Work is acknowledged only in a transaction that finds the
// epoch that it began under, and so is each step of whoever holds the session's lock. An
// archive that starts after this therefore has every write that a caller was told of.
func (c *change) takeWorkspace() { c.session.Epoch++ }

// replaceFiles tells callers, by the generation in their replies, that the files are not the ones they left.
func (c *change) replaceFiles() { c.session.Generation++ }

// relocate chooses the provider of the session's next sandbox.
func (c *change) relocate(provider sandbox.ProviderName) {
	if c.session.IsBound() {
		return
	}
	c.session.Provider = provider
	c.takeWorkspace() // A resolve that is searching the old provider must start over.
}

// beginCreate commits the intent to create a sandbox, which carries the attempt as a label.
func (c *change) beginCreate(attempt fleet.Attempt) {
	c.session.Attempt = attempt
	c.session.AttemptAt = c.now
}

// dropAttempt gives up on a create. Should its sandbox still come, it is not bound.
func (c *change) dropAttempt() {
	c.session.Attempt = ""
	c.session.AttemptAt = time.Time{}
}

// bind makes row the session's sandbox. The session must have none, and the sandbox must have its files.
func (c *change) bind(row fleet.Sandbox, state sandbox.State) {
	s := &c.session
	if row.Ref.ID != s.LastSandbox {
		if s.Journaling().SetAside {
			c.forgetJournal()
		}
		c.replaceFiles()
		s.Snapshot = fleet.Snapshot{}
		s.Setup = fleet.Setup{}
		s.Shape = row.Shape
	}
	s.Provider = row.Ref.Provider
	s.Sandbox = row.Ref.ID
	s.LastSandbox = row.Ref.ID
	s.Loss = ""
	c.dropAttempt()
	s.Uses = nil
	s.Saving.UnsavedSince = time.Time{}
	s.Saving.CommandsRan = false
	s.Saving.Problem = fleet.Problem{}

	row.LastBound = c.now
	row.Removal = fleet.Removal{}
	row.Problem = fleet.Problem{}
	c.putState(row, state)
	c.inheritWarmth(row.Ref)
}

// unbind releases the session's sandbox, and with it all work in that sandbox.
// The caller puts its row afterwards.
func (c *change) unbind(loss fleet.Loss) {
	s := &c.session
	s.Sandbox = ""
	s.SandboxState = ""
	s.WakeUntil = time.Time{}
	s.RestartAt = time.Time{}
	c.explainLoss(loss)
	c.takeWorkspace()
	if s.Rewind.Checkpoint != "" {
		c.failRewind("the session's sandbox went meanwhile")
	}
	c.abandonMove("the session's sandbox went meanwhile")
	if s.Doing == fleet.Pausing || s.Doing == fleet.Moving || s.Doing == fleet.Removing {
		c.endTransition()
	}
}

// explainLoss says why an unbound session has no sandbox, which decides what its next one starts with.
func (c *change) explainLoss(loss fleet.Loss) { c.session.Loss = loss }

// recallSandbox gives an unbound session the last sandbox that the checkpoint store knows of.
func (c *change) recallSandbox(id sandbox.ID, loss fleet.Loss) {
	c.session.LastSandbox = id
	c.explainLoss(loss)
}

// recallGeneration keeps a restored database from giving out a generation for a second time.
func (c *change) recallGeneration(generation int64) {
	c.session.Generation = max(c.session.Generation, generation)
}

// beginTransition closes the session to new work until endTransition is called.
func (c *change) beginTransition(doing fleet.Transition) {
	c.endTransition()
	c.session.Doing = doing
	c.session.Cause = c.cause
}

// endTransition opens the session to work again, or goes back to a rewind that the transition had come between.
func (c *change) endTransition() {
	s := &c.session
	s.Doing = ""
	s.Cause = fleet.Cause{}
	s.Restoring = ""
	s.SkipSave = false
	if s.Rewind.Checkpoint != "" {
		s.Doing = fleet.Rewinding
	}
}

// end closes the session to work for good, and begins the search for its sandboxes.
func (c *change) end(at time.Time, detail string) {
	c.session.Ended = at
	c.Emit(fleet.Event{Type: fleet.EventSessionEnded, Sandbox: c.session.Binding(), Detail: detail})
	c.unbind("")
	c.beginTransition(fleet.Ending)
}

// reopen lets a session that timed out go on.
func (c *change) reopen(detail string) {
	c.session.Ended = time.Time{}
	c.endTransition()
	c.Emit(fleet.Event{Type: fleet.EventSessionReopened, Detail: detail})
}
