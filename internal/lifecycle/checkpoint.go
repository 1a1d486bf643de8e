package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// backgroundTransfers bounds the automatic checkpoints and thinnings under way, and so their memory.
const backgroundTransfers = 4

// Checkpoints takes, lists and deletes checkpoints.
type Checkpoints struct {
	db              *DB
	settings        *settings.Current
	jobs            *background.Runner
	checkpointStore CheckpointStore
	guard           *RollbackGuard
	imports         *Imports
	renewals        *renewals
	inFlight        *inFlight
	deployment      fleet.Deployment
	log             *slog.Logger
	now             func() time.Time

	transfers *semaphore.Weighted
	prompts   prompts
	// following has the [sandbox.Ref] of each sandbox whose journal this replica follows.
	following sync.Map
}

// checkpointLease is held by whoever takes a checkpoint without the session's or the sandbox's lease.
func checkpointLease(key fleet.SessionKey) string { return "checkpoint/" + key.String() }

// storeLease is held to bring a session's rows and its part of the store into line.
func storeLease(key fleet.SessionKey) string { return "store/" + key.String() }

// CheckpointStore is the store of checkpoints, as one deployment uses it.
type CheckpointStore struct {
	fleet.Archiver
	deployment fleet.Deployment
}

// Of returns one session's part of the store. It does no I/O.
func (s CheckpointStore) Of(key fleet.SessionKey) fleet.SessionArchiver {
	return s.Session(s.deployment, key)
}

// Ready returns a checkpoint, if it is whole and belongs to the session.
func (s *Checkpoints) Ready(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.CheckpointID,
) (fleet.Checkpoint, error) {
	if ident.Check("checkpoint", string(id)) != nil {
		return fleet.Checkpoint{}, fleet.CheckpointNotFound(id)
	}
	checkpoint, err := s.db.Checkpoint(ctx, id)
	return readyIn(key, id, checkpoint, err)
}

// State is Ready, but gives the zero Checkpoint for [fleet.EmptyWorkspace].
func (s *Checkpoints) State(ctx context.Context, key fleet.SessionKey, id fleet.CheckpointID) (fleet.Checkpoint, error) {
	if id == fleet.EmptyWorkspace {
		return fleet.Checkpoint{}, nil
	}
	return s.Ready(ctx, key, id)
}

// readyIn passes on the result of a look-up only if it is a ready checkpoint of the session.
func readyIn(
	key fleet.SessionKey,
	id fleet.CheckpointID,
	checkpoint fleet.Checkpoint,
	err error,
) (fleet.Checkpoint, error) {
	unusable := err == nil && (!checkpoint.Ready || checkpoint.Session != key)
	if unusable || errors.Is(err, fleet.ErrNoRecord) {
		return fleet.Checkpoint{}, fleet.CheckpointNotFound(id)
	}
	return checkpoint, err
}

// Latest is [fleet.Session.Latest], but reads no more than it must. If none of the
// session's checkpoints is its own, it returns the newest and false.
func (s *Checkpoints) Latest(ctx context.Context, session fleet.Session) (_ fleet.Checkpoint, own bool, _ error) {
	checkpoint, err := s.Ready(ctx, session.Key, session.RestoreFrom)
	if errs.CodeOf(err) != errs.CodeArchiveNotFound {
		return checkpoint, err == nil, err
	}
	all, err := s.db.CheckpointsOf(ctx, session.Key)
	checkpoint, own = session.Latest(all)
	if !own && len(all) > 0 {
		checkpoint = all[0]
	}
	return checkpoint, own, err
}

// Checkpoints returns all of the session's rows, newest first.
func (c *change) Checkpoints() []fleet.Checkpoint {
	all, err := c.tx.AllCheckpointsOf(c.session.Key)
	c.check(err)
	return all
}

// HasID returns a predicate that matches the checkpoint with this id.
func HasID(id fleet.CheckpointID) func(fleet.Checkpoint) bool {
	return func(checkpoint fleet.Checkpoint) bool { return checkpoint.ID == id }
}

// unpack fills a new sandbox from a checkpoint.
func (s *Checkpoints) unpack(
	ctx context.Context,
	prov *settings.Provider,
	id sandbox.ID,
	checkpoint fleet.Checkpoint,
) error {
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	s.renewals.keepRunning(ctx, prov, id, settings.TransferTimeout)
	err := prov.Workspace(id).Import(ctx, s.checkpointStore.Of(checkpoint.Session).Tree(ctx, checkpoint, nil))
	if errs.CodeOf(err) == errs.CodeInternal {
		return errs.Unavailable("unpack the archive", err)
	}
	return err
}
