package lifecycle

import (
	"context"
	"errors"
	"time"
)

// deleteGrace keeps other replicas from repeating a delete that has just begun.
const deleteGrace = 2 * time.Second

// condemn commits the intent to remove a sandbox. If it is the session's own,
// all work in it stops being acknowledged from here on, so the archive that
// follows holds every write that was.
func (c *change) condemn(row Sandbox, archive bool, loss Loss) {
	if row.Removal.Phase == PhaseDeleting {
		row.Removal.Cause = c.cause
		c.put(row)
		return
	}
	row.Removal = Removal{Phase: PhaseArchiving, Cause: c.cause, Loss: loss}
	row.Problem.RetryAt = time.Time{}
	if row.Ref == c.session.Binding() {
		c.begin(Removing)
		c.dropAttempt()
		c.session.Epoch++
	}
	c.emit(Event{Type: EventSandboxDeleting, Sandbox: row.Ref})
	if archive && !c.session.Purged {
		c.put(row)
	} else {
		c.doom(row, "")
	}
}

// doom passes the point of no return. The session is free from here on, however
// long the provider takes to delete.
func (c *change) doom(row Sandbox, archive ArchiveID) {
	row.Removal.Phase, row.Removal.Archive = PhaseDeleting, archive
	row.Problem = Problem{RetryAt: c.now.Add(deleteGrace)}
	loss := row.Removal.Loss
	bound := row.Ref == c.session.Binding()
	if bound {
		c.unbind(loss)
	}
	if loss == LossReclaimed && (bound || row.Class == ClassRecoverable) {
		c.session.Loss, c.session.Comeback = loss, ""
	}
	c.put(row)
	if bound && c.session.Watched {
		c.followWatched()
	}
}

// discard dooms a new sandbox that never held anyone's work.
func (c *change) discard(row Sandbox, why string) {
	cause := system()
	cause.Reason = why
	row.Removal = Removal{Cause: cause}
	c.emit(Event{Type: EventSandboxDeleting, Sandbox: row.Ref, Detail: why})
	c.doom(row, "")
}

// callOff ends a removal that is still archiving.
func (c *change) callOff(row Sandbox) {
	row.Removal = Removal{}
	if row.Ref == c.session.Binding() && c.session.Doing == Removing {
		c.rest()
	}
	c.put(row)
}

// spare calls a removal off, and tells its plan why.
func (c *change) spare(row Sandbox, why string) {
	defer func(own Cause) { c.cause = own }(c.cause)
	c.cause = row.Removal.Cause
	c.callOff(row)
	c.skip(row.Ref, why)
}

// skip concludes the change's plan item as skipped.
func (c *change) skip(ref SandboxRef, why string) {
	c.conclude(ResultSkipped, why, "")
	c.emit(Event{Type: EventPlanItemSkipped, Sandbox: ref, Detail: why})
}

// startRemoval carries a committed removal on in the background, unless this
// process is at it already.
func (s *Service) startRemoval(ref SandboxRef) <-chan error {
	return s.startJob(sandboxLease(ref), func(ctx context.Context) error {
		return s.remove(ctx, s.store.TryLease, ref)
	})
}

// remove carries a sandbox's removal as far as it can go. Failures are recorded
// on the sandbox and in its plan, so an error means only that this was not.
func (s *Service) remove(ctx context.Context, take leaseFunc, ref SandboxRef) error {
	row, err := s.store.Sandbox(ctx, ref)
	if err == nil && row.Removal.Phase == PhaseArchiving {
		err = holding(ctx, take, sandboxLease(ref), func(ctx context.Context, lease Lease) error {
			return s.archiveForRemoval(ctx, lease, row.Session, ref)
		})
		if err == nil {
			row, err = s.store.Sandbox(ctx, ref)
		}
	}
	if err != nil || row.Removal.Phase != PhaseDeleting {
		return unless(errors.Is(err, ErrNoRecord), err)
	}
	return s.deleteDoomed(ctx, row)
}

func (s *Service) archiveForRemoval(ctx context.Context, lease Lease, key SessionKey, ref SandboxRef) error {
	var archive Archive
	// step commits fn only while the removal is still the one that this archive
	// began under. One that was called off and begun again may have missed writes.
	step := func(fn func(*change, Sandbox)) error {
		_, err := s.commit(ctx, lease, key, Cause{}, func(c *change) error {
			row, _ := c.sandbox(ref)
			if row.Removal.Phase != PhaseArchiving || archive.ID != "" && row.Removal.Archive != archive.ID {
				return nil
			}
			c.cause = row.Removal.Cause
			switch held := c.session.Hold.Active(c.now); {
			case held && c.cause.Plan != "":
				c.spare(row, "Its session was put on hold.")
			case !held:
				fn(c, row)
			}
			return nil
		})
		return err
	}
	var asleep bool
	err := step(func(c *change, row Sandbox) {
		archive, asleep = c.newArchive(row, removalNote(row, c.session)), row.State.Asleep()
		row.Removal.Archive = archive.ID
		c.put(row)
	})
	if err != nil || archive.ID == "" {
		return err
	}
	contents, failure := s.export(ctx, archive)
	if b := s.configured(ref.Provider); failure != nil && asleep && b != nil && !b.caps.ReadsWhilePaused {
		_ = b.pause(ctx, ref.ID) // We woke it for nothing. Should this fail too, a scan sees it running.
	}
	return step(func(c *change, row Sandbox) {
		switch {
		case errors.Is(failure, ErrSandboxGone):
			c.lose(row, StateGone)
		case failure != nil:
			c.failArchive(row, failure)
		default:
			c.keep(archive, contents)
			c.doom(row, archive.ID)
		}
	})
}

func removalNote(row Sandbox, session Session) string {
	switch {
	case row.Removal.Loss == LossIdle:
		return "before it was reaped for idleness"
	case row.Removal.Loss == LossReclaimed:
		return "before it was reclaimed"
	case session.IsEnded() && row.Removal.Cause.Plan == "":
		return "when its session ended"
	default:
		return "before it was reaped"
	}
}

// failArchive keeps the sandbox: no archive, no delete. A plan's removal is
// called off, so that the session works again. An ended session's is retried.
func (c *change) failArchive(row Sandbox, failure error) {
	if row.Problem.Message != failure.Error() || c.cause.Plan != "" {
		c.emit(Event{Type: EventArchiveFailed, Sandbox: row.Ref, Detail: failure.Error()})
	}
	if c.cause.Plan == "" {
		row.Problem = row.Problem.after(failure, c.now, time.Second, 10*time.Minute)
		c.put(row)
		return
	}
	row.Problem = row.Problem.after(failure, c.now, 30*time.Second, 6*time.Hour)
	c.callOff(row)
	c.conclude(ResultFailed, "It was kept, because it could not be archived: "+failure.Error(), "")
}

// deleteDoomed needs no lease: a doomed sandbox is never adopted again, so a
// late or repeated delete harms nobody.
func (s *Service) deleteDoomed(ctx context.Context, row Sandbox) error {
	b, failure := s.backend(row.Ref.Provider)
	if failure == nil {
		failure = b.delete(ctx, row.Ref.ID)
	}
	_, err := s.commit(ctx, s.store, row.Session, Cause{}, func(c *change) error {
		row, _ := c.sandbox(row.Ref)
		if row.Removal.Phase != PhaseDeleting {
			return nil
		}
		c.cause = row.Removal.Cause
		archive := row.Removal.Archive
		if failure != nil {
			if row.Problem.Message != failure.Error() {
				c.emit(Event{Type: EventSandboxDeleteFailed, Sandbox: row.Ref, Detail: failure.Error()})
			}
			row.Problem = row.Problem.after(failure, c.now, time.Second, 30*time.Second)
			c.put(row)
			c.conclude(ResultFailed, failure.Error(), archive)
			return nil
		}
		detail := "no archive was kept"
		if archive != "" && !c.session.Purged {
			detail = "its files are in an archive"
		}
		c.emit(Event{Type: EventSandboxDeleted, Sandbox: row.Ref, Archive: archive, Detail: idleNote(row) + detail})
		// The cause stays, to tell a sandbox that we deleted from one that vanished.
		row.Removal, row.Problem = Removal{Cause: c.cause}, Problem{}
		c.putState(row, StateGone)
		c.conclude(ResultDone, "", archive)
		return nil
	})
	return err
}

func idleNote(row Sandbox) string {
	if row.Removal.Loss == LossIdle {
		return "it was idle, and "
	}
	return ""
}
