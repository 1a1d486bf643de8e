package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Take saves the session's files now, and is durable when it returns. It never
// provisions or wakes, and is not activity.
func (s *Checkpoints) Take(
	ctx context.Context,
	key fleet.SessionKey,
	name string,
	cause fleet.Cause,
) (fleet.Checkpoint, error) {
	return s.takeAsked(ctx, key, fleet.CauseRequested, name, cause)
}

// TakeSnapshot is Take for a checkpoint that is kept until it is released.
func (s *Checkpoints) TakeSnapshot(
	ctx context.Context,
	key fleet.SessionKey,
	name string,
	cause fleet.Cause,
) (fleet.Checkpoint, error) {
	return s.takeAsked(ctx, key, fleet.CauseSnapshot, name, cause)
}

func (s *Checkpoints) takeAsked(
	ctx context.Context,
	key fleet.SessionKey,
	kind fleet.CheckpointCause,
	name string,
	cause fleet.Cause,
) (fleet.Checkpoint, error) {
	name = strings.TrimSpace(name)
	if err := cmp.Or(cause.Check(), fleet.CheckText("name", name, fleet.MaxCheckpointName)); err != nil {
		return fleet.Checkpoint{}, err
	}
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return fleet.Checkpoint{}, err
	}
	kept, err := s.db.CountKeptCheckpoints(ctx, key)
	if err != nil {
		return fleet.Checkpoint{}, err
	}
	if kept >= fleet.MaxCheckpoints {
		return fleet.Checkpoint{}, errs.Errorf(
			errs.CodeTooLarge,
			"session %s has %d checkpoints, which is the limit",
			key.ID,
			kept,
		).WithRemedy("Wait for some to expire, or fork the session.")
	}
	var taken fleet.Checkpoint
	err = s.jobs.Detached(ctx, func(ctx context.Context) (err error) {
		taken, err = s.takeWhenFree(ctx, key, takeRequest{cause: kind, name: name}, cause)
		return err
	})
	if err != nil {
		return fleet.Checkpoint{}, err
	}
	return taken, nil
}

// takeRequest describes a checkpoint to take. With ifDue, the schedule decides.
type takeRequest struct {
	cause fleet.CheckpointCause
	name  string
	ifDue bool
}

// takeWhenFree waits out whatever has taken the workspace.
func (s *Checkpoints) takeWhenFree(
	ctx context.Context,
	key fleet.SessionKey,
	req takeRequest,
	cause fleet.Cause,
) (taken fleet.Checkpoint, _ error) {
	take := func(ctx context.Context, lease fleet.Lease) (err error) {
		taken, err = s.take(ctx, lease, key, req, cause)
		return err
	}
	for try := range maxTries {
		err := withLease(ctx, s.db.store.Lease, checkpointLease(key), take)
		if !fleet.Interrupted(err) {
			return taken, err
		}
		if err := s.db.awaitSwitch(ctx, key); err != nil {
			return taken, err
		}
		pause := background.Backoff(try, 50*time.Millisecond, 5*time.Second)
		if err := background.Sleep(ctx, pause); err != nil {
			return taken, err
		}
	}
	return taken, fleet.SandboxBusy(key, "is being paused, removed, restored or rewound")
}

func (s *Checkpoints) takeAutomatic(ctx context.Context, key fleet.SessionKey) error {
	take := func(ctx context.Context, lease fleet.Lease) error {
		_, err := s.take(ctx, lease, key, takeRequest{cause: fleet.CauseAutomatic, ifDue: true}, fleet.BySystem())
		if errs.CodeOf(err) != errs.CodeInternal {
			return nil // The session's record shows every other kind of failure.
		}
		return err
	}
	return withLease(ctx, s.db.store.TryLease, checkpointLease(key), take)
}

var whyTaken = map[fleet.CheckpointCause]string{
	fleet.CauseAutomatic: "automatically",
	fleet.CauseRequested: "on request",
	fleet.CauseSnapshot:  "as a snapshot",
}

// take holds no lock that a caller waits for. So it keeps what it has read only if
// nothing took the workspace meanwhile.
func (s *Checkpoints) take(
	ctx context.Context,
	lease fleet.Lease,
	key fleet.SessionKey,
	req takeRequest,
	cause fleet.Cause,
) (fleet.Checkpoint, error) {
	if enough, err := s.stepsFirst(ctx, lease, key, req); enough || err != nil {
		return fleet.Checkpoint{}, err
	}
	var sv save
	_, err := s.db.commitUnder(ctx, lease, key, cause, func(c *change) error {
		if req.ifDue && !fleet.Reached(s.settings.NextCheckpoint(c.session), c.now) {
			return nil // The commit brings the schedule up to date.
		}
		if err := s.checkSavable(c); err != nil {
			return err
		}
		sv = c.beginSave(c.bound(), req.cause, whyTaken[req.cause])
		return nil
	})
	if err != nil || sv.ID == "" {
		return fleet.Checkpoint{}, err
	}
	sv.Name = req.name
	reading, w := s.inFlight.start(ctx, key, sv.session.Epoch, "")
	failure := s.write(reading, &sv)
	s.inFlight.finish(w)
	_, err = s.db.commitUnder(ctx, lease, key, cause, func(c *change) error {
		failure = s.finishTake(c, sv, failure)
		return nil
	})
	return sv.Checkpoint, cmp.Or(err, failure)
}

// stepsFirst saves the journal, and reports whether that is all that the schedule asks for.
// After a failure, the save of the whole either works or shows the cause.
func (s *Checkpoints) stepsFirst(
	ctx context.Context,
	lease fleet.Lease,
	key fleet.SessionKey,
	req takeRequest,
) (enough bool, _ error) {
	session, err := s.db.SessionIfAny(ctx, key)
	if err != nil || !session.IsBound() || s.journalOf(session) == nil {
		return false, err
	}
	if req.ifDue && !fleet.Reached(s.settings.NextCheckpoint(session), s.now()) {
		return false, nil
	}
	return s.saveSteps(ctx, lease, key, true) == nil && req.ifDue, nil
}

func (s *Checkpoints) checkSavable(c *change) error {
	if err := c.checkUsable(); err != nil {
		return err
	}
	if c.session.Doing != "" {
		return fleet.ErrInterrupted
	}
	_, err := s.settings.ReadableProvider(c.session)
	return err
}

// finishTake records how a save went, and returns what its caller is told.
func (s *Checkpoints) finishTake(c *change, sv save, failure error) error {
	was := sv.session
	now := c.session
	overtaken := now.Epoch != was.Epoch || now.Generation != was.Generation || now.RestoreFrom != was.RestoreFrom
	switch {
	case overtaken, now.Doing == fleet.Rewinding, !c.stillSaving(sv.ID):
		failure = fleet.ErrInterrupted
	case errors.Is(failure, fleet.ErrUnchanged):
		c.markSaved(sv, sv.Parent)
		c.check(c.tx.DeleteCheckpoint(sv.ID))
		return nil
	case failure == nil:
		c.recordSave(sv)
		c.scheduleThinning(sv.Checkpoint)
		return nil
	default:
		failure = c.failTake(sv, failure)
	}
	c.abandonSave(sv.Checkpoint)
	return failure
}

func (c *change) failTake(sv save, failure error) error {
	saving := &c.session.Saving
	// A scan reports a pause or a loss, so neither gets an event here.
	switch {
	case errors.Is(failure, sandbox.ErrGone):
		failure = fleet.NoLiveSandbox(sv.Session)
	case errors.Is(failure, sandbox.ErrPaused):
		failure = fleet.SandboxPaused(sv.Session)
	case saving.Problem.Message == "" || sv.Cause != fleet.CauseAutomatic:
		c.Emit(fleet.Event{Type: fleet.EventCheckpointFailed, Sandbox: sv.Sandbox, Detail: failure.Error()})
	}
	saving.Problem = background.NextProblem(saving.Problem, failure, c.now, 5*time.Second, fleet.LongestUnsaved)
	saving.UnsavedSince = cmp.Or(saving.UnsavedSince, sv.Created)
	return failure
}
