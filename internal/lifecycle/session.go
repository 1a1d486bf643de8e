package lifecycle

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Sessions keeps each session bound to one sandbox, from its first use to its end.
type Sessions struct {
	db              *DB
	settings        *settings.Current
	jobs            *background.Runner
	checkpointStore CheckpointStore
	guard           *RollbackGuard
	imports         *Imports
	health          *health
	renewals        *renewals
	inFlight        *inFlight
	recentChecks    *recentChecks
	deployment      fleet.Deployment
	settle          time.Duration
	log             *slog.Logger
	now             func() time.Time

	checkpoints *Checkpoints
	removals    *removals
	setups      Setups
	limits      *limits
	resolves    singleflight.Group
	// halted holds each [halt] that this replica has made.
	halted sync.Map
}

// Setups makes sandboxes ready for work. A setup is a command, so the package that runs commands does it.
type Setups interface {
	// SetUp makes the session's running sandbox ready.
	SetUp(ctx context.Context, key fleet.SessionKey) error
	// KeepServing starts the session's service if it is down. It wakes nothing, and is not activity.
	KeepServing(ctx context.Context, key fleet.SessionKey) error
	// SetUpAhead runs a profile's setup in a sandbox that is not the session's yet.
	SetUpAhead(ctx context.Context, session fleet.Session, profile fleet.Profile, in sandbox.Ref) error
}

// UseSetups says what runs the setups. It must be called before the first resolve.
func (s *Sessions) UseSetups(setups Setups) { s.setups = setups }

// Get returns a session, ended or not.
func (s *Sessions) Get(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	return s.db.Get(ctx, key)
}

// Put creates a session or updates its details. It makes no sandbox.
func (s *Sessions) Put(
	ctx context.Context,
	key fleet.SessionKey,
	details fleet.SessionDetails,
	actor fleet.Actor,
) (session fleet.Session, created bool, err error) {
	return s.PutE2B(ctx, key, details, actor, func(E2BRecord) error { return nil })
}

// PutE2B is Put, and calls after in the same transaction.
func (s *Sessions) PutE2B(
	ctx context.Context,
	key fleet.SessionKey,
	details fleet.SessionDetails,
	actor fleet.Actor,
	after func(E2BRecord) error,
) (session fleet.Session, created bool, err error) {
	if err := details.Check(); err != nil {
		return fleet.Session{}, false, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Session{}, false, err
	}
	if details.Profile != "" && !s.settings.Load().HasProfile(details.Profile) {
		if err := s.db.LoadTemplates(ctx); err != nil {
			return fleet.Session{}, false, err
		}
	}
	env, err := s.sealEnv(ctx, key, details)
	if err != nil {
		return fleet.Session{}, false, err
	}
	own, err := s.sealOutbound(ctx, key, details.Outbound)
	if err != nil {
		return fleet.Session{}, false, err
	}
	session, err = s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		created = !c.known
		if created {
			c.createSession(c.settings.DefaultFor(key.Tenant))
		}
		if err := c.checkWork(); err != nil {
			return err
		}
		before := c.session
		if err := s.changeProfile(c, details, created); err != nil {
			return err
		}
		details.Apply(&c.session)
		if details.Env != nil {
			c.session.Env = env
		}
		if details.Outbound != nil {
			if err := s.narrow(c, *details.Outbound, own); err != nil {
				return err
			}
		}
		// Its new user may be suspended too.
		if err := c.checkNotSuspended(c.session.User); err != nil {
			return err
		}
		switch {
		case created:
			c.Emit(fleet.Event{Type: fleet.EventSessionCreated})
		case !sameDetails(before, c.session) || before.Provider != c.session.Provider:
			c.Emit(fleet.Event{Type: fleet.EventSessionUpdated})
		}
		return after(c)
	})
	return session, created && err == nil, err
}

// sealEnv seals the environment in details, if there is one. The session need not exist yet.
func (s *Sessions) sealEnv(
	ctx context.Context,
	key fleet.SessionKey,
	details fleet.SessionDetails,
) (fleet.Sealed, error) {
	if details.Env == nil {
		return "", nil
	}
	session, err := s.db.SessionIfAny(ctx, key)
	if err != nil {
		return "", err
	}
	session.Key = key
	return s.settings.Profiles().Seal(session, details.Env)
}

func (s *Sessions) changeProvider(c *change, to sandbox.ProviderName) error {
	switch {
	case to == c.session.Provider:
		return nil
	case !c.settings.Admits(to, c.session.Key.Tenant):
		return errs.Invalid("provider %q is not configured", to).WithRemedy("Leave it out to use the default provider.")
	case c.session.IsBound() || c.session.Attempt != "":
		return errs.Invalid("provider cannot change to %q: the session has a sandbox on %q", to, c.session.Provider).
			WithRemedy("Reclaim the sandbox first, then change the provider and restore its archive.")
	}
	c.relocate(to)
	return nil
}
