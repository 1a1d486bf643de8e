package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// Purge deletes all of a session's checkpoints now.
func (s *Checkpoints) Purge(ctx context.Context, key fleet.SessionKey, cause fleet.Cause) error {
	if err := cause.Check(); err != nil {
		return err
	}
	if err := s.guard.AllowDeleting(ctx); err != nil {
		return err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return err
	}
	_, err := s.db.commit(ctx, key, cause, func(c *change) error {
		switch {
		case !c.known:
			return fleet.SessionNotFound(key)
		case c.session.Kept(c.now):
			return sessionKept(c.session)
		case c.session.Doing == fleet.Restoring, c.session.Doing == fleet.Moving, c.session.Rewind.Checkpoint != "":
			return fleet.SandboxBusy(key, "is being restored, moved or rewound from a checkpoint")
		}
		c.abandonMove("its checkpoints were purged")
		c.purge()
		return nil
	})
	if err != nil {
		return err
	}
	s.writeStoreNow(ctx, key)
	return s.jobs.Detached(ctx, func(ctx context.Context) error {
		// The purge stands without the mark, which the background then writes.
		_ = s.guard.advance(ctx, "")
		return s.collect(ctx, s.db.store.Lease, key)
	})
}

// purge drops every checkpoint, those under way too, and what commands printed.
func (c *change) purge() {
	c.purgeUpTo(fleet.Later(c.now, c.session.Saving.PurgedAt.Add(time.Nanosecond)))
	c.session.Saving.DecisionsStale = true
}

func (c *change) purgeUpTo(at time.Time) {
	c.check(c.tx.DeleteOutputs(c.session.Key))
	c.check(c.tx.ForgetChanges(c.session.Key, at))
	all := slices.DeleteFunc(c.Checkpoints(), func(checkpoint fleet.Checkpoint) bool { return checkpoint.Dropped })
	// A purge that is heard of from the store may be older than some of the rows.
	purged := slices.DeleteFunc(slices.Clone(all), func(checkpoint fleet.Checkpoint) bool {
		return at.Before(c.now) && checkpoint.Created.After(at)
	})
	c.tellDeleted(purged, "was purged", "purged")
	marker := fleet.Checkpoint{
		ID:      ident.New[fleet.CheckpointID]("purge-"),
		Session: c.session.Key,
		Created: at,
		Cause:   fleet.CausePurge,
	}
	c.drop(append(purged, marker))

	saving := &c.session.Saving
	saving.PurgedAt = at
	c.forgetJournal()
	if len(purged) == len(all) {
		saving.Stored = false
		saving.OwnerStale = false
		saving.Saved = time.Time{}
	}
}

// drop hides checkpoints for good. Their bytes go afterwards.
func (c *change) drop(checkpoints []fleet.Checkpoint) {
	defer c.unindexAfter(checkpoints)
	for _, checkpoint := range checkpoints {
		checkpoint.Ready = false
		checkpoint.Dropped = true
		c.check(c.tx.PutCheckpoint(checkpoint))
		if c.session.RestoreFrom == checkpoint.ID {
			c.session.RestoreFrom = ""
		}
	}
}

// unindexAfter marks the checkpoints that now also hold the changes of dropped ones.
func (c *change) unindexAfter(dropped []fleet.Checkpoint) {
	if len(dropped) == 0 {
		return
	}
	gone := idsOf(dropped)
	for _, checkpoint := range c.Checkpoints() {
		if checkpoint.Ready && checkpoint.Indexed && gone[checkpoint.Parent] {
			checkpoint.Indexed = false
			c.check(c.tx.PutCheckpoint(checkpoint))
		}
	}
}

func idsOf(checkpoints []fleet.Checkpoint) map[fleet.CheckpointID]bool {
	ids := make(map[fleet.CheckpointID]bool, len(checkpoints))
	for _, checkpoint := range checkpoints {
		ids[checkpoint.ID] = true
	}
	return ids
}

// dropping is what may be deleted of a session's checkpoints.
type dropping struct {
	// droppable are the ready checkpoints that nothing is reading, among all. Both are newest first.
	droppable, all []fleet.Checkpoint
}

// allowed leaves out each checkpoint whose record in the store has one that stays.
func (d dropping) allowed(picked []fleet.Checkpoint) []fleet.Checkpoint {
	going := idsOf(picked)
	needed := map[fleet.CheckpointID]bool{}
	for _, checkpoint := range d.all {
		if checkpoint.Ready && !going[checkpoint.ID] {
			needed[checkpoint.ID.Record()] = true
		}
	}
	return slices.DeleteFunc(picked, func(checkpoint fleet.Checkpoint) bool { return needed[checkpoint.ID] })
}

// tellDeleted gives each archive an event of its own, and the other checkpoints one between them.
func (c *change) tellDeleted(checkpoints []fleet.Checkpoint, fateOfOne, fate string) {
	others := 0
	for _, checkpoint := range checkpoints {
		if checkpoint.Ready && checkpoint.IsArchive() {
			c.Emit(fleet.Event{
				Type:    fleet.EventArchiveDeleted,
				Sandbox: checkpoint.Sandbox,
				Archive: checkpoint.ID,
				Detail:  fmt.Sprintf("the one of %s %s", phrase.Time(checkpoint.Created), fateOfOne),
			})
		} else if checkpoint.Ready {
			others++
		}
	}
	if others > 0 {
		c.Emit(fleet.Event{
			Type:   fleet.EventCheckpointsDeleted,
			Detail: english.Plural(others, "checkpoint", "") + " " + fate,
		})
	}
}

// errSaving puts off a deletion, because a save under way may be sharing the bytes.
var errSaving = errors.New("a checkpoint is being saved")

// dropChosen deletes what choose picks.
func (s *Checkpoints) dropChosen(
	ctx context.Context,
	key fleet.SessionKey,
	cause fleet.Cause,
	choose func(*change, dropping) []fleet.Checkpoint,
) (dropped bool, err error) {
	if err := s.guard.AllowDeleting(ctx); err != nil {
		return false, err
	}
	// The store may know of a hold that an old database does not.
	if err := s.imports.ImportDecided(ctx, key); err != nil {
		return false, err
	}
	_, err = s.db.commit(ctx, key, cause, func(c *change) error {
		all := c.Checkpoints()
		if slices.ContainsFunc(all, fleet.Checkpoint.Saving) {
			return errSaving
		}
		droppable := slices.DeleteFunc(slices.Clone(all), func(checkpoint fleet.Checkpoint) bool {
			return !checkpoint.Ready || inUse(c.session, checkpoint.ID)
		})
		chosen := choose(c, dropping{droppable: droppable, all: all})
		c.drop(chosen)
		dropped = len(chosen) > 0
		return nil
	})
	if err != nil || !dropped {
		return false, err
	}
	return true, s.collect(ctx, s.db.store.Lease, key)
}

// inUse reports whether a move, a restore or a rewind may be reading a checkpoint.
func inUse(session fleet.Session, id fleet.CheckpointID) bool {
	restoring := id == session.Restoring
	rewinding := id == session.Rewind.Checkpoint || id == session.Rewind.Saved
	filling := id == session.RestoreFrom && session.Attempt != ""
	return session.Move.UnderWay() || restoring || rewinding || filling
}
