package lifecycle

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// backgroundTransfers bounds the automatic checkpoints and thinnings under way, and so their memory.
const backgroundTransfers = 4

// Saves takes, lists and deletes checkpoints.
type Saves struct {
	*core
	transfers *semaphore.Weighted
}

// checkpointLease is held by whoever takes a checkpoint without the session's or the sandbox's lease.
func checkpointLease(key fleet.SessionKey) string { return "checkpoint/" + key.String() }

// storeLease is held to bring a session's rows and its part of the store into line.
func storeLease(key fleet.SessionKey) string { return "store/" + key.String() }

func (e *core) saved(key fleet.SessionKey) fleet.SessionArchiver {
	return e.archiver.Session(e.deployment, key)
}

func (s *Saves) ready(ctx context.Context, key fleet.SessionKey, id fleet.CheckpointID) (fleet.Checkpoint, error) {
	if ident.Check("checkpoint", string(id)) != nil {
		return fleet.Checkpoint{}, fleet.CheckpointNotFound(id)
	}
	checkpoint, err := s.store.Checkpoint(ctx, id)
	return readyIn(key, id, checkpoint, err)
}

// readyIn passes on the result of a look-up only if it is a ready checkpoint of the session.
func readyIn(key fleet.SessionKey, id fleet.CheckpointID, checkpoint fleet.Checkpoint, err error) (fleet.Checkpoint, error) {
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && (!checkpoint.Ready || checkpoint.Session != key) {
		return fleet.Checkpoint{}, fleet.CheckpointNotFound(id)
	}
	return checkpoint, err
}

// List lists a session's checkpoints, newest first.
func (s *Saves) List(ctx context.Context, key fleet.SessionKey) ([]fleet.Checkpoint, error) {
	if _, err := s.session(ctx, key); err != nil {
		return nil, err
	}
	return s.store.CheckpointsOf(ctx, key)
}

// Checkpoints returns all of the session's rows, newest first.
func (c *change) Checkpoints() []fleet.Checkpoint {
	all, err := c.tx.AllCheckpointsOf(c.session.Key)
	c.check(err)
	return all
}

func hasID(id fleet.CheckpointID) func(fleet.Checkpoint) bool {
	return func(checkpoint fleet.Checkpoint) bool { return checkpoint.ID == id }
}

// unpack fills a new sandbox from a checkpoint.
func (s *Saves) unpack(ctx context.Context, prov *provider, id sandbox.ID, checkpoint fleet.Checkpoint) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	s.keepRunning(ctx, prov, id, transferTimeout)
	err := prov.workspace(id).Import(ctx, s.saved(checkpoint.Session).Tree(ctx, checkpoint, nil))
	if errs.CodeOf(err) == errs.CodeInternal {
		return unavailable("unpack the archive", err)
	}
	return err
}
