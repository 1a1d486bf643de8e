package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// The latest keepAll automatic checkpoints that are of no turn stay for a day.
	keepAll    = 100
	keepAllFor = 24 * time.Hour
	// dailyFrom is the age from which one checkpoint a day is kept. Thinning by age ends there.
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

// keepSteps is how long each step keeps its checkpoint: as long as its output, or a day where none is kept.
func keepSteps(rules fleet.Rules) time.Duration { return cmp.Or(rules.KeepOutput, keepAllFor) }

// history is a session's automatic checkpoints, newest first, as thinning sees them.
type history struct {
	automatic []fleet.Checkpoint
	now       time.Time
	rules     fleet.Rules
	// bounds are the last checkpoint of each turn, and the one before its first.
	bounds map[fleet.CheckpointID]bool
}

func newHistory(all []fleet.Checkpoint, now time.Time, rules fleet.Rules) history {
	h := history{now: now, rules: rules, bounds: map[fleet.CheckpointID]bool{}}
	oldest := map[fleet.TurnID]int{}
	for _, c := range all {
		if c.Cause != fleet.CauseAutomatic {
			continue
		}
		if _, seen := oldest[c.Turn]; c.Turn != "" && !seen {
			h.bounds[c.ID] = true
		}
		oldest[c.Turn] = len(h.automatic)
		h.automatic = append(h.automatic, c)
	}
	for turn, i := range oldest {
		if turn != "" && i+1 < len(h.automatic) {
			h.bounds[h.automatic[i+1].ID] = true
		}
	}
	return h
}

func (h history) isInsideTurn(c fleet.Checkpoint) bool { return c.Turn != "" && !h.bounds[c.ID] }

func (h history) isKeptStep(c fleet.Checkpoint) bool {
	return c.Turn != "" && h.now.Sub(c.Created) < keepSteps(h.rules)
}

// tooOld picks those that age thins out. A step that is kept also keeps the state before it.
func (h history) tooOld() (picked []fleet.Checkpoint) {
	needed := map[fleet.CheckpointID]bool{}
	var loose []fleet.Checkpoint
	for _, c := range h.automatic {
		old := c.Turn != ""
		if c.Turn == "" {
			age := h.now.Sub(c.Created)
			period := keepOnePer(age)
			recent := len(loose) < keepAll && age < keepAllFor
			old = !recent && len(loose) > 0 && c.Created.Truncate(period).Equal(loose[len(loose)-1].Created.Truncate(period))
			loose = append(loose, c)
		}
		switch {
		case h.isKeptStep(c):
			needed[c.Parent] = true
		case old && !needed[c.ID] && !h.bounds[c.ID]:
			picked = append(picked, c)
		}
	}
	return picked
}

// nextStepExpiry returns when the next step loses its checkpoint, or zero for never.
func (h history) nextStepExpiry() time.Time {
	for _, c := range slices.Backward(h.automatic) {
		if h.isKeptStep(c) {
			return c.Created.Add(keepSteps(h.rules))
		}
	}
	return time.Time{}
}

// used is what counts towards the budget. That is on top of one whole workspace, or deleting a
// large one would also delete the way back.
func (h history) used() int64 {
	var stored, largest int64
	for _, c := range h.automatic {
		stored += c.Size
		largest = max(largest, c.Bytes)
	}
	return stored - largest
}

// overBudget picks the oldest of those that may go, but never the latest two. The budget covers their number too.
func (h history) overBudget(mayGo func(fleet.Checkpoint) bool) (picked []fleet.Checkpoint) {
	all := h.automatic
	used := h.used()
	budget := h.rules.CheckpointBudget
	for i := len(all) - 1; i >= 2; i-- {
		if (budget == 0 || used <= budget) && len(all)-len(picked) <= fleet.MaxAutomaticCheckpoints {
			break
		}
		if mayGo(all[i]) {
			// It frees about what the next one replaced. Collection then measures.
			picked = append(picked, all[i])
			used -= all[i-1].Size
		}
	}
	return picked
}
