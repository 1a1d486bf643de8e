package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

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
			// A stalled writer may yet finish its upload. The row stays until it
			// cannot, so that those bytes are swept too.
			if last := archive.Created.Add(transferTimeout + 2*changeTimeout); s.now().Before(last) {
				return cmp.Or[error](s.archiver.Delete(ctx, archive.ID), again{last})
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
