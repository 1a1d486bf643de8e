package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

const (
	// The latest keepAll automatic checkpoints stay for a day.
	keepAll    = 100
	keepAllFor = 24 * time.Hour
	// A session is thinned after thinEvery, or as soon as thinAfter checkpoints could go.
	thinEvery = 30 * time.Minute
	thinAfter = 50
	// dailyFrom is the age from which one checkpoint a day is kept. Thinning ends there.
	dailyFrom = 48 * time.Hour
)

// keepOnePer returns the period of which only the last checkpoint is kept, at an age.
func keepOnePer(age time.Duration) time.Duration {
	switch {
	case age < 6*time.Hour:
		return 10 * time.Minute
	case age < dailyFrom:
		return time.Hour
	}
	return 24 * time.Hour
}

func automatic(checkpoints []fleet.Checkpoint) []fleet.Checkpoint {
	return slices.DeleteFunc(slices.Clone(checkpoints), func(c fleet.Checkpoint) bool {
		return c.Cause != fleet.CauseAutomatic
	})
}

// tooOld picks from automatic checkpoints, newest first, those that age thins out.
func tooOld(all []fleet.Checkpoint, now time.Time) (picked []fleet.Checkpoint) {
	for i, c := range all {
		age := now.Sub(c.Created)
		period := keepOnePer(age)
		recent := i < keepAll && age < keepAllFor
		sharesPeriod := i > 0 && c.Created.Truncate(period).Equal(all[i-1].Created.Truncate(period))
		if sharesPeriod && !recent {
			picked = append(picked, c)
		}
	}
	return picked
}

// overBudget picks the oldest, but never the latest two. The budget is on top of
// one whole workspace, or deleting a large one would also delete the way back.
func overBudget(all []fleet.Checkpoint, budget int64) (picked []fleet.Checkpoint) {
	var stored, largest int64
	for _, c := range all {
		stored += c.Size
		largest = max(largest, c.Bytes)
	}
	for i := len(all) - 1; budget > 0 && i >= 2 && stored-largest > budget; i-- {
		// It frees about what the next one replaced. Collection then measures.
		picked = append(picked, all[i])
		stored -= all[i-1].Size
	}
	return picked
}

// scheduleThinning sets when the session is next thinned, after a new checkpoint.
func (s *Checkpoints) scheduleThinning(c *change, sv save) {
	all := automatic(append([]fleet.Checkpoint{sv.Checkpoint}, sv.ready...))
	saving := &c.session.Saving
	next := c.now.Add(thinEvery)
	budget := s.settings.Policy().For(sv.Session.Tenant).CheckpointBudget
	waitsForHold := c.session.Hold.Active(c.now) && !saving.ThinAt.IsZero()
	switch {
	case len(all) < 2, waitsForHold:
	// The schedule stays as it is.
	case len(tooOld(all, c.now)) >= thinAfter, overBudget(all, budget) != nil:
		saving.ThinAt = c.now
	case saving.ThinAt.IsZero() || saving.ThinAt.After(next):
		saving.ThinAt = next
	}
}

// thin deletes automatic checkpoints by age, and then until the rest are within their budget.
func (s *Checkpoints) thin(ctx context.Context, key fleet.SessionKey) error {
	for {
		dropped, err := s.dropChosen(ctx, key, fleet.ByPolicy(""), s.chooseToThin)
		switch {
		case errors.Is(err, errSaving):
			return background.RunAgain{At: s.now().Add(2 * time.Second)}
		case errors.Is(err, fleet.ErrUnderReview):
			return background.RunAgain{At: s.now().Add(time.Minute)}
		case err != nil || !dropped:
			return err
		}
	}
}

func (s *Checkpoints) chooseToThin(c *change, droppable []fleet.Checkpoint) []fleet.Checkpoint {
	if c.session.Hold.Active(c.now) {
		times := []time.Time{c.session.Hold.Until, c.now.Add(keepAllFor)}
		c.session.Saving.ThinAt = slices.MinFunc(times, time.Time.Compare)
		return nil
	}
	all := automatic(droppable)
	isCurrent := HasID(c.session.RestoreFrom)
	picked := slices.DeleteFunc(tooOld(all, c.now), isCurrent)
	why := "for their age"
	if len(picked) == 0 {
		budget := s.settings.Policy().For(c.session.Key.Tenant).CheckpointBudget
		picked = slices.DeleteFunc(overBudget(all, budget), isCurrent)
		why = "to stay within checkpoint_budget"
	}
	switch {
	case len(picked) > 0:
		c.Emit(fleet.Event{
			Type:   fleet.EventCheckpointsThinned,
			Detail: english.Plural(len(picked), "automatic one", "") + ", " + why,
		})
	case len(all) > 1 && c.now.Sub(all[0].Created) < dailyFrom:
		c.session.Saving.ThinAt = c.now.Add(max(thinEvery, c.now.Sub(all[0].Created)))
	default:
		c.session.Saving.ThinAt = time.Time{}
	}
	return picked
}
