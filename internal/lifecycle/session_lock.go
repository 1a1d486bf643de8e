package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// sessionLock is the exclusive right, across replicas, to create, adopt, pause, resume
// or restore a session's sandbox. Ending and reclaiming take no lock, so that
// they work on a session that is stuck: they move its epoch on instead, and the
// holder's next commit fails.
type sessionLock struct {
	sessions *Sessions
	ctx      context.Context
	lease    fleet.Lease
	flight   *flight
	cause    fleet.Cause
	// session is as of the holder's latest commit.
	session fleet.Session
}

func (s *Sessions) withLock(
	ctx context.Context,
	take leaseFunc,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*sessionLock) error,
) error {
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return err
	}
	return withLease(ctx, take, sessionLease(key), func(ctx context.Context, lease fleet.Lease) error {
		session, err := s.db.Get(ctx, key)
		if err != nil {
			return err
		}
		if err := session.CheckUsable(); err != nil {
			return err
		}
		if session.Doing == fleet.Removing {
			return fleet.ErrInterrupted
		}
		l := &sessionLock{sessions: s, lease: lease, cause: cause, session: session}
		l.ctx, l.flight = s.inFlight.start(ctx, key, session.Epoch, "")
		defer s.inFlight.finish(l.flight)
		err = fn(l)
		if err != nil && l.ctx.Err() != nil && !errors.Is(err, errCreateCancelled) {
			return context.Cause(l.ctx)
		}
		return err
	})
}

// commit changes the session, unless something has interrupted the holder.
func (l *sessionLock) commit(fn func(*change) error) error {
	swapped := false
	session, err := l.sessions.db.commitUnder(l.ctx, l.lease, l.session.Key, l.cause, func(c *change) error {
		if c.session.Epoch != l.session.Epoch {
			return fleet.ErrInterrupted
		}
		before := c.session
		if err := fn(c); err != nil {
			return err
		}
		swapped = swapsFiles(before, c.session)
		l.flight.epoch.Store(c.session.Epoch)
		return nil
	})
	if err == nil {
		l.session = session
	}
	// Without the database, only the store can say that a new sandbox was filled, that callers must be told
	// of other files, and which checkpoint the session goes on from. A commit that failed may have landed.
	if swapped && (err != nil || mustWriteStoreFirst(session)) {
		l.sessions.checkpoints.writeStoreNow(l.ctx, l.session.Key)
	}
	return err
}

// refresh reads the session again, after something else may have changed it.
func (l *sessionLock) refresh() error {
	session, err := l.sessions.db.Get(l.ctx, l.session.Key)
	if err != nil {
		return err
	}
	if session.Epoch != l.session.Epoch {
		return fleet.ErrInterrupted
	}
	l.session = session
	return nil
}

// maxTries bounds how often work starts over on a session that keeps changing.
const maxTries = 8

// withLockRetrying waits for the lock and runs fn, starting over if it is interrupted.
func (s *Sessions) withLockRetrying(
	ctx context.Context,
	key fleet.SessionKey,
	cause fleet.Cause,
	fn func(*sessionLock) error,
) error {
	for range maxTries {
		if err := s.awaitRemoval(ctx, key); err != nil {
			return err
		}
		if err := s.withLock(ctx, s.db.store.Lease, key, cause, fn); !fleet.Interrupted(err) {
			return err
		}
	}
	return fleet.SandboxBusy(key, "keeps changing")
}

// awaitRemoval waits until the session's sandbox is no longer being archived
// for removal, and restarts that work if its process died.
func (s *Sessions) awaitRemoval(ctx context.Context, key fleet.SessionKey) error {
	pace := background.Pace{First: 10 * time.Millisecond, Most: 500 * time.Millisecond}
	return background.Until(ctx, pace, func() (bool, error) {
		session, err := s.db.Get(ctx, key)
		if err != nil || session.Doing != fleet.Removing {
			return true, err
		}
		s.removals.start(session.Binding())
		return false, nil
	})
}
