package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// The store says whose each checkpoint is, and what was decided about each session, so
// that both outlive the database. A change marks the store stale, and the background
// writes it within a second. What must not wait that long calls writeStoreNow.

// flushWait is how long a change waits for the store to hear of it, before it leaves that to the background.
const flushWait = 2 * time.Second

func sameDetails(a, b fleet.Session) bool {
	sameE2B := a.E2B.ID == b.E2B.ID && a.E2B.Paused == b.E2B.Paused && a.E2B.MayReopen == b.E2B.MayReopen && a.E2B.Ports == b.E2B.Ports
	sameNames := a.User == b.User && a.Title == b.Title && maps.Equal(a.Labels, b.Labels)
	return sameNames && sameE2B && a.Profile == b.Profile && a.Env == b.Env && a.Outbound.Equal(b.Outbound)
}

func sameHold(a, b fleet.Hold) bool {
	return a.Until.Equal(b.Until) && a.By == b.By && a.Reason == b.Reason
}

func sameEnd(a, b fleet.Session) bool {
	return a.Ended.Equal(b.Ended) && a.E2B.MayReopen == b.E2B.MayReopen
}

func sameBinding(a, b fleet.Session) bool {
	return a.Provider == b.Provider && a.Sandbox == b.Sandbox && a.LastSandbox == b.LastSandbox && a.Loss == b.Loss
}

// swapsFiles reports whether a change bound a new sandbox, or began or ended the writing of a rewind.
func swapsFiles(before, after fleet.Session) bool {
	return after.IsBound() && (after.Generation != before.Generation || endsRewind(before, after))
}

func endsRewind(before, after fleet.Session) bool {
	return before.Rewind.Checkpoint != "" && after.Rewind.Checkpoint == ""
}

// sameOwner leaves RestoreFrom out: a new checkpoint speaks for itself.
func sameOwner(a, b fleet.Session) bool {
	return sameDetails(a, b) && sameHold(a.Hold, b.Hold) && sameEnd(a, b) && sameBinding(a, b) &&
		a.Generation == b.Generation
}

// changesUnsavedBinding reports whether the decisions must say which sandbox and generation a session has.
// Its owner says that too, but comes and goes with its checkpoints.
func changesUnsavedBinding(before, after fleet.Session) bool {
	if after.RestoreFrom != "" || after.LastSandbox == "" || after.Watched {
		return false
	}
	return before.RestoreFrom != "" || !sameBinding(before, after) || before.Generation != after.Generation
}

// mustWriteStoreFirst reports whether the store must hear of a session's present files before a caller gets them.
// A first, empty sandbox replaces none that an old database could go back to, so nobody waits for that.
func mustWriteStoreFirst(session fleet.Session) bool {
	return session.Saving.OwnerStale || session.Saving.DecisionsStale && session.Generation > 1
}

// dateChanges ends every change. It dates what the store must hear of, and marks the store stale.
func (c *change) dateChanges(before fleet.Session) {
	s := &c.session
	saving := &c.session.Saving
	c.dateIf(!sameDetails(before, *s), &saving.DetailsAt, before.Saving.DetailsAt)
	c.dateIf(s.LastSandbox != "" && !sameBinding(before, *s), &s.BindingAt, before.BindingAt)
	c.dateIf(endsRewind(before, *s) && s.RestoreFrom != before.RestoreFrom, &saving.RewoundAt, before.Saving.RewoundAt)
	held := c.dateIf(!sameHold(before.Hold, s.Hold), &saving.HoldAt, before.Saving.HoldAt)
	ended := c.dateIf(!s.Watched && !sameEnd(before, *s), &saving.EndAt, before.Saving.EndAt)

	saving.DecisionsStale = saving.DecisionsStale || held || ended || changesUnsavedBinding(before, *s)
	saving.OwnerStale = saving.Stored && (saving.OwnerStale || !sameOwner(before, *s))
}

// dateIf moves a date on, unless the change has set it from the store. The date always
// grows, even if this replica's clock is behind, because the later one wins.
func (c *change) dateIf(changed bool, date *time.Time, was time.Time) bool {
	if !changed || !date.Equal(was) {
		return false
	}
	*date = fleet.Later(c.now, was.Add(time.Nanosecond))
	return true
}

// WriteStore brings the store's word on a session up to date.
func (s *Checkpoints) WriteStore(ctx context.Context, key fleet.SessionKey) error {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	session, err := s.db.SessionIfAny(ctx, key)
	if err == nil && session.Saving.DecisionsStale {
		err = s.writeDecisions(ctx, key)
	}
	if err == nil && session.Saving.OwnerStale {
		err = s.writeOwner(ctx, key)
	}
	return err
}

// writeStoreNow is for a change that an old database must not be left to guess at. If the
// store is slow or fails, the change goes on and the background catches up.
func (s *Checkpoints) writeStoreNow(ctx context.Context, key fleet.SessionKey) {
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	if err := s.jobs.Detached(ctx, func(ctx context.Context) error { return s.WriteStore(ctx, key) }); err != nil {
		s.log.Debug("the checkpoint store is written later", "session", key.String(), "error", err)
	}
}

// decisionsLease is apart from the store's, so that a hold never waits for a collection.
func decisionsLease(key fleet.SessionKey) string { return "decisions/" + key.String() }

func (s *Checkpoints) writeDecisions(ctx context.Context, key fleet.SessionKey) error {
	return withLease(ctx, s.db.store.Lease, decisionsLease(key), func(ctx context.Context, lease fleet.Lease) error {
		session, err := s.db.SessionIfAny(ctx, key)
		if err != nil || !session.Saving.DecisionsStale {
			return err
		}
		// It may be the database that is behind.
		stored, err := s.checkpointStore.Decisions(ctx, s.deployment, key)
		if err != nil {
			return err
		}
		if err := s.checkpointStore.WriteDecisions(ctx, s.deployment, session.Decisions().Merge(stored)); err != nil {
			return err
		}
		_, err = s.db.commitUnder(ctx, lease, key, fleet.BySystem(), func(c *change) error {
			c.session.Saving.DecisionsStale = c.session.Decisions().After(session.Decisions())
			return nil
		})
		return err
	})
}

// forgetDecisions deletes a session's decisions, and then calls deleteRows while nobody can write them again.
func (s *Checkpoints) forgetDecisions(
	ctx context.Context,
	key fleet.SessionKey,
	deleteRows func(context.Context) error,
) error {
	return withLease(ctx, s.db.store.Lease, decisionsLease(key), func(ctx context.Context, lease fleet.Lease) error {
		// If the rows stay, the background writes the decisions back.
		_, err := s.db.commitUnder(ctx, lease, key, fleet.BySystem(), func(c *change) error {
			c.session.Saving.DecisionsStale = true
			return nil
		})
		if err != nil {
			return err
		}
		if err := s.checkpointStore.DeleteDecisions(ctx, s.deployment, key); err != nil {
			return err
		}
		return deleteRows(ctx)
	})
}

// writeOwner reads the store first, in case it is the database that is behind.
func (s *Checkpoints) writeOwner(ctx context.Context, key fleet.SessionKey) error {
	return withLease(ctx, s.db.store.Lease, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		session, err := s.db.SessionIfAny(ctx, key)
		if err != nil || !session.Saving.OwnerStale {
			return err
		}
		delta, err := s.imports.ReadDelta(ctx, key)
		if err == nil && delta.AheadOf(session) {
			delta, err = s.imports.importLeased(ctx, lease, key, rebuildDecided, fleet.BySystem())
		}
		if err != nil {
			return err
		}
		if session, err = s.db.SessionIfAny(ctx, key); err != nil {
			return err
		}
		isKept := func(row fleet.Checkpoint) bool { return !row.Dropped }
		if session.Saving.Stored && (len(delta.Found) > 0 || slices.ContainsFunc(delta.rows, isKept)) {
			if err := s.checkpointStore.Of(key).WriteOwner(ctx, session.Owner(s.now())); err != nil {
				return err
			}
		}
		_, err = s.db.commitUnder(ctx, lease, key, fleet.BySystem(), func(c *change) error {
			if sameOwner(session, c.session) && session.RestoreFrom == c.session.RestoreFrom {
				c.session.Saving.OwnerStale = false
			}
			return nil
		})
		return err
	})
}

// claim gives a zip of an earlier release its owner.
func (s *Checkpoints) claim(ctx context.Context, zip fleet.Checkpoint) error {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	return withLease(
		ctx,
		s.db.store.Lease,
		storeLease(zip.Session),
		func(ctx context.Context, lease fleet.Lease) error {
			zip, err := s.db.Checkpoint(ctx, zip.ID)
			if errors.Is(err, fleet.ErrNoRecord) {
				return nil
			}
			if err != nil || !zip.Ready || !zip.Ownerless {
				return err
			}
			session, err := s.db.SessionIfAny(ctx, zip.Session)
			if err != nil {
				return err
			}
			session.Key = zip.Session
			zip.Format = fleet.FormatZip
			if err := s.checkpointStore.Of(zip.Session).Claim(ctx, zip, session.Owner(zip.Created)); err != nil {
				return err
			}
			_, err = s.db.commitUnder(ctx, lease, zip.Session, fleet.BySystem(), func(c *change) error {
				stored, err := c.tx.Checkpoint(zip.ID)
				stored.Ownerless = false
				stored.Format = fleet.FormatZip
				c.session.Saving.Stored = true
				c.session.Saving.OwnerStale = true
				return errors.Join(err, c.tx.PutCheckpoint(stored))
			})
			return err
		},
	)
}
