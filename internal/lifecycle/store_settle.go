package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const wentBack = "the database went back to a time when it was under way"

// settleAfterRestore gives up the creates, restores, moves and rewinds that the database shows under
// way. They may have finished long ago, and their sandboxes may now hold work.
func (g *RollbackGuard) settleAfterRestore(ctx context.Context) (err error) {
	walkErr := fleet.Each(g.db.UnfinishedSessions(ctx), func(session fleet.Session) {
		_, failure := g.db.commit(ctx, session.Key, fleet.BySystem(), func(c *change) error {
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
	return errors.Join(err, walkErr, fleet.Each(g.db.UnfinishedCheckpoints(ctx), func(archive fleet.Checkpoint) {
		// One that cannot be read now is left to the sweep, which tries again.
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if archive.Saving() {
			_, _ = g.keepIfWhole(ctx, nil, archive, true)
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

// keepIfWhole records a checkpoint that was finished but never recorded, if it may be
// the only copy: its sandbox is gone, or the database is not to be trusted.
func (g *RollbackGuard) keepIfWhole(
	ctx context.Context,
	lease fleet.Lease,
	checkpoint fleet.Checkpoint,
	inDoubt bool,
) (kept bool, err error) {
	if checkpoint.Contents, err = g.checkpointStore.Of(checkpoint.Session).Inspect(ctx, checkpoint); err != nil {
		if errs.CodeOf(err) == errs.CodeArchiveDamaged {
			return false, nil
		}
		return false, err
	}
	if checkpoint.Cause == fleet.CauseFork {
		// Its session may have been made and forgotten. Without this row, recover finds it.
		_, err := g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
			if inDoubt && c.stillSaving(checkpoint.ID) {
				return c.tx.DeleteCheckpoint(checkpoint.ID)
			}
			return nil
		})
		return inDoubt, err
	}
	if prov := g.settings.Configured(checkpoint.Sandbox.Provider); prov != nil && !inDoubt {
		if remote, err := prov.Get(ctx, checkpoint.Sandbox.ID); err != nil || remote.State != sandbox.StateGone {
			return false, err
		}
	}
	_, err = g.db.commitUnder(ctx, lease, checkpoint.Session, fleet.BySystem(), func(c *change) error {
		superseded := slices.ContainsFunc(c.Checkpoints(), func(other fleet.Checkpoint) bool {
			return other.Ready && other.Sandbox == checkpoint.Sandbox &&
				(other.Created.After(checkpoint.Created) || other.Created.Equal(checkpoint.Created) && other.IsArchive())
		})
		kept = !superseded && c.recordSave(save{Checkpoint: checkpoint})
		return nil
	})
	return kept, err
}
