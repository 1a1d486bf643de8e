package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// sessionOf returns the session that labels name: ours, a watched one, or none. Whoever owns a
// provider's account can write any labels there, so they count only for the tenants that it is for.
func (s *Scans) sessionOf(prov *settings.Provider, labels sandbox.Labels) fleet.SessionKey {
	if key := s.namedBy(prov, labels); prov.Limit.Admits(key.Tenant) {
		return key
	}
	return fleet.SessionKey{}
}

func (s *Scans) namedBy(prov *settings.Provider, labels sandbox.Labels) fleet.SessionKey {
	if key, ours := s.deployment.Owner(labels); ours {
		return key
	}
	return prov.WatchedSession(labels)
}

// RecheckSoon has a sandbox checked soon, without waiting for the next scan.
func (s *Scans) RecheckSoon(ref sandbox.Ref) {
	if prov := s.settings.Configured(ref.Provider); prov != nil {
		s.jobs.Start("recheck/"+ref.String(), func(ctx context.Context) error {
			return s.recheck(ctx, prov, ref.ID)
		})
	}
}

// recheck asks for one sandbox by id, and records what has changed.
func (s *Scans) recheck(ctx context.Context, prov *settings.Provider, id sandbox.ID) error {
	ref := sandbox.Ref{Provider: prov.Name, ID: id}
	before, err := s.db.Sandbox(ctx, ref)
	if err != nil && !errors.Is(err, fleet.ErrNoRecord) {
		return err
	}
	remote, err := prov.GetInBulk(ctx, id)
	if err != nil {
		return err
	}
	key := cmp.Or(before.Session, s.sessionOf(prov, remote.Labels))
	// Other programs' containers come and go: the scan notes those that stay.
	stranger := before.Ref.IsZero() && key.IsZero()
	unchanged := remote.State == cmp.Or(before.State, sandbox.StateGone) && key == before.Session
	if stranger || unchanged {
		return nil
	}
	if before.Class == fleet.ClassBound && !remote.State.Usable() && !before.Unfinished() {
		if err := s.imports.readBeforeLoss(ctx, key, s.guard.doubt(ctx) != nil); err != nil {
			return err
		}
	}
	var erased erasedKeys
	if before.Ref.IsZero() || before.State == sandbox.StateGone {
		if erased, err = s.erasedAmong(ctx, prov, []sandbox.Remote{remote}); err != nil {
			return err
		}
	}
	_, err = s.db.commit(ctx, key, byScan(), func(c *change) error {
		row, found := c.Sandbox(ref)
		switch {
		case row.Version != before.Version || row.Unfinished():
			// Whoever changed the row since, or is removing it, knows better.
		case !found || row.State == sandbox.StateGone:
			s.recordNew(c, prov, remote, erased) // What it leaves, the next scan records.
		case key != row.Session && c.watch(&row, prov.Watch, remote.Labels):
			c.putState(row, remote.State)
			c.followWatched()
		case row.State == remote.State,
			row.Ref == c.session.Binding() && c.session.Doing != "" && remote.State.Usable():
			// It is our own pause or archive, which will record itself.
		case !c.notePause(remote):
			row, _ = c.Sandbox(ref)
			c.recordRemote(row, remote)
		}
		return nil
	})
	if err == nil && before.Class == fleet.ClassBound && remote.State == sandbox.StateDead {
		// Saved now, its files can be read before anyone resolves the session.
		s.jobs.Start(sessionLease(key), func(ctx context.Context) error {
			return s.sessions.withLock(ctx, s.db.store.TryLease, key, fleet.BySystem(), (*sessionLock).archiveDead)
		})
	}
	return err
}

// FollowChanges re-checks each sandbox that a provider tells of. A lost
// connection is not reported: the scan shows the outage, and covers the gap.
func (s *Scans) FollowChanges(ctx context.Context, prov *settings.Provider) {
	_ = prov.Notifier.Changes(ctx, func(id sandbox.ID) {
		// One change brings a burst of notices, so let its last state arrive first.
		s.jobs.Spawn(func(ctx context.Context) error {
			if err := background.Sleep(ctx, 250*time.Millisecond); err != nil {
				return err
			}
			return s.recheck(ctx, prov, id)
		})
	})
}
