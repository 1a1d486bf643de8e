package lifecycle

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// Expired yields the checkpoints that are past their tenant's keep_archives. It skips sessions on hold.
func (s *Checkpoints) Expired(ctx context.Context) iter.Seq2[fleet.Checkpoint, error] {
	return func(yield func(fleet.Checkpoint, error) bool) {
		keep := s.settings.Policy().Shortest(func(r fleet.Rules) time.Duration { return r.KeepArchives })
		if keep == 0 {
			return
		}
		var session fleet.Session
		for checkpoint, err := range s.db.CheckpointsBefore(ctx, s.now().Add(-keep)) {
			if err == nil && session.Key != checkpoint.Session {
				session, err = s.db.SessionIfAny(ctx, checkpoint.Session)
			}
			if err == nil && !s.hasExpired(checkpoint, session, s.now()) {
				continue
			}
			if !yield(checkpoint, err) {
				return
			}
		}
	}
}

func (s *Checkpoints) hasExpired(checkpoint fleet.Checkpoint, session fleet.Session, now time.Time) bool {
	return fleet.Reached(s.settings.Policy().Expiry(checkpoint, session), now) && !session.Kept(now)
}

// Expire deletes the checkpoints that [Checkpoints.Expired] yields.
func (s *Checkpoints) Expire(ctx context.Context) error {
	choose := func(c *change, from dropping) []fleet.Checkpoint {
		chosen := from.allowed(slices.DeleteFunc(from.droppable, func(checkpoint fleet.Checkpoint) bool {
			return !s.hasExpired(checkpoint, c.session, c.now)
		}))
		c.tellDeleted(chosen, "expired", "expired")
		return chosen
	}
	done := map[fleet.SessionKey]bool{}
	for checkpoint, err := range s.Expired(ctx) {
		if err == nil && !done[checkpoint.Session] {
			done[checkpoint.Session] = true
			_, err = s.dropChosen(ctx, checkpoint.Session, fleet.ByPolicy("keep_archives"), choose)
		}
		if err != nil && !errors.Is(err, errSaving) {
			return err
		}
	}
	return nil
}

// ReleaseSnapshot turns a snapshot into an ordinary checkpoint, which expires in time.
func (s *Checkpoints) ReleaseSnapshot(ctx context.Context, snapshot fleet.Checkpoint, actor fleet.Actor) error {
	_, err := s.db.commit(ctx, snapshot.Session, fleet.Cause{Actor: actor}, func(c *change) error {
		stored, err := c.tx.Checkpoint(snapshot.ID)
		if stored, err = readyIn(snapshot.Session, snapshot.ID, stored, err); err != nil {
			return err
		}
		stored.Cause = fleet.CauseRequested
		stored.Name = ""
		c.Emit(fleet.Event{Type: fleet.EventSnapshotDeleted, Archive: stored.ID})
		return c.tx.PutCheckpoint(stored)
	})
	return err
}
