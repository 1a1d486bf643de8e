package e2bcompat

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// template finds a profile, or else a snapshot. For the tenant's default, both are zero.
func (s *Sandboxes) template(
	ctx context.Context,
	tenant fleet.Tenant,
	name string,
) (fleet.ProfileName, fleet.Checkpoint, error) {
	if fleet.ProfileName(name) == fleet.BaseProfile {
		return "", fleet.Checkpoint{}, nil
	}
	if !s.settings.Load().HasProfile(fleet.ProfileName(name)) {
		if err := s.db.LoadTemplates(ctx); err != nil {
			return "", fleet.Checkpoint{}, err
		}
	}
	if profile, found := s.settings.Profiles().Offered(tenant, fleet.ProfileName(name)); found {
		return profile.Name, fleet.Checkpoint{}, nil
	}
	snapshot, err := s.Snapshot(ctx, fleet.OneTenant(tenant), name)
	if errs.CodeOf(err) == errs.CodeNotFound && fleet.ProfileName(name) == fleet.InterpreterProfile {
		return "", fleet.Checkpoint{}, nil
	}
	return "", snapshot, err
}

// Snapshot finds a snapshot by its id, or the newest of a name.
func (s *Sandboxes) Snapshot(ctx context.Context, scope fleet.Scope, name string) (fleet.Checkpoint, error) {
	snapshot, err := s.db.Snapshot(ctx, scope, name)
	if errors.Is(err, fleet.ErrNoRecord) {
		return snapshot, fleet.TemplateNotFound(name).
			WithRemedy("Use base, a profile of the server's configuration, a template that you have built, or a snapshot.")
	}
	return snapshot, err
}

// TakeSnapshot saves the files as a checkpoint that is kept until it is deleted.
func (s *Sandboxes) TakeSnapshot(
	ctx context.Context,
	session fleet.Session,
	name string,
	actor fleet.Actor,
) (fleet.Checkpoint, error) {
	_, isProfile := s.settings.Profiles().Offered(session.Key.Tenant, fleet.ProfileName(name))
	if isProfile || fleet.ProfileName(name) == fleet.BaseProfile {
		return fleet.Checkpoint{}, errs.Invalid("name %q is that of a profile", name)
	}
	if _, unreadable := s.settings.ReadableProvider(session); unreadable != nil {
		if err := s.Use(ctx, session, actor); err != nil {
			return fleet.Checkpoint{}, err
		}
	}
	return s.checkpoints.TakeSnapshot(ctx, session.Key, name, fleet.Cause{Actor: actor})
}

// DeleteSnapshot turns a snapshot into an ordinary checkpoint, which expires in time. Its session may still need it.
func (s *Sandboxes) DeleteSnapshot(ctx context.Context, scope fleet.Scope, name string, actor fleet.Actor) error {
	snapshot, err := s.Snapshot(ctx, scope, name)
	if err != nil {
		return err
	}
	if _, single := scope.Single(); !single && string(snapshot.ID) != name {
		return errs.Invalid("several tenants may have a snapshot named %q", name).WithRemedy("Delete it by its id.")
	}
	return s.checkpoints.ReleaseSnapshot(ctx, snapshot, actor)
}
