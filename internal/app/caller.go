package app

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Caller is a person or a program, with all that it may ask for.
type Caller struct {
	auth.Principal
	app *App
	// seesErrors is set once a look at the texts of failures is in the audit.
	seesErrors bool
}

// As returns the caller for a principal. The zero principal is refused everything.
func (a *App) As(who auth.Principal) Caller { return Caller{Principal: who, app: a} }

// Anonymous keeps the role and tenants, and drops the name and credential. What it
// is shown can be shared among all who have the same grant, and the same [Caller.SeesErrors].
func (c Caller) Anonymous() Caller {
	c.Principal = auth.Principal{Grant: c.Grant}
	return c
}

// AsAssistant returns the caller as a program that looks for a person.
func (c Caller) AsAssistant() Caller {
	c.Assistant = true
	return c
}

// Now returns the time by the engine's clock.
func (c Caller) Now() time.Time { return c.app.Now() }

// Require refuses a caller who lacks a right.
func (c Caller) Require(right auth.Right) error { return auth.Check(c.Principal, right) }

// Watch returns a context that ends when the caller is signed out or revoked.
func (c Caller) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	return c.app.auth.Watch(ctx, c.Principal)
}

// SignOut ends a person's sign-in.
func (c Caller) SignOut(ctx context.Context) error { return c.app.auth.SignOut(ctx, c.Principal) }

// cause credits a change to the caller.
func (c Caller) cause(reason string) fleet.Cause {
	return fleet.Cause{Actor: c.Actor(), Reason: strings.TrimSpace(reason)}
}

// revokedOr names the true cause if work failed because its caller was revoked.
func revokedOr(watched context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(watched), auth.ErrRevoked) {
		return auth.ErrRevoked
	}
	return err
}

// checker is a caller, or a caller with a session.
type checker interface{ Require(auth.Right) error }

// with runs do if the caller has a right.
func with[T any](c checker, right auth.Right, do func() (T, error)) (none T, err error) {
	if err := c.Require(right); err != nil {
		return none, err
	}
	return do()
}
