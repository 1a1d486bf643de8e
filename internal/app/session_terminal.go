package app

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
	"github.com/sandboard/sandboard/internal/process"
)

// TerminalIdle is how long a terminal stays with nothing typed.
const TerminalIdle = work.TerminalIdle

// errOthersTerminal refuses anyone but the person who opened a terminal, because the audit names only that person.
var errOthersTerminal = errs.Errorf(errs.CodeForbidden, "only the person who opened a terminal may use it").
	WithRemedy("Open one of your own.")

// OpenTerminal starts a recorded shell in a running sandbox.
func (s Session) OpenTerminal(ctx context.Context, reason string) (fleet.CommandRun, error) {
	return with(s, auth.Terminal, func() (fleet.CommandRun, error) {
		return s.engine().Commands.OpenTerminal(ctx, s.key, process.Size{Cols: 100, Rows: 30}, s.caller.cause(reason))
	})
}

// IsOwnTerminal reports whether the command is a terminal that the caller opened.
func (c Command) IsOwnTerminal() bool {
	return c.Terminal && c.session.caller.IsPerson() && c.Actor == c.session.caller.Name
}

// Attach returns the output of the caller's own terminal, whose opening was the
// look. If its context ends because the caller is revoked, the shell is killed.
func (c Command) Attach() (Output, error) {
	if !c.IsOwnTerminal() {
		return nil, errOthersTerminal
	}
	return func(ctx context.Context, from int64, visit func(process.Chunk) error) (fleet.CommandRun, error) {
		run, err := c.output(true)(ctx, from, visit)
		if errors.Is(context.Cause(ctx), auth.ErrRevoked) {
			err = errors.Join(auth.ErrRevoked, c.session.engine().Commands.HangUp(c.CommandRun))
		}
		return run, err
	}, nil
}
