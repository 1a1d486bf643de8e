package app

import (
	"context"
	"io"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/upload"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Write resolves the session, and replaces a file. For a long upload, pass a context from [Caller.Watch].
func (s Session) Write(
	ctx context.Context,
	path workspace.Path,
	content io.Reader,
) (workspace.Entry, fleet.Resolution, error) {
	if err := s.Require(auth.Work); err != nil {
		return workspace.Entry{}, fleet.Resolution{}, err
	}
	entry, res, err := s.engine().Files.Write(ctx, s.key, path, content, s.caller.Actor())
	return entry, res, revokedOr(ctx, err)
}

// Remove deletes a file or a folder.
func (s Session) Remove(ctx context.Context, path workspace.Path) error {
	if err := s.Require(auth.Work); err != nil {
		return err
	}
	return s.engine().Files.Remove(ctx, s.key, path, s.caller.Actor())
}

// WriteFolder resolves the session, and unpacks a tar or a zip into a folder.
func (s Session) WriteFolder(
	ctx context.Context,
	dir workspace.Path,
	body io.Reader,
) (upload.Totals, fleet.Resolution, error) {
	if err := s.Require(auth.Work); err != nil {
		return upload.Totals{}, fleet.Resolution{}, err
	}
	session, err := s.Get(ctx)
	if err != nil {
		return upload.Totals{}, fleet.Resolution{}, err
	}
	if err := session.CheckWork(); err != nil {
		return upload.Totals{}, fleet.Resolution{}, err
	}
	if err := s.caller.app.reserve.AllowGrowth(); err != nil {
		return upload.Totals{}, fleet.Resolution{}, err
	}
	folder, err := upload.Read(body, dir)
	if err != nil {
		return upload.Totals{}, fleet.Resolution{}, revokedOr(ctx, err)
	}
	defer folder.Close()
	res, err := s.engine().Files.Unpack(ctx, s.key, dir, folder.Walk, s.caller.Actor())
	return folder.Totals, res, revokedOr(ctx, err)
}

// Look resolves the session, and records what its agent does in look as a step that changes nothing.
func (s Session) Look(ctx context.Context, step string, look func() error) (fleet.Resolution, error) {
	return with(s, auth.Work, func() (fleet.Resolution, error) {
		return s.engine().Files.Look(ctx, s.key, step, s.caller.Actor(), look)
	})
}
