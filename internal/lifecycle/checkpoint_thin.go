package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// This file decides when automatic checkpoints are thinned. checkpoint_thin_rules.go decides which go.

const (
	// A session is thinned after thinEvery, or as soon as it has thinAfter new checkpoints. A thinning reads
	// all of them, so a long history waits until it has grown by one part in thinShare.
	thinEvery = 30 * time.Minute
	thinAfter = 50
	thinShare = 8
	// A session that is at its budget may pass it by one part in budgetSlack, so that not each save thins it.
	budgetSlack = 16
)

func hasGrown(since fleet.Thinning) bool { return since.Added >= max(thinAfter, since.Kept/thinShare) }

// scheduleThinning sets when the session is next thinned, after a new checkpoint.
func (c *change) scheduleThinning(added fleet.Checkpoint) {
	if added.Cause != fleet.CauseAutomatic {
		return
	}
	saving := &c.session.Saving
	since := &saving.Thinning
	since.Added++
	since.AddedBytes += added.Size
	rules := c.settings.Policy.For(added.Session.Tenant)
	next := c.now.Add(thinEvery)
	if added.Turn != "" {
		next = c.now.Add(min(thinEvery, keepSteps(rules)))
	}
	room := max(rules.CheckpointBudget-since.Used, rules.CheckpointBudget/budgetSlack)
	waitsForHold := c.session.Kept(c.now) && !saving.ThinAt.IsZero()
	switch {
	case since.Kept+since.Added < 2, waitsForHold:
	// The schedule stays as it is.
	case hasGrown(*since), rules.CheckpointBudget > 0 && since.AddedBytes > room:
		saving.ThinAt = c.now
	case saving.ThinAt.IsZero() || saving.ThinAt.After(next):
		saving.ThinAt = next
	}
}

// thin deletes automatic checkpoints by age, and then until the rest are within their budget.
func (s *Checkpoints) thin(ctx context.Context, key fleet.SessionKey) error {
	session, err := s.db.SessionIfAny(ctx, key)
	if err != nil {
		return err
	}
	// Collection also joins small packs, of which each step may have left one.
	manyPacks := hasGrown(session.Saving.Thinning) && session.Journaling().InUse()
	for {
		dropped, err := s.dropChosen(ctx, key, fleet.ByPolicy(""), (*change).chooseToThin)
		switch {
		case errors.Is(err, errSaving):
			return background.RunAgain{At: s.now().Add(2 * time.Second)}
		case errors.Is(err, fleet.ErrUnderReview):
			return background.RunAgain{At: s.now().Add(time.Minute)}
		case err != nil:
			return err
		case dropped:
			manyPacks = false
		case manyPacks:
			return s.collect(ctx, s.db.store.Lease, key)
		default:
			return nil
		}
	}
}

func (c *change) chooseToThin(from dropping) []fleet.Checkpoint {
	saving := &c.session.Saving
	if c.session.IsSuspended() {
		saving.ThinAt = c.now.Add(keepAllFor)
		return nil
	}
	if c.session.Hold.Active(c.now) {
		times := []time.Time{c.session.Hold.Until, c.now.Add(keepAllFor)}
		saving.ThinAt = slices.MinFunc(times, time.Time.Compare)
		return nil
	}
	rules := c.settings.Policy.For(c.session.Key.Tenant)
	h := newHistory(from.droppable, c.now, rules)
	allowed := func(picked []fleet.Checkpoint) []fleet.Checkpoint {
		return from.allowed(slices.DeleteFunc(picked, func(checkpoint fleet.Checkpoint) bool {
			return checkpoint.ID == c.session.RestoreFrom || checkpoint.ID == c.session.Journaling().Base
		}))
	}
	picked := allowed(h.tooOld())
	why := "for their age"
	if len(picked) == 0 {
		picked = allowed(h.overBudget(h.isInsideTurn))
		why = "to stay within checkpoint_budget"
	}
	if len(picked) == 0 {
		picked = allowed(h.overBudget(func(fleet.Checkpoint) bool { return true }))
	}
	if len(picked) > 0 {
		c.Emit(fleet.Event{
			Type:   fleet.EventCheckpointsThinned,
			Detail: english.Plural(len(picked), "automatic one", "") + ", " + why,
		})
		return picked
	}
	saving.Thinning = fleet.Thinning{Kept: len(h.automatic), Used: h.used()}
	saving.ThinAt = time.Time{}
	if all := h.automatic; len(all) > 1 && c.now.Sub(all[0].Created) < dailyFrom {
		saving.ThinAt = c.now.Add(max(thinEvery, c.now.Sub(all[0].Created)))
	}
	if due := h.nextStepExpiry(); !due.IsZero() {
		due = fleet.Later(due, c.now.Add(min(thinEvery, keepSteps(rules))))
		saving.ThinAt = slices.MinFunc([]time.Time{cmp.Or(saving.ThinAt, due), due}, time.Time.Compare)
	}
	return nil
}
