package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Fork makes a new session of the same tenant, which starts from a checkpoint, or
// with no id from the present files. It has its own copy of them, and exists only
// once that is whole.
func (s *Saves) Fork(ctx context.Context, key fleet.SessionKey, id fleet.SessionID, from fleet.CheckpointID, cause fleet.Cause) (fleet.Session, error) {
	if err := cmp.Or(cause.Check(), ident.Check("id", string(id))); err != nil {
		return fleet.Session{}, err
	}
	forkKey := fleet.SessionKey{Tenant: key.Tenant, ID: id}
	if err := cmp.Or(s.readFirst(ctx, key), s.readFirst(ctx, forkKey)); err != nil {
		return fleet.Session{}, err
	}
	if taken, err := s.sessionIfAny(ctx, forkKey); err != nil || !taken.Key.IsZero() {
		return fleet.Session{}, cmp.Or(err, error(sessionExists(id)))
	}
	source, checkpoint, err := s.forkPoint(ctx, key, from, cause)
	if err != nil {
		return fleet.Session{}, err
	}
	err = s.detached(ctx, func(ctx context.Context) error {
		return withLease(ctx, s.store.Lease, checkpointLease(forkKey), func(ctx context.Context, lease fleet.Lease) error {
			return s.fork(ctx, lease, source, checkpoint, forkKey, cause)
		})
	})
	if err != nil {
		return fleet.Session{}, err
	}
	return s.session(ctx, forkKey)
}

func sessionExists(id fleet.SessionID) *errs.Error {
	return errs.Errorf(errs.CodeConflict, "session %s exists already", id).WithRemedy("Give the fork a new id.").At("id")
}

func (s *Saves) forkPoint(ctx context.Context, key fleet.SessionKey, id fleet.CheckpointID, cause fleet.Cause) (fleet.Session, fleet.Checkpoint, error) {
	source, err := s.session(ctx, key)
	if err != nil {
		return source, fleet.Checkpoint{}, err
	} else if source.Watched {
		return source, fleet.Checkpoint{}, source.CheckUsable()
	}
	var checkpoint fleet.Checkpoint
	if id == "" {
		checkpoint, err = s.present(ctx, source, cause)
	} else {
		checkpoint, err = s.ready(ctx, key, id)
	}
	return source, checkpoint, err
}

// present returns a checkpoint of a session's present files. Where its sandbox cannot be read, the
// latest checkpoint stands in only if the sandbox has no later work.
func (s *Saves) present(ctx context.Context, session fleet.Session, cause fleet.Cause) (fleet.Checkpoint, error) {
	if _, unreadable := s.readableProvider(session); unreadable == nil || session.RestoreFrom == "" {
		return s.Take(ctx, session.Key, "", cause)
	}
	rows, err := s.store.SandboxesOf(ctx, session.Key)
	if err != nil {
		return fleet.Checkpoint{}, err
	}
	remains := slices.ContainsFunc(rows, func(row fleet.Sandbox) bool {
		return row.Ref.ID == session.LastSandbox && row.State.Usable() && row.Removal.Phase != fleet.PhaseDeleting
	})
	unsaved := !session.Saving.UnsavedSince.IsZero() || session.Saving.CommandsRan
	switch {
	case !remains || !unsaved:
		return s.ready(ctx, session.Key, session.RestoreFrom)
	case session.IsBound():
		return fleet.Checkpoint{}, sandboxPaused(session.Key).
			WithRemedy("Its latest work is in no checkpoint. Resume it first, or fork one of its checkpoints.")
	}
	return fleet.Checkpoint{}, sandboxBusy(session.Key, "has work that is not archived yet").
		WithRemedy("Try again once it is archived, or fork one of its checkpoints.")
}

func (s *Saves) fork(ctx context.Context, lease fleet.Lease, source fleet.Session, from fleet.Checkpoint, key fleet.SessionKey, cause fleet.Cause) error {
	create := func(c *change) {
		c.createSession(source.Provider)
		c.session.User, c.session.Title, c.session.Labels, c.session.ForkedFrom = source.User, source.Title, source.Labels, source.Key.ID
		c.session.Profile, c.session.Env = source.Profile, source.Env
	}
	var sv save
	_, err := s.commit(ctx, lease, key, cause, func(c *change) error {
		if c.known {
			return sessionExists(key.ID)
		}
		create(c)
		c.session.Saving.DetailsAt = c.now
		sv, c.known = c.beginSave(fleet.Sandbox{Ref: sandbox.Ref{Provider: source.Provider}}, fleet.CauseFork, "when it was forked"), false
		return nil
	})
	if err != nil {
		return err
	}
	copying, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	failure := s.writeFrom(copying, &sv, workspace.Source{Whole: s.saved(source.Key).Tree(copying, from, nil)})
	err = lease.Update(ctx, func(tx fleet.Tx) error {
		// A fork must not outlive a purge that came before its answer.
		stored, err := tx.Checkpoint(from.ID)
		if _, err := readyIn(source.Key, from.ID, stored, err); err != nil {
			failure = err
		}
		_, err = s.changeIn(tx, key, cause, func(c *change) error {
			if failure == nil && (c.known || !c.stillSaving(sv.ID)) {
				failure = sessionExists(key.ID)
			}
			if failure != nil {
				c.abandonSave(sv.Checkpoint)
				return nil //nolint:nilerr // The abandoning must commit.
			}
			create(c)
			c.session.Saving.Stored = true
			c.Emit(fleet.Event{Type: fleet.EventSessionCreated, Detail: fleet.ForkOf + string(source.Key.ID)})
			c.recordSave(sv)
			c.Emit(fleet.Event{Type: fleet.EventSessionForked, Session: source.Key, Archive: from.ID, Detail: fleet.ForkedInto + string(key.ID)})
			return nil
		})
		return err
	})
	return cmp.Or(err, failure)
}
