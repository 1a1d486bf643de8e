package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

const wentBack = "the database went back to a time when it was under way"

// settleAfterRestore gives up the creates, restores, moves and rewinds that the database shows under
// way. They may have finished long ago, and their sandboxes may now hold work.
func (t *rollbackGuard) settleAfterRestore(ctx context.Context) (err error) {
	walkErr := each(t.store.UnfinishedSessions(ctx), func(session fleet.Session) {
		_, failure := t.commit(ctx, t.store, session.Key, bySystem(), func(c *change) error {
			if c.session.Rewind.Checkpoint != "" {
				c.forgetRewind()
			}
			if c.session.Attempt == "" && c.session.Doing != fleet.Restoring && !c.session.Move.UnderWay() {
				return nil
			}
			for _, row := range c.sandboxes() {
				if row.Removal.Phase == fleet.PhaseFilling {
					row.Removal = fleet.Removal{}
					c.put(row)
				}
			}
			if c.session.Doing == fleet.Restoring {
				c.Emit(fleet.Event{Type: fleet.EventRestoreFailed, Archive: c.session.Restoring, Detail: wentBack})
				c.endTransition()
			}
			c.abandonMove(wentBack)
			c.dropAttempt()
			c.takeWorkspace()
			return nil
		})
		err = cmp.Or(err, failure)
	})
	return errors.Join(err, walkErr, each(t.store.UnfinishedCheckpoints(ctx), func(archive fleet.Checkpoint) {
		// One that cannot be read now is left to the sweep, which tries again.
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if archive.Saving() {
			_, _ = t.keepIfWhole(ctx, t.store, archive, true)
		}
	}))
}

// forgetRewind gives up a rewind that a restored database shows under way. The files must be saved again, but
// that is not dated as work, which would outrank what the store knows of later sandboxes.
func (c *change) forgetRewind() {
	s := &c.session
	c.Emit(fleet.Event{
		Type:    fleet.EventRewindFailed,
		Archive: s.Rewind.Saved,
		Reason:  s.Rewind.Cause.Reason,
		Detail:  wentBack + "; it may have been finished since",
	})
	s.Saving.UnsavedSince = cmp.Or(s.Saving.UnsavedSince, c.now)
	c.takeWorkspace()
	c.endRewind()
}
