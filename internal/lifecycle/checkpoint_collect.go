package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// sizeSlack spares a row a write for the few bytes by which two measurements differ.
const sizeSlack = 1 << 10

// collect deletes the bytes of a session's dropped checkpoints, and then their rows.
func (s *Saves) collect(ctx context.Context, take leaseFunc, key fleet.SessionKey) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	return withLease(ctx, take, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		if err := s.guard.allowDeleting(ctx); err != nil {
			return err
		}
		var rows []fleet.Checkpoint
		began := s.now()
		sizes, err := s.saved(key).Collect(ctx, func() (_ []fleet.Checkpoint, err error) {
			rows, err = s.store.AllCheckpointsOf(ctx, key)
			return rows, err
		})
		if err != nil {
			return fmt.Errorf("delete checkpoints of session %s, which will be tried again: %w", key.ID, err)
		}
		return lease.Update(ctx, func(tx fleet.Tx) (err error) {
			for _, row := range rows {
				if size, measured := sizes[row.ID]; row.Dropped && !began.Before(writerGone(row)) {
					err = cmp.Or(err, tx.DeleteCheckpoint(row.ID))
				} else if measured && row.Ready && max(size-row.Size, row.Size-size) > sizeSlack {
					err = cmp.Or(err, resize(tx, row.ID, size))
				}
			}
			return err
		})
	})
}

func resize(tx fleet.Tx, id fleet.CheckpointID, size int64) error {
	row, err := tx.Checkpoint(id)
	if row.Size = size; err != nil {
		return err
	}
	return tx.PutCheckpoint(row)
}

// writerGone returns when a stalled save can no longer write. Its row stays until
// then, so that those bytes are collected too.
func writerGone(checkpoint fleet.Checkpoint) time.Time {
	if checkpoint.SHA256 != "" || checkpoint.Cause == fleet.CausePurge {
		return time.Time{}
	}
	return checkpoint.Created.Add(transferTimeout + 2*changeTimeout)
}

// sweep settles a checkpoint that is unfinished.
func (s *Saves) sweep(ctx context.Context, checkpoint fleet.Checkpoint) error {
	if checkpoint.Ready {
		return s.claim(ctx, checkpoint)
	}
	if checkpoint.Saving() {
		if dropped, err := s.settleSave(ctx, checkpoint); !dropped || err != nil {
			return err
		}
	}
	began := s.now()
	if err := s.collect(ctx, s.store.TryLease, checkpoint.Session); err != nil || !began.Before(writerGone(checkpoint)) {
		return err
	}
	return runAgain{writerGone(checkpoint)}
}

// settleSave keeps or drops a save whose writer has gone: it holds the leases that a writer would.
func (s *Saves) settleSave(ctx context.Context, checkpoint fleet.Checkpoint) (dropped bool, err error) {
	settle := func(ctx context.Context, lease fleet.Lease) error {
		held := s.guard.allowDeleting(ctx)
		checkpoint, err := s.store.Checkpoint(ctx, checkpoint.ID)
		if errors.Is(err, fleet.ErrNoRecord) {
			return nil
		}
		if err != nil || !checkpoint.Saving() {
			return err
		}
		if kept, err := s.keepIfWhole(ctx, lease, checkpoint, held != nil); kept || err != nil || held != nil {
			return cmp.Or(err, held)
		}
		_, err = s.commit(ctx, lease, checkpoint.Session, bySystem(), func(c *change) error {
			c.abandonSave(checkpoint)
			return nil
		})
		dropped = err == nil
		return err
	}
	if !checkpoint.IsArchive() && checkpoint.Cause != fleet.CauseRewind {
		err = withLease(ctx, s.store.TryLease, checkpointLease(checkpoint.Session), settle)
		return dropped, err
	}
	err = withLease(ctx, s.store.TryLease, sandboxLease(checkpoint.Sandbox), func(ctx context.Context, _ fleet.Lease) error {
		return withLease(ctx, s.store.TryLease, sessionLease(checkpoint.Session), settle)
	})
	return dropped, err
}

// keepIfWhole records a checkpoint that was finished but never recorded, if it may be
// the only copy: its sandbox is gone, or the database is not to be trusted.
func (e *core) keepIfWhole(ctx context.Context, via fleet.Updater, checkpoint fleet.Checkpoint, inDoubt bool) (kept bool, err error) {
	if checkpoint.Contents, err = e.saved(checkpoint.Session).Inspect(ctx, checkpoint); err != nil {
		if errs.CodeOf(err) == errs.CodeArchiveDamaged {
			return false, nil
		}
		return false, err
	}
	if checkpoint.Cause == fleet.CauseFork {
		// Its session may have been made and forgotten. Without this row, recover finds it.
		return inDoubt, via.Update(ctx, func(tx fleet.Tx) error {
			if stored, err := tx.Checkpoint(checkpoint.ID); err != nil || !stored.Saving() || !inDoubt {
				if errors.Is(err, fleet.ErrNoRecord) {
					return nil
				}
				return err
			}
			return tx.DeleteCheckpoint(checkpoint.ID)
		})
	}
	if prov := e.configured(checkpoint.Sandbox.Provider); prov != nil && !inDoubt {
		if remote, err := prov.get(ctx, checkpoint.Sandbox.ID); err != nil || remote.State != sandbox.StateGone {
			return false, err
		}
	}
	_, err = e.commit(ctx, via, checkpoint.Session, bySystem(), func(c *change) error {
		superseded := slices.ContainsFunc(c.Checkpoints(), func(other fleet.Checkpoint) bool {
			return other.Ready && other.Sandbox == checkpoint.Sandbox && (other.Created.After(checkpoint.Created) || other.Created.Equal(checkpoint.Created) && other.IsArchive())
		})
		kept = !superseded && c.recordSave(save{Checkpoint: checkpoint})
		return nil
	})
	return kept, err
}
