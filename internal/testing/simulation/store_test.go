package simulation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// storeRisk makes the database fail less often than a provider.
const storeRisk = 0.15

// store is the real store, with the scheduler ahead of its writes, its leases
// and the reads that decisions rest on.
type store struct {
	fleet.Store
	r *replica
}

func (s store) Update(ctx context.Context, fn func(fleet.Tx) error) error {
	return s.r.update(ctx, s.Store, nil, fn)
}

func (r *replica) update(ctx context.Context, via fleet.Updater, under *lease, fn func(fleet.Tx) error) error {
	outcome, err := r.wait(call{name: "commit", risk: storeRisk, point: commitPoint})
	switch {
	case err != nil:
		return err
	case under != nil && under.lapsed:
		return fleet.ErrLeaseLost
	case outcome == fails:
		return errInjected
	}
	err = via.Update(ctx, func(inner fleet.Tx) error { return fn(tx{inner, r}) })
	if outcome == misleads {
		return cmp.Or(err, errInjected)
	}
	return err
}

func (s store) Session(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	if err := s.r.pass(call{name: "read " + key.String()}); err != nil {
		return fleet.Session{}, err
	}
	return s.Store.Session(ctx, key)
}

func (s store) Sandbox(ctx context.Context, ref sandbox.Ref) (fleet.Sandbox, error) {
	if err := s.r.pass(call{name: "read " + string(ref.ID)}); err != nil {
		return fleet.Sandbox{}, err
	}
	return s.Store.Sandbox(ctx, ref)
}

func (s store) Lease(ctx context.Context, name string) (fleet.Lease, error) {
	held := func(l *lease) bool { return l.name == name }
	return s.lease(ctx, name, func() bool { return ctx.Err() != nil || !slices.ContainsFunc(s.r.w.leases, held) })
}

func (s store) TryLease(ctx context.Context, name string) (fleet.Lease, error) {
	return s.lease(ctx, name, nil)
}

func (s store) lease(ctx context.Context, name string, ready func() bool) (fleet.Lease, error) {
	if _, err := s.r.wait(call{name: "lease " + name, ready: ready}); cmp.Or(err, ctx.Err()) != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	inner, err := s.Store.TryLease(ctx, name)
	if err != nil {
		return nil, err
	}
	l := &lease{Lease: inner, r: s.r, name: name}
	s.r.w.locked(func() { s.r.w.leases = append(s.r.w.leases, l) })
	return l, nil
}

// lease can lapse without its holder knowing, as a stalled replica's does.
type lease struct {
	fleet.Lease
	r      *replica
	name   string
	lapsed bool
}

func (l *lease) Update(ctx context.Context, fn func(fleet.Tx) error) error {
	return l.r.update(ctx, l.Lease, l, fn)
}

func (l *lease) Release() {
	w := l.r.w
	w.locked(func() {
		if !l.lapsed {
			l.lapsed = true
			l.Lease.Release()
			w.leases = slices.DeleteFunc(w.leases, func(other *lease) bool { return other == l })
		}
	})
}

// tx notes which sessions a transaction touches, so that only they are read again.
type tx struct {
	fleet.Tx
	r *replica
}

func (t tx) PutSession(session fleet.Session) error {
	// After a restored database, a scan takes in the activity that the store knows of.
	if t.r.onlyLooks && !t.r.w.forgetful {
		if before, _ := t.Session(session.Key); !before.LastActive.Equal(session.LastActive) {
			t.r.w.violate("looking counted as activity in %s", session.Key)
		}
	}
	t.r.w.touched(session.Key)
	return t.Tx.PutSession(session)
}

func (t tx) PutSandbox(row fleet.Sandbox) error {
	before, _ := t.Sandbox(row.Ref)
	session, _ := t.Session(row.Session)
	begins := row.Removal.Phase == fleet.PhaseDeleting && before.Removal.Phase != fleet.PhaseDeleting
	if begins && !row.LastBound.IsZero() && session.Hold.Active(time.Now()) && row.Removal.Loss != fleet.LossRolledBack {
		t.r.w.violate("%s is to be deleted, though %s is on hold", row.Ref.ID, row.Session)
	}
	t.r.w.touched(row.Session)
	return t.Tx.PutSandbox(row)
}

func (t tx) PutCheckpoint(archive fleet.Checkpoint) error {
	t.r.w.touched(archive.Session)
	return t.Tx.PutCheckpoint(archive)
}

func (t tx) Append(event fleet.Event) error {
	t.r.w.touched(event.Session)
	return t.Tx.Append(event)
}
