package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// turn is the exclusive right, across replicas, to create, adopt, pause, resume
// or restore a session's sandbox. Ending and reclaiming take no turn, so that
// they work on a session that is stuck: they move its epoch on instead, and the
// turn's next commit fails.
type turn struct {
	s     *Service
	ctx   context.Context
	lease Lease
	work  *work
	cause Cause
	// session is as of the turn's latest commit.
	session Session
}

type leaseFunc func(ctx context.Context, name string) (Lease, error)

func sessionLease(key SessionKey) string { return "session/" + key.String() }
func sandboxLease(ref SandboxRef) string { return "sandbox/" + ref.String() }

// holding runs fn under a lease, with a context that ends if the lease is lost.
func holding(ctx context.Context, take leaseFunc, name string, fn func(context.Context, Lease) error) error {
	lease, err := take(ctx, name)
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-lease.Lost():
			cancel(ErrLeaseLost)
		case <-ctx.Done():
		}
	}()
	return fn(ctx, lease)
}

func (s *Service) withTurn(ctx context.Context, take leaseFunc, key SessionKey, cause Cause, fn func(*turn) error) error {
	return holding(ctx, take, sessionLease(key), func(ctx context.Context, lease Lease) error {
		session, err := s.Session(ctx, key)
		if err != nil {
			return err
		}
		if err := session.usable(); err != nil {
			return err
		}
		if session.Doing == Removing {
			return errInterrupted
		}
		t := &turn{s: s, lease: lease, cause: cause, session: session}
		t.ctx, t.work = s.work.start(ctx, key, session.Epoch, "")
		defer s.work.finish(t.work)
		err = fn(t)
		if err != nil && t.ctx.Err() != nil && !errors.Is(err, errCreateCalledOff) {
			return context.Cause(t.ctx)
		}
		return err
	})
}

// commit changes the session, unless something has overtaken the turn.
func (t *turn) commit(fn func(*change) error) error {
	session, err := t.s.commit(t.ctx, t.lease, t.session.Key, t.cause, func(c *change) error {
		if c.session.Epoch != t.session.Epoch {
			return errInterrupted
		}
		if err := fn(c); err != nil {
			return err
		}
		t.work.epoch.Store(c.session.Epoch)
		return nil
	})
	if err == nil {
		t.session = session
	}
	return err
}

// overtaken reports whether work failed only because something else got there first.
func overtaken(err error) bool {
	return errors.Is(err, errInterrupted) || errors.Is(err, ErrLeaseLost)
}

// maxTries bounds how often work starts over on a session that keeps changing.
const maxTries = 8

// takeTurn waits for a turn and runs fn, starting over if it is overtaken.
func (s *Service) takeTurn(ctx context.Context, key SessionKey, cause Cause, fn func(*turn) error) error {
	for range maxTries {
		if err := s.awaitRemoval(ctx, key); err != nil {
			return err
		}
		if err := s.withTurn(ctx, s.store.Lease, key, cause, fn); !overtaken(err) {
			return err
		}
	}
	return sandboxBusy(key, "keeps changing")
}

// awaitRemoval waits until the session's sandbox is no longer being archived
// for removal, and restarts that work if its process died.
func (s *Service) awaitRemoval(ctx context.Context, key SessionKey) error {
	for wait := 0; ; wait++ {
		session, err := s.Session(ctx, key)
		if err != nil || session.Doing != Removing {
			return err
		}
		s.startRemoval(session.Binding())
		if err := sleep(ctx, backoff(wait, 10*time.Millisecond, 500*time.Millisecond)); err != nil {
			return err
		}
	}
}

func sandboxBusy(key SessionKey, format string, args ...any) *Error {
	return Errorf(CodeSandboxBusy, "the sandbox of session %s %s", key.ID, fmt.Sprintf(format, args...)).
		WithRemedy("Try again in a moment.")
}
