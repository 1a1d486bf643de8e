package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// sizeSlack spares a row a write for the few bytes by which two measurements differ.
const sizeSlack = 1 << 10

// collect deletes the bytes of a session's dropped checkpoints, and then their rows.
func (s *Checkpoints) collect(ctx context.Context, take leaseFunc, key fleet.SessionKey) error {
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	return withLease(ctx, take, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		if err := s.guard.AllowDeleting(ctx); err != nil {
			return err
		}
		var rows []fleet.Checkpoint
		began := s.now()
		sizes, err := s.checkpointStore.Of(key).Collect(ctx, func() (_ []fleet.Checkpoint, err error) {
			rows, err = s.db.AllCheckpointsOf(ctx, key)
			return rows, err
		})
		if err != nil {
			return fmt.Errorf("delete checkpoints of session %s, which will be tried again: %w", key.ID, err)
		}
		return lease.Update(ctx, func(tx fleet.Tx) (err error) {
			for _, row := range rows {
				size, measured := sizes[row.ID]
				if row.Dropped && !began.Before(writerGone(row)) {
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
	if err != nil {
		return err
	}
	row.Size = size
	return tx.PutCheckpoint(row)
}

// writerGone returns when a stalled save can no longer write. Its row stays until
// then, so that those bytes are collected too.
func writerGone(checkpoint fleet.Checkpoint) time.Time {
	if checkpoint.SHA256 != "" || checkpoint.Cause == fleet.CausePurge {
		return time.Time{}
	}
	return checkpoint.Created.Add(settings.TransferTimeout + 2*settings.ChangeTimeout)
}

// sweep settles a checkpoint that is unfinished.
func (s *Checkpoints) sweep(ctx context.Context, checkpoint fleet.Checkpoint) error {
	if checkpoint.Ready {
		return s.claim(ctx, checkpoint)
	}
	if checkpoint.Saving() {
		if dropped, err := s.settleSave(ctx, checkpoint); !dropped || err != nil {
			return err
		}
	}
	began := s.now()
	err := s.collect(ctx, s.db.store.TryLease, checkpoint.Session)
	if err != nil || !began.Before(writerGone(checkpoint)) {
		return err
	}
	return background.RunAgain{At: writerGone(checkpoint)}
}

// settleSave keeps or drops a save whose writer has gone. It takes the leases that a live writer would hold.
func (s *Checkpoints) settleSave(ctx context.Context, checkpoint fleet.Checkpoint) (dropped bool, err error) {
	settle := func(ctx context.Context, lease fleet.Lease) error {
		refusal := s.guard.AllowDeleting(ctx)
		checkpoint, err := s.db.Checkpoint(ctx, checkpoint.ID)
		if errors.Is(err, fleet.ErrNoRecord) {
			return nil
		}
		if err != nil || !checkpoint.Saving() {
			return err
		}
		kept, err := s.guard.keepIfWhole(ctx, lease, checkpoint, refusal != nil)
		if kept || err != nil || refusal != nil {
			return cmp.Or(err, refusal)
		}
		_, err = s.db.commitUnder(ctx, lease, checkpoint.Session, fleet.BySystem(), func(c *change) error {
			c.abandonSave(checkpoint)
			return nil
		})
		dropped = err == nil
		return err
	}
	if !checkpoint.IsArchive() && checkpoint.Cause != fleet.CauseRewind {
		err = withLease(ctx, s.db.store.TryLease, checkpointLease(checkpoint.Session), settle)
		return dropped, err
	}
	underSessionLease := func(ctx context.Context, _ fleet.Lease) error {
		return withLease(ctx, s.db.store.TryLease, sessionLease(checkpoint.Session), settle)
	}
	err = withLease(ctx, s.db.store.TryLease, sandboxLease(checkpoint.Sandbox), underSessionLease)
	return dropped, err
}
