package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// changesFiles reports whether the files may differ from the latest checkpoint after an activity.
func changesFiles(activity fleet.Activity) bool {
	switch activity {
	case fleet.ActivityWrite, fleet.ActivityRemove, fleet.ActivityAttempt, fleet.ActivityExec, fleet.ActivityRecover, fleet.ActivityRewind:
		return true
	default:
		return false
	}
}

// noteWork records that the session's files may have changed.
func (c *change) noteWork() {
	saving := &c.session.Saving
	saving.Work, saving.LastWork, saving.UnsavedSince = saving.Work+1, c.now, cmp.Or(saving.UnsavedSince, c.now)
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// startDue starts what [fleet.Saving] has due for a session.
func (s *Saves) startDue(session fleet.Session, now time.Time, started *startedJobs) {
	start := func(kind string, do func(context.Context, fleet.SessionKey) error) {
		started.add(s.startJob(kind+"/"+session.Key.String(), func(ctx context.Context) error {
			if err := s.readFirst(ctx, session.Key); err != nil {
				return err
			}
			return do(ctx, session.Key)
		}))
	}
	if session.Saving.StoreStale() {
		start("store", s.writeStore)
	}
	if reached(session.Saving.Due, now) {
		start("checkpoint", s.queued(s.takeAutomatic))
	}
	if reached(session.Saving.ThinAt, now) {
		start("thin", s.queued(s.thin))
	}
}

// queueTurn is how long a transfer keeps others waiting. A few huge workspaces must
// not leave every other session unsaved.
const queueTurn = 10 * time.Second

func (s *Saves) queued(do func(context.Context, fleet.SessionKey) error) func(context.Context, fleet.SessionKey) error {
	return func(ctx context.Context, key fleet.SessionKey) error {
		if err := s.transfers.Acquire(ctx, 1); err != nil {
			return err
		}
		turn := time.AfterFunc(queueTurn, func() { s.transfers.Release(1) })
		defer func() {
			if turn.Stop() {
				s.transfers.Release(1)
			}
		}()
		return do(ctx, key)
	}
}
