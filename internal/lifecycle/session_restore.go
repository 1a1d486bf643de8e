package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Restore gives the session a new sandbox filled from one of its checkpoints. The
// current workspace is archived first, and stays bound until the new one is
// whole, so a restore that fails changes nothing.
func (s *Sessions) Restore(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CheckpointID,
	cause fleet.Cause,
) (fleet.Resolution, error) {
	return s.restoreAsked(ctx, key, restoreRequest{checkpoint: id}, cause)
}

// RestoreUnsaved is Restore without the archive, for a workspace that cannot be saved.
// What it holds beyond its checkpoints is lost, so the cause must have a reason.
func (s *Sessions) RestoreUnsaved(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CheckpointID,
	cause fleet.Cause,
) (fleet.Resolution, error) {
	if err := cause.RequireReason(); err != nil {
		return fleet.Resolution{}, err
	}
	return s.restoreAsked(ctx, key, restoreRequest{checkpoint: id, skipSave: true}, cause)
}

type restoreRequest struct {
	checkpoint fleet.CheckpointID
	skipSave   bool
}

// notSaved ends the detail of a rewind or a restore that skipped the save, for the history and the audit.
const notSaved = "; the files from before were not saved, on request"

func (s *Sessions) restoreAsked(
	ctx context.Context,
	key fleet.SessionKey,
	req restoreRequest,
	cause fleet.Cause,
) (fleet.Resolution, error) {
	if err := cause.Check(); err != nil {
		return fleet.Resolution{}, err
	}
	if req.checkpoint == "" {
		return fleet.Resolution{}, errs.Invalid("archive_id is required")
	}
	var res fleet.Resolution
	err := s.jobs.Detached(ctx, func(ctx context.Context) (err error) {
		res, err = s.restore(ctx, key, req, cause, func(*change) error { return nil })
		if err == nil {
			// The files are back even if the setup fails. History records that, and the next use tries again.
			_ = s.setups.SetUp(ctx, key)
		}
		return err
	})
	if err != nil {
		return fleet.Resolution{}, err
	}
	return res, nil
}

// restore runs a restore, unless allow refuses it inside the transaction that commits the intent.
func (s *Sessions) restore(
	ctx context.Context,
	key fleet.SessionKey,
	req restoreRequest,
	cause fleet.Cause,
	allow func(*change) error,
) (fleet.Resolution, error) {
	var res fleet.Resolution
	began := false
	err := s.withLockRetrying(ctx, key, cause, func(l *sessionLock) error {
		if began && l.session.Restoring != req.checkpoint {
			return errCreateCancelled
		}
		if !began {
			if err := l.finishChange(); err != nil {
				return err
			}
			if err := l.beginRestore(req, allow); err != nil {
				return err
			}
			began = true
		}
		err := l.runRestore()
		res = l.session.Resolution(fleet.Restored)
		return err
	})
	if errors.Is(err, errCreateCancelled) {
		return fleet.Resolution{}, s.db.explainInterruption(ctx, key, sandbox.Ref{})
	}
	return res, err
}

func (l *sessionLock) beginRestore(req restoreRequest, allow func(*change) error) error {
	id := req.checkpoint
	return l.commit(func(c *change) error {
		archive, err := c.tx.Checkpoint(id)
		if archive, err = readyIn(c.session.Key, id, archive, err); err != nil {
			return err
		}
		if err := cmp.Or(allow(c), c.checkWork(), c.checkNotHeld(), l.sessions.limits.checkCaps(c)); err != nil {
			return err
		}
		c.placeNextSandbox()
		if c.checkNotCordoned(c.session.Provider) != nil {
			return ErrCordoned(errs.CodeConflict, c.session.Provider)
		}
		c.abandonMove("a restore came between")
		c.beginItem()
		c.beginTransition(fleet.Restoring)
		c.session.Restoring = id
		c.session.SkipSave = req.skipSave
		c.takeWorkspace()
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxRestoring,
			Archive: id,
			Detail:  "from the checkpoint of " + phrase.Time(archive.Created),
		})
		return nil
	})
}

// finishChange settles a restore, a rewind or a move that a crash cut short. If that fails
// for good, history says so, and the caller goes on.
func (l *sessionLock) finishChange() (err error) {
	defer func(own fleet.Cause) { l.cause = own }(l.cause)
	doing := l.session.Doing
	switch doing {
	case fleet.Restoring:
		l.cause = l.session.Cause
		err = l.runRestore()
	case fleet.Rewinding:
		l.cause = l.session.Rewind.Cause
		err = l.resumeRewind()
	case fleet.Moving:
		// Whoever held the calls is gone, and the old sandbox still has everything.
		err = l.commit(func(c *change) error {
			c.endTransition()
			return nil
		})
	}
	if l.session.Doing != doing {
		return nil
	}
	return err
}

func (l *sessionLock) runRestore() error {
	id := l.session.Restoring
	err := l.replaceFromArchive(id)
	if err == nil || fleet.Interrupted(err) || errors.Is(err, errCreateCancelled) {
		return err
	}
	commitErr := l.commit(func(c *change) error {
		c.endTransition()
		c.Emit(fleet.Event{Type: fleet.EventRestoreFailed, Archive: id, Detail: err.Error()})
		c.FinishItem(fleet.ResultFailed, err.Error(), "")
		return nil
	})
	return cmp.Or(commitErr, err)
}

func (l *sessionLock) replaceFromArchive(id fleet.CheckpointID) error {
	archive, err := l.sessions.checkpoints.Ready(l.ctx, l.session.Key, id)
	if err != nil {
		return err
	}
	found, err := l.candidates()
	if err != nil {
		return err
	}
	var current fleet.CheckpointID
	if l.session.IsBound() && !l.session.SkipSave {
		if current, err = l.archive(l.session.Binding(), "before a restore", true); err != nil {
			return err
		}
	}
	var fresh candidate
	madeByAttempt := func(c candidate) bool {
		return c.from(l.session.Attempt) && c.remote.State == sandbox.StateRunning
	}
	if i := slices.IndexFunc(found, madeByAttempt); i >= 0 {
		fresh = found[i]
	} else if fresh, err = l.create(true); err != nil {
		return err
	}
	if err = l.restoreInto(fresh, archive, current); err != nil {
		l.sessions.discardLate(l.session.Key, fresh)
	}
	return err
}

// restoreLost fills a lost session's new sandbox. A damaged checkpoint must not lock
// the session out for good, so the next try takes the one before, or starts empty.
func (l *sessionLock) restoreLost(fresh candidate, archive fleet.Checkpoint) error {
	err := l.restoreInto(fresh, archive, "")
	if err == nil || fleet.Interrupted(err) {
		return err
	}
	damaged := errs.CodeOf(err) == errs.CodeArchiveDamaged
	commitErr := l.commit(func(c *change) error {
		if damaged {
			c.session.RestoreFrom = c.fallbackFor(archive)
		}
		c.Emit(fleet.Event{Type: fleet.EventRestoreFailed, Archive: archive.ID, Detail: err.Error()})
		return nil
	})
	if damaged {
		return cmp.Or(commitErr, fleet.ErrInterrupted)
	}
	return cmp.Or(commitErr, err)
}

// fallbackFor returns the checkpoint before a damaged one, from the same sandbox.
func (c *change) fallbackFor(damaged fleet.Checkpoint) fleet.CheckpointID {
	all := c.Checkpoints()
	for _, older := range all[slices.IndexFunc(all, HasID(damaged.ID))+1:] {
		if older.Ready && older.Own() && older.Sandbox == damaged.Sandbox && older.ID != damaged.ID {
			return older.ID
		}
	}
	return ""
}

// restoreInto fills a new sandbox, and only then binds it. The sandbox that was bound
// until then is deleted; saved names the archive of its files.
func (l *sessionLock) restoreInto(fresh candidate, archive fleet.Checkpoint, saved fleet.CheckpointID) error {
	err := l.commit(func(c *change) error {
		if c.session.Attempt == "" {
			c.beginCreate(ident.New[fleet.Attempt](""))
		}
		return c.beginFill(fresh)
	})
	if err != nil {
		return err
	}
	if err := l.sessions.checkpoints.unpack(l.ctx, fresh.provider, fresh.remote.ID, archive); err != nil {
		defer l.sessions.removals.start(fresh.ref())
		return cmp.Or(l.discardUnfilled(), err)
	}
	old := l.session.Binding()
	err = l.commit(func(c *change) error {
		if err := c.checkNotHeld(); err != nil {
			return err
		}
		detail := "as they were on " + phrase.Time(archive.Created)
		if c.session.SkipSave && c.session.IsBound() {
			detail += notSaved
		}
		if err := c.finishFill(fresh.ref(), sandbox.StateRunning, saved, fleet.Restoring); err != nil {
			return err
		}
		if c.session.Doing == fleet.Restoring {
			c.FinishItem(fleet.ResultDone, "", "")
		}
		c.markRestored(archive.ID)
		c.endTransition()
		c.Touch(fleet.ActivityRestore)
		c.pauseIfUndoingPaused()
		c.session.RestoreFrom = archive.ID
		c.session.PendingOutcome = fleet.Restored
		c.session.RestoredFrom = archive.Created
		c.Emit(fleet.Event{Type: fleet.EventSandboxRestored, Sandbox: fresh.ref(), Archive: archive.ID, Detail: detail})
		return nil
	})
	if errs.CodeOf(err) == errs.CodeSessionHeld {
		return cmp.Or(l.discardUnfilled(), err)
	}
	if err == nil && !old.IsZero() {
		l.sessions.removals.start(old)
	}
	return err
}

// checkNotHeld refuses a restore that would delete a held session's sandbox.
func (c *change) checkNotHeld() error {
	if c.session.IsBound() && c.session.Hold.Active(c.now) {
		return sessionHeld(c.session)
	}
	return nil
}
