package lifecycle

import (
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A sandbox is bound only once it is filled. A restore, a fork, a snapshot and a move all
// take the same steps: they create it with [sandbox.LabelFill], commit beginFill, unpack a
// checkpoint into it, and commit finishFill. One that is left between the two commits is
// deleted, and if the database no longer shows that, its label keeps it from being adopted.

// beginFill records a new sandbox as one that nobody may use yet.
func (c *change) beginFill(fresh candidate) error {
	row, err := c.claim(fresh)
	if err != nil {
		return err
	}
	row.Removal = fleet.Removal{Phase: fleet.PhaseFilling}
	c.put(row)
	c.Emit(fleet.Event{Type: fleet.EventSandboxCreated, Sandbox: row.Ref})
	return nil
}

var whyReplaced = map[fleet.Transition]string{
	fleet.Restoring: "replaced by a restore",
	fleet.Moving:    "its session was moved",
}

// finishFill binds a filled sandbox. The session's present one, whose files are in the
// archive saved, is deleted.
func (c *change) finishFill(ref sandbox.Ref, state sandbox.State, saved fleet.CheckpointID, by fleet.Transition) error {
	row, _ := c.Sandbox(ref)
	if row.Removal.Phase != fleet.PhaseFilling {
		return fleet.ErrInterrupted
	}
	if c.session.IsBound() {
		old := c.bound()
		old.Removal = fleet.Removal{Cause: fleet.Cause{Actor: c.cause.Actor, Reason: whyReplaced[by]}, Replaced: by}
		c.beginDelete(old, saved)
	}
	c.bind(row, state)
	return nil
}

// discardUnfilled gives up a sandbox that a crashed restore left half filled.
func (l *sessionLock) discardUnfilled() error {
	rows, err := l.sessions.db.SandboxesOf(l.ctx, l.session.Key)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(rows, func(row fleet.Sandbox) bool { return row.Removal.Phase == fleet.PhaseFilling }) {
		return nil
	}
	return l.commit(func(c *change) error {
		c.dropAttempt()
		return nil
	})
}

// withoutUnfilled takes out the candidates that were made to be filled, where nothing shows
// that this was finished. They may hold work after all, so each is archived before it is deleted.
func (l *sessionLock) withoutUnfilled(found []candidate) ([]candidate, error) {
	mayBeUnfilled := func(c candidate) bool {
		return c.remote.Labels[sandbox.LabelFill] != "" && !c.wasBound && !c.from(l.session.Attempt)
	}
	if !slices.ContainsFunc(found, mayBeUnfilled) {
		return found, nil
	}
	if err := l.sessions.imports.readBeforeLoss(l.ctx, l.session.Key, true); err != nil {
		return nil, err
	}
	var filled []candidate
	err := l.commit(func(c *change) error {
		saved := slices.DeleteFunc(c.Checkpoints(), func(k fleet.Checkpoint) bool { return !k.Ready || !k.Own() })
		for _, one := range found {
			isOfIt := func(k fleet.Checkpoint) bool { return k.Sandbox == one.ref() }
			// If nothing is saved, what it holds is the best that is left.
			if !mayBeUnfilled(one) || len(saved) == 0 || slices.ContainsFunc(saved, isOfIt) {
				filled = append(filled, one)
				continue
			}
			if err := c.removeUnfilled(one); err != nil {
				return err
			}
		}
		return nil
	})
	return filled, err
}

func (c *change) removeUnfilled(found candidate) error {
	row, err := c.claim(found)
	if err != nil {
		return err
	}
	c.removeUnasked(row, fleet.LossUnfilled, "it was never filled with the session's files")
	return nil
}
