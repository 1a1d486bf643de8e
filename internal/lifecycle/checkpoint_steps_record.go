package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
)

// finishSteps records how the save of a listing went.
func (s *Checkpoints) finishSteps(ctx context.Context, lease fleet.Lease, sv *stepSave, failure error) error {
	givesUp := isLasting(failure) && sv.session.Journaling().InUse()
	if failure != nil && sv.intent.ID == "" && !givesUp {
		return nil
	}
	_, err := s.db.commitUnder(ctx, lease, sv.session.Key, fleet.BySystem(), func(c *change) error {
		switch {
		case failure != nil:
			c.abandonSave(sv.intent)
			if givesUp && c.session.LastSandbox == sv.session.LastSandbox {
				c.forgetJournal()
			}
		case sv.intent.ID != "" && !c.stillSaving(sv.intent.ID):
			return fleet.ErrInterrupted
		default:
			c.recordCuts(sv)
			if c.session.LastSandbox == sv.session.LastSandbox && !c.session.Purged {
				c.advanceJournal(sv, s.canFollow(c.session))
			}
		}
		return nil
	})
	return err
}

// forgetJournal gives up what the sandbox has set aside. Only a whole cut, or a save of the whole, can follow.
func (c *change) forgetJournal() {
	state := c.session.Journaling()
	if state.SetAside {
		c.check(c.tx.SettleSteps(c.session.Key, c.now, fleet.FilesUnknown))
	}
	c.session.Saving.Journal = fleet.Journaling{Sandbox: state.Sandbox, At: state.At}
}

// recordCuts makes the checkpoints ready, and lists their changes under their steps.
func (c *change) recordCuts(sv *stepSave) {
	if sv.startsAfresh() && c.session.Journaling().SetAside {
		c.check(c.tx.SettleSteps(c.session.Key, sv.made[sv.listing.Cuts[0].Number], fleet.FilesUnknown))
	}
	var last fleet.Checkpoint
	for _, cut := range sv.saved.Cuts {
		checkpoint := cut.Checkpoint
		// A whole cut is no step: it shows what was there, such as the files of an image.
		if !cut.Whole {
			began := sv.made[cut.Number].Add(-min(cut.Lead, fleet.LongestUnsaved))
			step, turn := c.recordChanges(stepsOf(cut.Cut), began, checkpoint, cut.Changes, checkpoint.Doubt)
			// Work between steps is thinned by its age alone, so it has no turn.
			if step == checkpoint.Step {
				checkpoint.Turn = turn
			}
			checkpoint.Step = step
		}
		if checkpoint.ID != "" {
			c.putStepCheckpoint(checkpoint, cut.Changes)
			last = checkpoint
		}
	}
	switch {
	case last.ID != "":
		c.session.Saving.Journal.Written = c.now
		c.Emit(fleet.Event{
			Type:    fleet.EventCheckpointSaved,
			Sandbox: last.Sandbox,
			Archive: last.ID,
			Detail:  describeCuts(sv.saved),
		})
	case sv.intent.ID != "":
		c.check(c.tx.DeleteCheckpoint(sv.intent.ID))
	}
}

func describeCuts(saved fleet.SavedCuts) string {
	var sum fleet.ChangeCount
	for _, checkpoint := range saved.Checkpoints() {
		sum.Added += checkpoint.Changes.Added
		sum.Modified += checkpoint.Changes.Modified
		sum.Removed += checkpoint.Changes.Removed
	}
	return sum.String()
}

// putStepCheckpoint indexes a checkpoint's changes, if they are few and no other checkpoint came in between.
func (c *change) putStepCheckpoint(checkpoint fleet.Checkpoint, changes fleet.Changes) {
	before, err := c.tx.CheckpointBefore(c.session.Key, checkpoint.Created)
	if !errors.Is(err, fleet.ErrNoRecord) {
		c.check(err)
	}
	checkpoint.Ready = true
	checkpoint.Indexed = before.ID == checkpoint.Parent && len(changes) <= fleet.MaxIndexedChanges
	c.check(c.tx.PutCheckpoint(checkpoint))
	if checkpoint.Indexed {
		c.check(c.tx.IndexChanges(checkpoint, changes))
	}
	c.scheduleThinning(checkpoint)
}

// advanceJournal records how far the journal is saved, and with that how far the session's work is.
func (c *change) advanceJournal(sv *stepSave, followed bool) {
	saving := &c.session.Saving
	written := saving.Journal.Written
	state := c.session.Journaling()
	state.Written = written
	cuts := sv.listing.Cuts
	if len(cuts) > 0 {
		last := cuts[len(cuts)-1].Number
		state.Position = journal.Position{Journal: sv.listing.Journal, Cut: last}
		state.At = sv.made[last]
		state.Base = sv.base.ID
		state.SetAhead(sv.saved.Ahead)
	}
	if len(sv.saved.Checkpoints()) > 0 {
		state.Base = sv.intent.ID
	}
	// A save of the whole may have finished meanwhile, and knows better.
	overtaken := saving.Saved.After(sv.asked) || saving.RewoundAt.After(sv.asked)
	rechecked := !overtaken && slices.ContainsFunc(cuts, func(cut journal.Cut) bool { return cut.Whole })
	seesAgain := state.Blind && !sv.listing.Blind
	state.Recheck = state.Recheck && !rechecked || sv.saved.Missing || seesAgain
	state.Blind = sv.listing.Blind
	state.Followed = followed && !state.Blind

	complete := !sv.listing.More && (sv.query.CutNow || !sv.listing.Uncut)
	if complete && !sv.listing.Uncut && state.SetAside {
		// No cut has named those that are left.
		c.check(c.tx.SettleSteps(c.session.Key, sv.asked, fleet.FilesUnchanged))
	}
	if !sv.listing.More && saving.Work == sv.session.Saving.Work {
		state.SetAside = false
	}
	saving.Journal = state

	trusted := !overtaken && !state.Blind && c.session.Doing != fleet.Rewinding && c.session.Loss == "" &&
		c.session.Binding() == sv.sandbox()
	switch {
	case trusted && complete && !state.Recheck:
		c.markJournalSaved(sv)
	case trusted && state.Base != "" && state.At.After(fleet.Later(saving.Saved, saving.RewoundAt)):
		c.session.RestoreFrom = state.Base
		saving.Saved = state.At
	}
	if sv.listing.Uncut || state.Recheck {
		c.noteUnsaved(sv.asked)
	}
}

func (c *change) markJournalSaved(sv *stepSave) {
	state := c.session.Saving.Journal
	in := c.session.RestoreFrom
	// With no new cut, a later checkpoint of the same files may stay.
	if len(sv.listing.Cuts) > 0 || in == "" || !c.isNewer(in, state.Base) {
		in = state.Base
	}
	covered := save{session: sv.session}
	if !state.Followed {
		running, err := c.tx.RunningIn(c.session.Key)
		c.check(err)
		covered.busy = len(running) > 0
	}
	covered.Created = fleet.Later(sv.asked, state.At)
	c.markSaved(covered, in)
}

func (c *change) isNewer(id, than fleet.CheckpointID) bool {
	one, err := c.tx.Checkpoint(id)
	c.found(err)
	other, err := c.tx.Checkpoint(than)
	c.found(err)
	return one.Created.After(other.Created)
}

// noteUnsaved has the schedule come back for what is left, without counting that as new work.
func (c *change) noteUnsaved(since time.Time) {
	saving := &c.session.Saving
	if c.session.IsBound() && saving.UnsavedSince.IsZero() {
		saving.UnsavedSince = since
		saving.LastWork = fleet.Later(saving.LastWork, since)
	}
}
