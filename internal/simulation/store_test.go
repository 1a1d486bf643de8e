package simulation

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// storeRisk makes the database fail less often than a provider.
const storeRisk = 0.15

// store is the real store, with the scheduler ahead of its writes, its leases
// and the reads that decisions rest on.
type store struct {
	lifecycle.Store
	r *replica
}

func (s store) Update(ctx context.Context, fn func(lifecycle.Tx) error) error {
	return s.r.update(ctx, s.Store, nil, fn)
}

func (r *replica) update(ctx context.Context, via lifecycle.Updater, under *lease, fn func(lifecycle.Tx) error) error {
	outcome, err := r.wait(call{name: "commit", risk: storeRisk})
	switch {
	case err != nil:
		return err
	case under != nil && under.lapsed:
		return lifecycle.ErrLeaseLost
	case outcome == fails:
		return errInjected
	}
	err = via.Update(ctx, func(inner lifecycle.Tx) error { return fn(tx{inner, r}) })
	if outcome == misleads {
		return cmp.Or(err, errInjected)
	}
	return err
}

func (s store) Session(ctx context.Context, key lifecycle.SessionKey) (lifecycle.Session, error) {
	if err := s.r.pass("read "+key.String(), 0); err != nil {
		return lifecycle.Session{}, err
	}
	return s.Store.Session(ctx, key)
}

func (s store) Sandbox(ctx context.Context, ref lifecycle.SandboxRef) (lifecycle.Sandbox, error) {
	if err := s.r.pass("read "+string(ref.ID), 0); err != nil {
		return lifecycle.Sandbox{}, err
	}
	return s.Store.Sandbox(ctx, ref)
}

func (s store) Lease(ctx context.Context, name string) (lifecycle.Lease, error) {
	held := func(l *lease) bool { return l.name == name }
	return s.lease(ctx, name, func() bool { return ctx.Err() != nil || !slices.ContainsFunc(s.r.w.leases, held) })
}

func (s store) TryLease(ctx context.Context, name string) (lifecycle.Lease, error) {
	return s.lease(ctx, name, nil)
}

func (s store) lease(ctx context.Context, name string, ready func() bool) (lifecycle.Lease, error) {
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
	lifecycle.Lease
	r      *replica
	name   string
	lapsed bool
}

func (l *lease) Update(ctx context.Context, fn func(lifecycle.Tx) error) error {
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
	lifecycle.Tx
	r *replica
}

func (t tx) PutSession(session lifecycle.Session) error {
	if before, _ := t.Session(session.Key); t.r.onlyLooks && !before.LastActive.Equal(session.LastActive) {
		t.r.w.violate("looking counted as activity in %s", session.Key)
	}
	t.r.w.touched(session.Key)
	return t.Tx.PutSession(session)
}

func (t tx) PutSandbox(row lifecycle.Sandbox) error {
	t.r.w.touched(row.Session)
	return t.Tx.PutSandbox(row)
}

func (t tx) PutArchive(archive lifecycle.Archive) error {
	t.r.w.touched(archive.Session)
	return t.Tx.PutArchive(archive)
}

func (t tx) Append(event lifecycle.Event) error {
	t.r.w.touched(event.Session)
	return t.Tx.Append(event)
}
