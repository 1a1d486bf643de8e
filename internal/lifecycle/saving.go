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
	if err := s.awaitQuiet(ctx, archive.Session, ref.ID); err != nil {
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
	// The deadline counts from the row, which is swept soon after it.
	ctx, cancel := context.WithTimeout(ctx, transferTimeout-s.now().Sub(archive.Created))
	defer cancel()
	s.keepRunning(ctx, b, ref.ID, transferTimeout)
	contents, err := s.archiver.Save(ctx, archive.ID, b.Provider.Workspace(ref.ID).Export(ctx))
	if CodeOf(err) == CodeInternal {
		return Contents{}, unavailable("archive the workspace", err)
	}
	return contents, err
}

// awaitQuiet gives interrupted commands time to die, here and on other replicas:
// a file that one moves during the walk could be missed in both places.
func (s *Service) awaitQuiet(ctx context.Context, key SessionKey, id SandboxID) error {
	for began, try := time.Now(), 0; time.Since(began) < busyFor+heartbeatEvery; try++ {
		session, err := s.sessionIfAny(ctx, key)
		if err != nil || session.LastSandbox != id || !s.busy(key) && !s.now().Before(session.BusyUntil) {
			return err
		}
		if err := sleep(ctx, backoff(try, 5*time.Millisecond, 250*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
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
