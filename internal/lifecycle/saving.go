package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// newArchive commits the intent to save a sandbox's files, so that a crash
// leaves a row by which the partial bytes are found and swept.
func (c *change) newArchive(row Sandbox, why string) Archive {
	archive := Archive{
		ID: NewID[ArchiveID]("a-"), Session: row.Session, Sandbox: row.Ref, Class: row.Class,
		Created: c.now, Actor: c.cause.Actor.Name, Why: why,
	}
	// An ended session's sandboxes are all orphans, but only one was its own.
	if row.Ref.ID == c.session.LastSandbox {
		archive.Class = ClassBound
	} else if row.Class == ClassOrphan && c.session.LastSandbox != "" {
		archive.Class = ClassDuplicate
	}
	c.note(c.tx.PutArchive(archive))
	return archive
}

// export streams a sandbox into an archive, waking it if that is the only way
// to its files. The error matches ErrSandboxGone only if that was confirmed by id.
func (s *Service) export(ctx context.Context, archive Archive) (Contents, error) {
	ref := archive.Sandbox
	b, err := s.backend(ref.Provider)
	if err != nil {
		return Contents{}, err
	}
	remote, err := b.get(ctx, ref.ID)
	if err != nil {
		return Contents{}, err
	}
	if remote.State == StateGone {
		return Contents{}, ErrSandboxGone
	}
	if b.mustWakeToRead(remote.State) {
		if err := b.resume(ctx, ref.ID); err != nil {
			return Contents{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	contents, err := s.archiver.Save(ctx, archive.ID, b.Provider.Workspace(ref.ID).Export(ctx))
	if CodeOf(err) == CodeInternal {
		return Contents{}, unavailable("archive the workspace", err)
	}
	return contents, err
}

// keep commits a saved archive. A purged session keeps none.
func (c *change) keep(archive Archive, contents Contents) {
	if _, err := c.tx.Archive(archive.ID); err != nil || c.session.Purged {
		c.note(err)
		return
	}
	archive.Ready, archive.Contents = true, contents
	c.note(c.tx.PutArchive(archive))
	if archive.Class == ClassBound && c.session.Loss != LossReclaimed && archive.Sandbox.ID == c.session.LastSandbox {
		c.session.Comeback = archive.ID
	}
	detail := fmt.Sprintf("%s, %s", english.Plural(int(contents.Files), "file", ""), humanize.IBytes(uint64(contents.Bytes)))
	if contents.LeftOutCount > 0 {
		detail += fmt.Sprintf(", %d left out", contents.LeftOutCount)
	}
	c.emit(Event{Type: EventArchiveSaved, Sandbox: archive.Sandbox, Archive: archive.ID, Detail: detail})
}

// archiveNow saves one of the session's sandboxes within a turn. One that has
// gone is recorded so, and gives no archive.
func (t *turn) archiveNow(ref SandboxRef, why string) (ArchiveID, error) {
	var archive Archive
	err := t.commit(func(c *change) error {
		row, _ := c.sandbox(ref)
		archive = c.newArchive(row, why)
		return nil
	})
	if err != nil {
		return "", err
	}
	contents, err := t.s.export(t.ctx, archive)
	gone := errors.Is(err, ErrSandboxGone)
	commitErr := t.commit(func(c *change) error {
		switch row, _ := c.sandbox(ref); {
		case gone:
			c.lose(row, StateGone)
		case err != nil:
			c.emit(Event{Type: EventArchiveFailed, Sandbox: ref, Detail: err.Error()})
		default:
			c.keep(archive, contents)
		}
		return nil
	})
	if gone || err != nil {
		return "", cmp.Or(commitErr, unless(gone, err))
	}
	return archive.ID, commitErr
}

func unless(excused bool, err error) error {
	if excused {
		return nil
	}
	return err
}

func (t *turn) archiveBound(why string) (ArchiveID, error) {
	return t.archiveNow(t.session.Binding(), why)
}

// salvage saves what a dead sandbox left behind, so that the session comes back
// with it. Failing that, the sandbox stays, and the session goes on without.
func (t *turn) salvage() error {
	if t.session.Loss != LossVanished {
		return nil
	}
	row, err := t.s.store.Sandbox(t.ctx, SandboxRef{t.session.Provider, t.session.LastSandbox})
	if err != nil || row.State != StateDead || row.Removal.Phase == PhaseDeleting {
		return unless(errors.Is(err, ErrNoRecord), err)
	}
	if last, err := t.s.readyArchive(t.ctx, t.session.Key, t.session.Comeback); err == nil && !last.Created.Before(row.StateSince) {
		return nil
	}
	_, err = t.archiveNow(row.Ref, "after it died")
	return unless(!overtaken(err), err)
}

func (s *Service) readyArchive(ctx context.Context, key SessionKey, id ArchiveID) (Archive, error) {
	if CheckID("archive", string(id)) != nil {
		return Archive{}, ArchiveNotFound(id)
	}
	archive, err := s.store.Archive(ctx, id)
	return readyIn(key, id, archive, err)
}

// readyIn passes on the result of a look-up only if it is a ready archive of the session.
func readyIn(key SessionKey, id ArchiveID, archive Archive, err error) (Archive, error) {
	if errors.Is(err, ErrNoRecord) || err == nil && (!archive.Ready || archive.Session != key) {
		return Archive{}, ArchiveNotFound(id)
	}
	return archive, err
}

// Archives lists a session's archives, newest first.
func (s *Service) Archives(ctx context.Context, key SessionKey) ([]Archive, error) {
	if _, err := s.Session(ctx, key); err != nil {
		return nil, err
	}
	return s.store.ArchivesOf(ctx, key)
}

// PurgeArchives deletes all of a session's archives now.
func (s *Service) PurgeArchives(ctx context.Context, key SessionKey, cause Cause) error {
	if err := cause.check(); err != nil {
		return err
	}
	var dropped []Archive
	_, err := s.commit(ctx, s.store, key, cause, func(c *change) error {
		switch {
		case !c.known:
			return SessionNotFound(key)
		case c.session.Hold.Active(c.now):
			return sessionHeld(c.session)
		case c.session.Doing == Restoring:
			return sandboxBusy(key, "is being restored from an archive")
		}
		dropped = c.purge()
		return nil
	})
	if err != nil {
		return err
	}
	return s.detached(ctx, func(ctx context.Context) error { return s.erase(ctx, dropped...) })
}

func (c *change) purge() []Archive {
	archives, err := c.tx.ArchivesOf(c.session.Key)
	c.note(err)
	for _, archive := range archives {
		c.drop(archive, "was purged")
	}
	return archives
}

// drop hides an archive for good. Its bytes go afterwards.
func (c *change) drop(archive Archive, fate string) {
	archive.Ready = false
	c.note(c.tx.PutArchive(archive))
	if c.session.Comeback == archive.ID {
		c.session.Comeback = ""
	}
	c.emit(Event{Type: EventArchiveDeleted, Sandbox: archive.Sandbox, Archive: archive.ID,
		Detail: fmt.Sprintf("the one of %s %s", stamp(archive.Created), fate)})
}

// erase deletes the bytes of dropped archives, and then their rows.
func (s *Service) erase(ctx context.Context, archives ...Archive) error {
	for _, archive := range archives {
		if err := s.archiver.Delete(ctx, archive.ID); err != nil {
			return fmt.Errorf("delete archive %s, which will be tried again: %w", archive.ID, err)
		}
		if err := s.store.Update(ctx, func(tx Tx) error { return tx.DeleteArchive(archive.ID) }); err != nil {
			return err
		}
	}
	return nil
}

// sweepArchive erases an archive that is not ready, unless someone may still be
// writing it: every writer holds one of these two leases.
func (s *Service) sweepArchive(ctx context.Context, archive Archive) error {
	return holding(ctx, s.store.TryLease, sandboxLease(archive.Sandbox), func(ctx context.Context, _ Lease) error {
		return holding(ctx, s.store.TryLease, sessionLease(archive.Session), func(ctx context.Context, _ Lease) error {
			archive, err := s.store.Archive(ctx, archive.ID)
			if err != nil || archive.Ready {
				return unless(errors.Is(err, ErrNoRecord), err)
			}
			return s.erase(ctx, archive)
		})
	})
}

func (s *Service) expireArchives(ctx context.Context) error {
	keep := s.policy.shortestRule(func(r Rules) time.Duration { return r.KeepArchives })
	if keep == 0 {
		return nil
	}
	for archive, err := range s.store.ArchivesBefore(ctx, s.now().Add(-keep)) {
		if err != nil {
			return err
		}
		if expiry := s.ArchiveExpiry(archive); expiry.IsZero() || s.now().Before(expiry) {
			continue
		}
		var dropped []Archive
		_, err := s.commit(ctx, s.store, archive.Session, byPolicy("keep_archives"), func(c *change) error {
			stored, err := c.tx.Archive(archive.ID)
			inUse := c.session.Restoring == archive.ID || c.session.Attempt != "" && c.session.Comeback == archive.ID
			if err == nil && stored.Ready && !inUse && !c.session.Hold.Active(c.now) {
				c.drop(stored, "expired")
				dropped = append(dropped, stored)
			}
			return unless(errors.Is(err, ErrNoRecord), err)
		})
		if err != nil {
			return err
		}
		if err := s.erase(ctx, dropped...); err != nil {
			return err
		}
	}
	return nil
}
