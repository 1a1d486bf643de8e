package app

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
)

// Session is one session in a caller's tenants, which may not exist yet. Only
// [Caller.Session] makes one: the zero Session refuses everything.
type Session struct {
	caller Caller
	key    fleet.SessionKey
	// lookReason is why a program reads contents.
	lookReason string
}

// Session is the only way to a session. Another tenant's session is not found, whatever the role.
func (c Caller) Session(key fleet.SessionKey) (Session, error) {
	if !c.Scope.Has(key.Tenant) {
		return Session{}, outOfScope{fleet.SessionNotFound(key)}
	}
	key.ID = fleet.SessionID(c.app.withoutPortKey(string(key.ID)))
	return Session{caller: c, key: key}, nil
}

// Key names the session.
func (s Session) Key() fleet.SessionKey { return s.key }

// Anonymous is the session as [Caller.Anonymous] has it.
func (s Session) Anonymous() Session {
	if s.key.IsZero() {
		return Session{}
	}
	return Session{caller: s.caller.Anonymous(), key: s.key}
}

// Require refuses a caller who lacks a right.
func (s Session) Require(right auth.Right) error { return s.caller.Require(right) }

func (s Session) engine() *engine.Engine { return s.caller.app.engine }

// Get returns the session, ended or not.
func (s Session) Get(ctx context.Context) (fleet.Session, error) {
	return with(s, auth.Inspect, func() (fleet.Session, error) { return s.engine().Sessions.Get(ctx, s.key) })
}

// Put creates the session or changes its details.
func (s Session) Put(
	ctx context.Context,
	details fleet.SessionDetails,
) (session fleet.Session, created bool, err error) {
	if err := s.Require(auth.Work); err != nil {
		return fleet.Session{}, false, err
	}
	return s.engine().Sessions.Put(ctx, s.key, details, s.caller.Actor())
}

// Resolve returns the session's running sandbox.
func (s Session) Resolve(ctx context.Context) (fleet.Resolution, error) {
	return with(s, auth.Work, func() (fleet.Resolution, error) {
		return s.engine().Sessions.Resolve(ctx, s.key, s.caller.Actor())
	})
}

// Pause pauses the sandbox.
func (s Session) Pause(ctx context.Context, reason string) (fleet.Session, error) {
	return with(s, auth.Work, func() (fleet.Session, error) {
		return s.engine().Sessions.Pause(ctx, s.key, s.caller.cause(reason))
	})
}

// Resume resumes the sandbox, and counts as use.
func (s Session) Resume(ctx context.Context, reason string) (fleet.Session, error) {
	return with(s, auth.Repair, func() (fleet.Session, error) {
		return s.engine().Sessions.Resume(ctx, s.key, s.caller.cause(reason))
	})
}

// Wake runs a paused sandbox for a limited time.
func (s Session) Wake(ctx context.Context, d time.Duration, reason string) (fleet.Session, error) {
	return with(s, auth.Wake, func() (fleet.Session, error) {
		return s.engine().Sessions.Wake(ctx, s.key, d, s.caller.cause(reason))
	})
}

// End ends the session for good. With purge it keeps no archive.
func (s Session) End(ctx context.Context, purge bool, reason string) (fleet.Session, error) {
	return with(s, auth.Work, func() (fleet.Session, error) {
		return s.engine().Sessions.End(ctx, s.key, purge, s.caller.cause(reason))
	})
}

// Hold stops all cleanup until a time.
func (s Session) Hold(ctx context.Context, until time.Time, reason string) (fleet.Session, error) {
	return with(s, auth.Repair, func() (fleet.Session, error) {
		return s.engine().Sessions.Hold(ctx, s.key, until, s.caller.cause(reason))
	})
}

// LiftHold ends a hold early.
func (s Session) LiftHold(ctx context.Context, reason string) (fleet.Session, error) {
	return with(s, auth.Repair, func() (fleet.Session, error) {
		return s.engine().Sessions.LiftHold(ctx, s.key, s.caller.cause(reason))
	})
}

// Sandboxes lists the sandboxes that carry the session's labels.
func (s Session) Sandboxes(ctx context.Context) ([]fleet.Sandbox, error) {
	return with(s, auth.See, func() ([]fleet.Sandbox, error) { return s.caller.app.db.SandboxesOf(ctx, s.key) })
}

// History lists the session's events.
func (s Session) History(ctx context.Context, query db.EventQuery) (db.Page[fleet.Event], error) {
	query.Tenant = s.key.Tenant
	query.Session = s.key.ID
	return s.caller.Events().List(ctx, query)
}

// Lookers sums up who has opened the session's files.
func (s Session) Lookers(ctx context.Context) ([]auth.Looker, error) {
	return with(s, auth.ReadAudit, func() ([]auth.Looker, error) { return s.caller.app.db.Lookers(ctx, s.key) })
}
