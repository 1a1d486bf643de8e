package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// changesFiles reports whether the files may differ from the latest checkpoint after an activity.
func changesFiles(activity fleet.Activity) bool {
	switch activity {
	case fleet.ActivityWrite,
		fleet.ActivityRemove,
		fleet.ActivityAttempt,
		fleet.ActivityExec,
		fleet.ActivityRecover,
		fleet.ActivityRewind:
		return true
	default:
		return false
	}
}

// noteWork records that the session's files may have changed.
func (c *change) noteWork() {
	saving := &c.session.Saving
	saving.Work++
	saving.LastWork = c.now
	saving.UnsavedSince = cmp.Or(saving.UnsavedSince, c.now)
}

// startDue starts what [fleet.Saving] has due for a session.
func (s *Checkpoints) startDue(session fleet.Session, now time.Time, started *background.Started) {
	// start returns a channel that is closed once the job has ended, or could not start.
	start := func(kind string, do func(context.Context, fleet.SessionKey) error) <-chan error {
		ended := make(chan error)
		job := s.jobs.Start(kind+"/"+session.Key.String(), func(ctx context.Context) error {
			defer close(ended)
			if err := s.imports.ReadFirst(ctx, session.Key); err != nil {
				return err
			}
			return do(ctx, session.Key)
		})
		if job == nil {
			close(ended)
		}
		started.Add(job)
		return ended
	}
	if session.Saving.StoreStale() {
		start("store", s.WriteStore)
	}
	var saved <-chan error
	if fleet.Reached(session.Saving.Due, now) {
		saved = start("checkpoint", s.queued(s.takeAutomatic))
	}
	if fleet.Reached(session.Saving.ThinAt, now) {
		start("thin", func(ctx context.Context, key fleet.SessionKey) error {
			// Thinning gives way to a save, so a busy session's would never run if both began together.
			if saved != nil {
				if err := background.Await(ctx, saved); err != nil {
					return err
				}
			}
			return s.queued(s.thin)(ctx, key)
		})
	}
}

// queueTurn is how long a transfer keeps others waiting. A few huge workspaces must
// not leave every other session unsaved.
const queueTurn = 10 * time.Second

// queued makes do wait for one of the background transfers, which it keeps for at most queueTurn.
func (s *Checkpoints) queued(
	do func(context.Context, fleet.SessionKey) error,
) func(context.Context, fleet.SessionKey) error {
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
