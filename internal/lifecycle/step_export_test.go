package lifecycle

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// RecordChanges lets a test stand in for the sandbox, and name any steps.
func (s *Sessions) RecordChanges(
	ctx context.Context,
	saved fleet.Checkpoint,
	ids []fleet.StepID,
	at time.Time,
	changes fleet.Changes,
) error {
	_, err := s.db.commit(ctx, saved.Session, fleet.BySystem(), func(c *change) error {
		c.recordChanges(ids, at, saved, changes, saved.Doubt)
		return nil
	})
	return err
}

// BeginWrite lets a test stop in the middle of a file call.
func (s *Sessions) BeginWrite(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) (*Use, error) {
	uses := &Uses{
		db: s.db, settings: s.settings, jobs: s.jobs, health: s.health, inFlight: s.db.inFlight, now: s.now, sessions: s,
	}
	return uses.Begin(ctx, key, fleet.ActivityWrite, actor)
}
