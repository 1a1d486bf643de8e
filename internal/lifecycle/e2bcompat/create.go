package e2bcompat

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Create returns a session with a running sandbox. Calls that name the same session get the same one.
func (s *Sandboxes) Create(
	ctx context.Context,
	tenant fleet.Tenant,
	req fleet.E2BRequest,
	actor fleet.Actor,
) (fleet.Session, error) {
	key, err := fleet.ParseSessionKey(string(tenant), string(req.Session))
	if err := cmp.Or(err, fleet.CheckE2BTimeout(req.Timeout), detailsOf(req).Check()); err != nil {
		return fleet.Session{}, err
	}
	profile, snapshot, err := s.template(ctx, tenant, req.Template)
	if err != nil {
		return fleet.Session{}, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Session{}, err
	}
	release, err := s.sessions.Admit(ctx, key, detailsOf(req).User)
	if err != nil {
		return fleet.Session{}, err
	}
	defer release()
	session, err := s.db.SessionIfAny(ctx, key)
	switch {
	case err != nil:
	case session.Key.IsZero() && snapshot.ID != "":
		err = s.forkFor(ctx, snapshot, key, actor)
	case session.E2B.MayReopen && string(session.E2B.ID) != string(key.ID):
		err = s.sessions.Reopen(ctx, key, actor)
	}
	if err != nil {
		return fleet.Session{}, err
	}
	details := detailsOf(req)
	details.Profile = profile
	if !session.Key.IsZero() {
		details.Labels = settings.Overlay(session.Labels, req.Metadata)
	} else {
		// A snapshot's user and labels are not the new session's.
		details.User = cmp.Or(details.User, new(""))
		details.Title = cmp.Or(details.Title, new(""))
	}
	return s.open(ctx, key, req, details, actor)
}

func detailsOf(req fleet.E2BRequest) fleet.SessionDetails {
	details := fleet.SessionDetails{Labels: sandbox.Labels{}, Outbound: req.Outbound}
	maps.Copy(details.Labels, req.Metadata)
	if user, given := req.Metadata[sandbox.LabelUser]; given {
		details.User = &user
	}
	if title, given := req.Metadata[sandbox.LabelTitle]; given {
		details.Title = &title
	}
	if len(req.Env) > 0 {
		details.Env = req.Env
	}
	return details
}

// open gives a session an E2B id and a sandbox, and starts its timeout once the sandbox is ready.
func (s *Sandboxes) open(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.E2BRequest,
	details fleet.SessionDetails,
	actor fleet.Actor,
) (fleet.Session, error) {
	if details.Env != nil {
		session, err := s.db.SessionIfAny(ctx, key)
		if err != nil {
			return fleet.Session{}, err
		}
		had, _ := s.settings.Profiles().OwnEnv(session) // What cannot be read is replaced.
		details.Env = settings.Overlay(had, details.Env)
	}
	_, _, err := s.sessions.PutE2B(ctx, key, details, actor, func(rec lifecycle.E2BRecord) error {
		prov, err := s.settings.Provider(rec.NextProvider())
		if err != nil {
			return err
		}
		state := rec.E2B()
		if state.ID == "" {
			*state = fleet.E2B{ID: req.ID, Template: req.Template, Started: rec.Now()}
		}
		state.E2BLifecycle = req.E2BLifecycle
		state.Ports = *cmp.Or(req.Ports, &state.Ports)
		extendTimeout(rec, req.Timeout) // The sandbox must time out even if its caller leaves now.
		return prov.CanHost()
	})
	if err != nil {
		return fleet.Session{}, err
	}
	return s.startTimeout(ctx, key, req.Timeout, actor, func() error {
		_, err := s.sessions.Resolve(ctx, key, actor)
		return err
	})
}

// forkFor forks a checkpoint into a new session. A conflict is no error: another caller made that session first.
func (s *Sandboxes) forkFor(ctx context.Context, from fleet.Checkpoint, key fleet.SessionKey, actor fleet.Actor) error {
	_, err := s.checkpoints.Fork(ctx, from.Session, key.ID, from.ID, fleet.Cause{Actor: actor})
	if errs.CodeOf(err) == errs.CodeConflict {
		return nil
	}
	return err
}

// Fork makes a sandbox for each id, from the session's files as they are now.
func (s *Sandboxes) Fork(
	ctx context.Context,
	key fleet.SessionKey,
	ids []fleet.E2BID,
	timeout time.Duration,
	actor fleet.Actor,
) ([]fleet.E2BFork, error) {
	if err := fleet.CheckE2BTimeout(timeout); err != nil {
		return nil, err
	}
	source, from, err := s.checkpoints.ForkPoint(ctx, key, "", fleet.Cause{Actor: actor})
	if err != nil {
		return nil, err
	}
	labels := settings.Overlay(sandbox.Labels{}, source.Labels)
	delete(labels, sandbox.LabelSession)
	forks := make([]fleet.E2BFork, len(ids))
	for i, id := range ids {
		req := fleet.E2BRequest{
			ID:           id,
			Template:     source.E2B.Template,
			Timeout:      timeout,
			Ports:        &source.E2B.Ports,
			E2BLifecycle: source.E2B.E2BLifecycle,
		}
		forks[i].Session, forks[i].Err = s.openFork(ctx, from, req, fleet.SessionDetails{User: &source.User, Labels: labels}, actor)
	}
	return forks, nil
}

func (s *Sandboxes) openFork(
	ctx context.Context,
	from fleet.Checkpoint,
	req fleet.E2BRequest,
	details fleet.SessionDetails,
	actor fleet.Actor,
) (fleet.Session, error) {
	key := fleet.SessionKey{Tenant: from.Session.Tenant, ID: fleet.SessionID(req.ID)}
	release, err := s.sessions.Admit(ctx, key, details.User)
	if err != nil {
		return fleet.Session{}, err
	}
	defer release()
	if err := s.forkFor(ctx, from, key, actor); err != nil {
		return fleet.Session{}, err
	}
	return s.open(ctx, key, req, details, actor)
}
