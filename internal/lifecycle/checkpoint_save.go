package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// save is a checkpoint on its way: begun in one transaction, written, and recorded in another.
type save struct {
	fleet.Checkpoint
	// session is as it was at the beginning.
	session fleet.Session
	saveOptions

	// ready lists the session's latest checkpoints.
	ready []fleet.Checkpoint
	// busy says that a command was running.
	busy bool
}

// saveOptions are what a save needs to know of the change that follows it.
type saveOptions struct {
	// readBack is passed on as [fleet.SaveRequest.ReadBack].
	readBack bool
	// rewindTo and rewindPaths describe a rewind.
	rewindTo    fleet.Checkpoint
	rewindPaths []workspace.Path
	// partial saves only rewindPaths anew, and takes the other files from the checkpoint before.
	partial bool
}

var errPurgedMeanwhile = errs.Errorf(
	errs.CodeConflict,
	"the session's checkpoints were purged while this one was being saved",
).WithRemedy("Try again.")

// beginSave commits the intent to save a sandbox's files, so that a crash
// leaves a row by which the partial bytes are found and swept.
func (c *change) beginSave(row fleet.Sandbox, cause fleet.CheckpointCause, why string) save {
	checkpoint := fleet.Checkpoint{
		ID:       ident.New[fleet.CheckpointID]("k-"),
		Session:  c.session.Key,
		Sandbox:  row.Ref,
		Class:    row.Class,
		Created:  c.now,
		Actor:    c.cause.Actor.Name,
		Cause:    cause,
		Why:      why,
		Contents: fleet.Contents{Format: fleet.FormatPacked},
	}
	if checkpoint.IsArchive() {
		checkpoint.ID = ident.New[fleet.CheckpointID]("a-")
	}
	// An ended session's sandboxes are all orphans, but only one was its own.
	switch {
	case row.Removal.Superseded():
		checkpoint.Class = fleet.ClassDuplicate
	case row.Ref.ID == c.session.LastSandbox:
		checkpoint.Class = fleet.ClassBound
	case row.Class == fleet.ClassOrphan && c.session.LastSandbox != "":
		checkpoint.Class = fleet.ClassDuplicate
	}
	c.check(c.tx.PutCheckpoint(checkpoint))
	c.session.Saving.Stored = true
	sv := save{Checkpoint: checkpoint, session: c.session}
	if !c.known {
		sv.session.User = row.User
		sv.session.Title = row.Title
		sv.session.Provider = row.Ref.Provider
	}
	return sv
}

// write saves a sandbox's files. Only for an archive does it wake the sandbox. The
// error matches ErrGone only if that was confirmed by id.
func (s *Checkpoints) write(ctx context.Context, sv *save) error {
	ref := sv.Sandbox
	prov, err := s.settings.Provider(ref.Provider)
	if err != nil {
		return err
	}
	if sv.IsArchive() {
		if err := s.db.awaitInterrupted(ctx, sv.Session, ref.ID); err != nil {
			return err
		}
	}
	remote, err := s.getForSave(ctx, prov, sv.Checkpoint)
	switch {
	case err != nil:
		return err
	case remote.State == sandbox.StateGone:
		return sandbox.ErrGone
	case prov.MustWakeToRead(remote.State) && !sv.IsArchive():
		return sandbox.ErrPaused
	case prov.MustWakeToRead(remote.State):
		if err := s.wakeToRead(ctx, prov, sv.Checkpoint); err != nil {
			return err
		}
	}
	// The deadline counts from the row, which is swept soon after it.
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout-s.now().Sub(sv.Created))
	defer cancel()
	if sv.IsArchive() {
		s.renewals.keepRunning(ctx, prov, ref.ID, settings.TransferTimeout)
	}
	if err := s.noteCommands(ctx, sv, remote.State); err != nil {
		return err
	}
	err = s.writeFrom(ctx, sv, prov.Source(ctx, ref.ID, !sv.session.Watched))
	if errs.CodeOf(err) == errs.CodeInternal && !errors.Is(err, fleet.ErrUnchanged) {
		return errs.Unavailable("save the workspace", err)
	}
	return err
}

// wakeToRead resumes a sandbox for an archive. If that loses its setup, the setup is marked
// to run again, since the session may yet go on in this sandbox.
func (s *Checkpoints) wakeToRead(ctx context.Context, prov *settings.Provider, archive fleet.Checkpoint) error {
	if prov.Caps.ResumesFresh {
		_, err := s.db.commit(ctx, archive.Session, fleet.BySystem(), func(c *change) error {
			if c.session.Binding() == archive.Sandbox {
				c.beginFreshRun(prov)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return prov.Resume(ctx, archive.Sandbox.ID)
}

// noteCommands records in sv the commands since the last save, and whether one is still running.
func (s *Checkpoints) noteCommands(ctx context.Context, sv *save, state sandbox.State) error {
	runs, err := s.db.CommandsBetween(ctx, sv.Session, sv.session.Saving.Saved, sv.Created)
	for _, run := range runs {
		if run.Sandbox == sv.Sandbox {
			sv.Commands = append(sv.Commands, run.ID)
			if run.Running() && state == sandbox.StateRunning {
				sv.busy = true
			}
		}
	}
	if err != nil || sv.busy || state != sandbox.StateRunning {
		return err
	}
	// A command that began long ago may not be among those.
	runs, err = s.db.RunningIn(ctx, sv.Session)
	sv.busy = slices.ContainsFunc(runs, func(run fleet.CommandRun) bool { return run.Sandbox == sv.Sandbox })
	return err
}

// writeFrom stores the files of source. It reads the ready checkpoints only now,
// when the row of the save keeps them from being dropped.
func (s *Checkpoints) writeFrom(ctx context.Context, sv *save, source workspace.Source) (err error) {
	if sv.ready, err = s.candidates(ctx, sv); err != nil {
		return err
	}
	previous := slices.IndexFunc(sv.ready, func(c fleet.Checkpoint) bool { return c.Sandbox == sv.Sandbox })
	ownSandbox := sv.Sandbox.ID == sv.session.LastSandbox
	if previous >= 0 {
		sv.Parent = sv.ready[previous].ID
	} else if ownSandbox && slices.ContainsFunc(sv.ready, HasID(sv.session.RestoreFrom)) {
		sv.Parent = sv.session.RestoreFrom
	}
	if source.MustRead, err = s.mustRead(ctx, sv); err != nil {
		return err
	}
	if sv.partial {
		source = source.Under(workspace.NewPathSet(sv.rewindPaths...))
	}
	contents, err := s.checkpointStore.Of(sv.Session).Save(ctx, fleet.SaveRequest{
		Checkpoint: sv.Checkpoint,
		Owner:      sv.session.Owner(sv.Created),
		Source:     source,
		Ready:      sv.ready,
		IfChanged:  sv.Cause == fleet.CauseAutomatic,
		Busy:       sv.busy,
		ReadBack:   sv.readBack,
	})
	if err == nil {
		sv.Contents = contents
	}
	return err
}

// sharedWith is how many of the latest checkpoints a save may share bytes with.
const sharedWith = 500

// candidates returns the latest checkpoints, and the one that the session's files came from.
func (s *Checkpoints) candidates(ctx context.Context, sv *save) ([]fleet.Checkpoint, error) {
	latest, err := s.db.LatestCheckpoints(ctx, sv.Session, sharedWith)
	origin := sv.session.RestoreFrom
	if err != nil || origin == "" || slices.ContainsFunc(latest, HasID(origin)) {
		return latest, err
	}
	checkpoint, err := s.Ready(ctx, sv.Session, origin)
	if errs.CodeOf(err) == errs.CodeArchiveNotFound {
		return latest, nil
	}
	return append(latest, checkpoint), err
}

// getForSave keeps a rolled-back sandbox from being saved as its session's latest work.
func (s *Checkpoints) getForSave(
	ctx context.Context,
	prov *settings.Provider,
	checkpoint fleet.Checkpoint,
) (sandbox.Remote, error) {
	before, err := s.db.Sandbox(ctx, checkpoint.Sandbox)
	if err != nil {
		return sandbox.Remote{}, err
	}
	remote, err := prov.Get(ctx, checkpoint.Sandbox.ID)
	if err != nil || remote.PausedAt.IsZero() {
		return remote, err
	}
	unbound := false
	_, err = s.db.commit(ctx, checkpoint.Session, fleet.BySystem(), func(c *change) error {
		row, _ := c.Sandbox(checkpoint.Sandbox)
		unbound = row.Version == before.Version && c.findPaused(remote)
		return nil
	})
	if unbound {
		return remote, cmp.Or(err, errRolledBack)
	}
	return remote, err
}

// stillSaving reports whether a save may yet become ready. A purge drops those under way.
func (c *change) stillSaving(id fleet.CheckpointID) bool {
	stored, err := c.tx.Checkpoint(id)
	return c.found(err) && stored.Saving() && !c.session.Purged
}

// abandonSave leaves whatever a save has written to the sweep.
func (c *change) abandonSave(checkpoint fleet.Checkpoint) {
	if stored, err := c.tx.Checkpoint(checkpoint.ID); c.found(err) && stored.Saving() {
		checkpoint.Dropped = true
		c.check(c.tx.PutCheckpoint(checkpoint))
	}
}

// recordSave commits a checkpoint that has been written, and reports whether it could.
func (c *change) recordSave(sv save) bool {
	if !c.stillSaving(sv.ID) {
		return false
	}
	sv.Ready = true
	c.check(c.tx.PutCheckpoint(sv.Checkpoint))
	own := sv.Class == fleet.ClassBound && c.session.Loss != fleet.LossReclaimed &&
		sv.Sandbox.ID == c.session.LastSandbox
	if own && !sv.partial {
		c.markSaved(sv, sv.ID)
	}
	// It may have found what the journal missed.
	if own && c.session.Journaling().InUse() && sv.Changes.Total() > 0 {
		c.session.Saving.Journal.Recheck = true
	}
	event := fleet.Event{
		Type:    fleet.EventCheckpointSaved,
		Sandbox: sv.Sandbox,
		Archive: sv.ID,
		Detail:  sv.Changes.String(),
	}
	if sv.IsArchive() {
		event.Type = fleet.EventArchiveSaved
		files := english.Plural(int(sv.Files), "file", "")
		event.Detail = fmt.Sprintf("%s, %s", files, humanize.IBytes(uint64(sv.Bytes)))
		if sv.LeftOutCount > 0 {
			event.Detail += fmt.Sprintf(", %d left out", sv.LeftOutCount)
		}
	}
	if sv.Changing {
		event.Detail += ", while files were changing"
	}
	c.Emit(event)
	return true
}

// markSaved records that the session's files, as they were when a save began, are in a checkpoint.
func (c *change) markSaved(sv save, in fleet.CheckpointID) {
	saving := &c.session.Saving
	c.session.RestoreFrom = in
	saving.Saved = sv.Created
	saving.CommandsRan = sv.busy
	saving.Problem = fleet.Problem{}
	if saving.Work == sv.session.Saving.Work {
		saving.UnsavedSince = time.Time{}
	} else if saving.UnsavedSince.Before(sv.Created) {
		saving.UnsavedSince = sv.Created
	}
}
