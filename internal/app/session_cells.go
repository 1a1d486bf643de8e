package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// RunCell resolves the session, runs a cell and visits its output. Revoking the caller interrupts it.
func (s Session) RunCell(
	ctx context.Context,
	req fleet.CellRequest,
	visit func(process.Chunk) error,
) (fleet.CommandRun, fleet.Resolution, error) {
	if err := s.Require(auth.Work); err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	ctx, release := s.caller.Watch(ctx)
	defer release()
	run, res, err := s.engine().Commands.RunCell(ctx, s.key, req, s.caller.Actor(), visit)
	return run, res, revokedOr(ctx, err)
}

// Contexts lists where the session's cells can run.
func (s Session) Contexts(ctx context.Context) (fleet.Contexts, error) {
	return with(s, auth.Work, func() (fleet.Contexts, error) {
		session, err := s.Get(ctx)
		return session.AllContexts(), err
	})
}

// CreateContext adds a context with a new id.
func (s Session) CreateContext(ctx context.Context, language cell.Language, dir workspace.Path) (fleet.Context, error) {
	return with(s, auth.Work, func() (fleet.Context, error) {
		return s.engine().Commands.CreateContext(ctx, s.key, language, dir, s.caller.Actor())
	})
}

// RestartContext gives up a context's variables, and ends its cells.
func (s Session) RestartContext(ctx context.Context, id process.ContextID) error {
	if err := s.Require(auth.Work); err != nil {
		return err
	}
	return s.engine().Commands.RestartContext(ctx, s.key, id, s.caller.Actor())
}

// RemoveContext ends a context's cells, and forgets it.
func (s Session) RemoveContext(ctx context.Context, id process.ContextID) error {
	if err := s.Require(auth.Work); err != nil {
		return err
	}
	return s.engine().Commands.RemoveContext(ctx, s.key, id, s.caller.Actor())
}
