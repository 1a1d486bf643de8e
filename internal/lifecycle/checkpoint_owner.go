package lifecycle

import (
	"context"
	"errors"
	"maps"

	"github.com/sandboard/sandboard/internal/fleet"
)

// The store says whose each checkpoint is, so that saved work outlives the database.

func sameDetails(a, b fleet.Session) bool {
	return a.User == b.User && a.Title == b.Title && maps.Equal(a.Labels, b.Labels) && a.Profile == b.Profile && a.Env == b.Env &&
		a.E2B.ID == b.E2B.ID && a.E2B.Paused == b.E2B.Paused && a.E2B.TimedOut == b.E2B.TimedOut
}

func sameHold(a, b fleet.Hold) bool {
	return a.Until.Equal(b.Until) && a.By == b.By && a.Reason == b.Reason
}

// sameOwner leaves RestoreFrom out: a new checkpoint speaks for itself.
func sameOwner(a, b fleet.Session) bool {
	return sameDetails(a, b) && sameHold(a.Hold, b.Hold) && a.Provider == b.Provider && a.Ended.Equal(b.Ended) && a.Generation == b.Generation && a.Loss == b.Loss
}

// noteOwnerChange ends every change. A date that the change has set itself stands.
func (c *change) noteOwnerChange(before fleet.Session) {
	saving := &c.session.Saving
	if !sameDetails(before, c.session) && saving.DetailsAt.Equal(before.Saving.DetailsAt) {
		saving.DetailsAt = c.now
	}
	if !sameHold(before.Hold, c.session.Hold) && saving.HoldAt.Equal(before.Saving.HoldAt) {
		saving.HoldAt = c.now
	}
	saving.OwnerStale = saving.Stored && (saving.OwnerStale || !sameOwner(before, c.session))
}

// writeOwner brings the store's word on a session up to date. It reads that first,
// in case it is the database that is behind.
func (s *Saves) writeOwner(ctx context.Context, key fleet.SessionKey) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	return withLease(ctx, s.store.Lease, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		session, err := s.session(ctx, key)
		if err != nil || !session.Saving.OwnerStale {
			return err
		}
		news, err := s.takeInNews(ctx, lease, key, bySystem(), nil)
		if err != nil {
			return err
		}
		if session, err = s.session(ctx, key); err != nil {
			return err
		}
		if news.hasRows && session.Saving.Stored {
			if err := s.saved(key).WriteOwner(ctx, session.Owner(s.now())); err != nil {
				return err
			}
		}
		_, err = s.commit(ctx, lease, key, bySystem(), func(c *change) error {
			if sameOwner(session, c.session) && session.RestoreFrom == c.session.RestoreFrom {
				c.session.Saving.OwnerStale = false
			}
			return nil
		})
		return err
	})
}

// writeOwnerNow is for a change that protects files. If it is slow or fails, the background catches up.
func (s *Saves) writeOwnerNow(ctx context.Context, key fleet.SessionKey) {
	ctx, cancel := context.WithTimeout(ctx, markEvery)
	defer cancel()
	_ = s.detached(ctx, func(ctx context.Context) error { return s.writeOwner(ctx, key) })
}

// claim gives a zip of an earlier release its owner.
func (s *Saves) claim(ctx context.Context, zip fleet.Checkpoint) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	return withLease(ctx, s.store.Lease, storeLease(zip.Session), func(ctx context.Context, lease fleet.Lease) error {
		zip, err := s.store.Checkpoint(ctx, zip.ID)
		if err != nil || !zip.Ready || !zip.Ownerless {
			return unless(errors.Is(err, fleet.ErrNoRecord), err)
		}
		session, err := s.sessionIfAny(ctx, zip.Session)
		if err != nil {
			return err
		}
		session.Key, zip.Format = zip.Session, fleet.FormatZip
		if err := s.saved(zip.Session).Claim(ctx, zip, session.Owner(zip.Created)); err != nil {
			return err
		}
		_, err = s.commit(ctx, lease, zip.Session, bySystem(), func(c *change) error {
			stored, err := c.tx.Checkpoint(zip.ID)
			stored.Ownerless, stored.Format = false, fleet.FormatZip
			c.session.Saving.Stored, c.session.Saving.OwnerStale = true, true
			return errors.Join(err, c.tx.PutCheckpoint(stored))
		})
		return err
	})
}
