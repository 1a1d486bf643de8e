package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// Restore gives the session a new sandbox filled from one of its archives. The
// current workspace is archived first, and stays bound until the new one is
// whole, so a restore that fails changes nothing.
func (s *Service) Restore(ctx context.Context, key SessionKey, id ArchiveID, cause Cause) (Resolution, error) {
	if err := cause.check(); err != nil {
		return Resolution{}, err
	}
	if id == "" {
		return Resolution{}, Invalid("archive_id is required")
	}
	var res Resolution
	err := s.detached(ctx, func(ctx context.Context) (err error) {
		res, err = s.restore(ctx, key, id, cause, func(*change) error { return nil })
		return err
	})
	if err != nil {
		return Resolution{}, err
	}
	return res, nil
}

// restore asks allow, inside the transaction that commits the intent.
func (s *Service) restore(ctx context.Context, key SessionKey, id ArchiveID, cause Cause, allow func(*change) error) (Resolution, error) {
	var res Resolution
	began := false
	err := s.takeTurn(ctx, key, cause, func(t *turn) error {
		if began && t.session.Restoring != id {
			return errCreateCalledOff
		}
		if !began {
			if err := t.finishRestore(); err != nil {
				return err
			}
			if err := t.beginRestore(id, allow); err != nil {
				return err
			}
			began = true
		}
		err := t.runRestore()
		res = t.session.resolution(Restored)
		return err
	})
	if errors.Is(err, errCreateCalledOff) {
		return Resolution{}, s.explainInterruption(ctx, key)
	}
	return res, err
}

func (t *turn) beginRestore(id ArchiveID, allow func(*change) error) error {
	return t.commit(func(c *change) error {
		archive, err := c.tx.Archive(id)
		if archive, err = readyIn(c.session.Key, id, archive, err); err != nil {
			return err
		}
		if err := cmp.Or(allow(c), t.s.checkCap(c)); err != nil {
			return err
		}
		c.begin(Restoring)
		c.session.Restoring = id
		c.session.Epoch++
		c.emit(Event{Type: EventSandboxRestoring, Archive: id, Detail: "from the archive of " + stamp(archive.Created)})
		return nil
	})
}

// finishRestore completes a restore that a crash cut short. If that fails
// cleanly the session is as it was, and the turn goes on.
func (t *turn) finishRestore() error {
	if t.session.Doing != Restoring {
		return nil
	}
	defer func(own Cause) { t.cause = own }(t.cause)
	t.cause = t.session.Cause
	if err := t.runRestore(); t.session.Doing == Restoring {
		return err
	}
	return nil
}

func (t *turn) runRestore() error {
	id := t.session.Restoring
	err := t.swapIn(id)
	if err == nil || overtaken(err) || errors.Is(err, errCreateCalledOff) {
		return err
	}
	return cmp.Or(t.commit(func(c *change) error {
		c.rest()
		c.emit(Event{Type: EventRestoreFailed, Archive: id, Detail: err.Error()})
		c.conclude(ResultFailed, err.Error(), "")
		return nil
	}), err)
}

func (t *turn) swapIn(id ArchiveID) error {
	archive, err := t.s.readyArchive(t.ctx, t.session.Key, id)
	if err != nil {
		return err
	}
	found, err := t.candidates()
	if err != nil {
		return err
	}
	var current ArchiveID
	if t.session.IsBound() {
		if current, err = t.archiveBound("before a restore"); err != nil {
			return err
		}
	}
	var fresh candidate
	if i := slices.IndexFunc(found, func(c candidate) bool { return c.from(t.session.Attempt) && c.remote.State == StateRunning }); i >= 0 {
		fresh = found[i]
	} else if fresh, err = t.create(); err != nil {
		return err
	}
	if err = t.fill(fresh, archive, current); err != nil {
		t.s.discardLate(t.session.Key, fresh)
	}
	return err
}

// comeBack fills a lost session's new sandbox. A damaged archive must not lock
// the session out for good, so the next try starts empty, and says so.
func (t *turn) comeBack(fresh candidate, archive Archive) error {
	err := t.fill(fresh, archive, "")
	if err == nil || overtaken(err) {
		return err
	}
	damaged := CodeOf(err) == CodeArchiveDamaged
	commitErr := t.commit(func(c *change) error {
		if damaged {
			c.session.Comeback = ""
		}
		c.emit(Event{Type: EventRestoreFailed, Archive: archive.ID, Detail: err.Error()})
		return nil
	})
	if damaged {
		return cmp.Or(commitErr, errInterrupted)
	}
	return cmp.Or(commitErr, err)
}

// fill unpacks an archive into a new sandbox, and only then binds it. A sandbox
// that is bound meanwhile, whose files are in the archive saved, is deleted.
func (t *turn) fill(fresh candidate, archive Archive, saved ArchiveID) error {
	err := t.commit(func(c *change) error {
		row, err := c.claim(fresh)
		if err != nil {
			return err
		}
		if c.session.Attempt == "" {
			c.session.Attempt, c.session.AttemptAt = NewID[Attempt](""), c.now
		}
		row.Removal = Removal{Phase: PhaseFilling}
		c.put(row)
		c.emit(Event{Type: EventSandboxCreated, Sandbox: row.Ref})
		return nil
	})
	if err != nil {
		return err
	}
	if err := t.unpack(fresh, archive); err != nil {
		defer t.s.startRemoval(fresh.ref())
		return cmp.Or(t.discardUnfilled(), err)
	}
	old := t.session.Binding()
	err = t.commit(func(c *change) error {
		row, _ := c.sandbox(fresh.ref())
		if row.Removal.Phase != PhaseFilling {
			return errInterrupted
		}
		if c.session.IsBound() {
			replaced := c.bound()
			replaced.Removal = Removal{Cause: Cause{Actor: c.cause.Actor, Reason: "replaced by a restore"}}
			c.doom(replaced, saved)
		}
		c.bind(row, StateRunning)
		if c.session.Doing == Restoring {
			c.conclude(ResultDone, "", "")
		}
		c.rest()
		c.touch(ActivityRestore)
		c.session.Comeback, c.session.Untold, c.session.RestoredFrom = archive.ID, Restored, archive.Created
		c.emit(Event{Type: EventSandboxRestored, Sandbox: row.Ref, Archive: archive.ID, Detail: "as they were on " + stamp(archive.Created)})
		return nil
	})
	if err == nil && !old.IsZero() {
		t.s.startRemoval(old)
	}
	return err
}

func (t *turn) unpack(fresh candidate, archive Archive) error {
	ctx, cancel := context.WithTimeout(t.ctx, transferTimeout)
	defer cancel()
	t.s.keepRunning(ctx, fresh.backend, fresh.remote.ID, transferTimeout)
	err := fresh.backend.Provider.Workspace(fresh.remote.ID).Import(ctx, t.s.archiver.Tree(ctx, archive))
	if CodeOf(err) == CodeInternal {
		return unavailable("unpack the archive", err)
	}
	return err
}
