package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Fork makes a new session of the same tenant, which starts from a checkpoint, or
// with no id from the present files. It has its own copy of them, and exists only
// once that is whole.
func (s *Checkpoints) Fork(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.SessionID,
	from fleet.CheckpointID,
	cause fleet.Cause,
) (fleet.Session, error) {
	if err := cmp.Or(cause.Check(), ident.Check("id", string(id))); err != nil {
		return fleet.Session{}, err
	}
	forkKey := fleet.SessionKey{Tenant: key.Tenant, ID: id}
	if err := cmp.Or(s.imports.ReadFirst(ctx, key), s.imports.ReadFirst(ctx, forkKey)); err != nil {
		return fleet.Session{}, err
	}
	if taken, err := s.db.SessionIfAny(ctx, forkKey); err != nil || !taken.Key.IsZero() {
		return fleet.Session{}, cmp.Or(err, error(sessionExists(id)))
	}
	source, checkpoint, err := s.ForkPoint(ctx, key, from, cause)
	if err != nil {
		return fleet.Session{}, err
	}
	copyFiles := func(ctx context.Context, lease fleet.Lease) error {
		return s.fork(ctx, lease, source, checkpoint, forkKey, cause)
	}
	err = s.jobs.Detached(ctx, func(ctx context.Context) error {
		return withLease(ctx, s.db.store.Lease, checkpointLease(forkKey), copyFiles)
	})
	if err != nil {
		return fleet.Session{}, err
	}
	return s.db.Get(ctx, forkKey)
}

func sessionExists(id fleet.SessionID) *errs.Error {
	return errs.Errorf(errs.CodeConflict, "session %s exists already", id).
		WithRemedy("Give the fork a new id.").
		At("id")
}

// ForkPoint returns a session and the checkpoint that a fork of it starts from.
// With no id, that is a checkpoint of the present files.
func (s *Checkpoints) ForkPoint(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CheckpointID,
	cause fleet.Cause,
) (fleet.Session, fleet.Checkpoint, error) {
	source, err := s.db.Get(ctx, key)
	if err != nil {
		return source, fleet.Checkpoint{}, err
	}
	if source.Watched {
		return source, fleet.Checkpoint{}, source.CheckUsable()
	}
	if source.IsSuspended() {
		return source, fleet.Checkpoint{}, fleet.Suspended(key)
	}
	var checkpoint fleet.Checkpoint
	if id == "" {
		checkpoint, err = s.present(ctx, source, cause)
	} else {
		checkpoint, err = s.Ready(ctx, key, id)
	}
	return source, checkpoint, err
}

// present returns a checkpoint of a session's present files. Where its sandbox cannot be read, the
// latest checkpoint stands in only if the sandbox has no later work.
func (s *Checkpoints) present(
	ctx context.Context,
	session fleet.Session,
	cause fleet.Cause,
) (fleet.Checkpoint, error) {
	if _, unreadable := s.settings.ReadableProvider(session); unreadable == nil || session.RestoreFrom == "" {
		return s.Take(ctx, session.Key, "", cause)
	}
	rows, err := s.db.SandboxesOf(ctx, session.Key)
	if err != nil {
		return fleet.Checkpoint{}, err
	}
	remains := slices.ContainsFunc(rows, func(row fleet.Sandbox) bool {
		return row.Ref.ID == session.LastSandbox && row.State.Usable() && row.Removal.Phase != fleet.PhaseDeleting
	})
	unsaved := !session.Saving.UnsavedSince.IsZero() || session.Saving.CommandsRan
	switch {
	case !remains || !unsaved:
		return s.Ready(ctx, session.Key, session.RestoreFrom)
	case session.IsBound():
		return fleet.Checkpoint{}, fleet.SandboxPaused(session.Key).
			WithRemedy("Its latest work is in no checkpoint. Resume it first, or fork one of its checkpoints.")
	}
	return fleet.Checkpoint{}, fleet.SandboxBusy(session.Key, "has work that is not archived yet").
		WithRemedy("Try again once it is archived, or fork one of its checkpoints.")
}

func (s *Checkpoints) fork(
	ctx context.Context,
	lease fleet.Lease,
	source fleet.Session,
	from fleet.Checkpoint,
	key fleet.SessionKey,
	cause fleet.Cause,
) error {
	create := func(c *change) {
		c.createSession(source.Provider)
		c.session.User = source.User
		c.session.Title = source.Title
		c.session.Labels = source.Labels
		c.session.ForkedFrom = source.Key.ID
		c.session.Profile = source.Profile
		// What is encrypted is read again, since its key may have been given up while the files were saved.
		if now, err := c.tx.Session(source.Key); c.found(err) {
			c.session.Env = now.Env
			c.session.Outbound = now.Outbound
		}
	}
	var sv save
	_, err := s.db.commitUnder(ctx, lease, key, cause, func(c *change) error {
		if c.known {
			return sessionExists(key.ID)
		}
		create(c)
		c.session.Saving.DetailsAt = c.now
		noSandbox := fleet.Sandbox{Ref: sandbox.Ref{Provider: source.Provider}}
		sv = c.beginSave(noSandbox, fleet.CauseFork, "when it was forked")
		c.known = false
		return nil
	})
	if err != nil {
		return err
	}
	copying, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	tree := s.checkpointStore.Of(source.Key).Tree(copying, from, nil)
	failure := s.writeFrom(copying, &sv, workspace.Source{Whole: tree})
	err = lease.Update(ctx, func(tx fleet.Tx) error {
		// A fork must not outlive a purge that came before its answer.
		stored, err := tx.Checkpoint(from.ID)
		if _, err := readyIn(source.Key, from.ID, stored, err); err != nil {
			failure = err
		}
		_, err = s.db.changeIn(tx, key, cause, func(c *change) error {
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
			c.Emit(fleet.Event{
				Type:    fleet.EventSessionForked,
				Session: source.Key,
				Archive: from.ID,
				Detail:  fleet.ForkedInto + string(key.ID),
			})
			return nil
		})
		return err
	})
	return cmp.Or(err, failure)
}
