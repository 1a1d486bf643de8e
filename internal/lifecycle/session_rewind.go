package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// rewindPatience is how long a rewind that has begun to write waits out an outage.
// Its session takes no work meanwhile.
const rewindPatience = 10 * time.Minute

// Rewind makes the session's files, or some of them, as a checkpoint has them. It
// resolves the session, saves the present, and writes only the difference.
func (s *Sessions) Rewind(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
	cause fleet.Cause,
) (fleet.Rewound, error) {
	_, unknown := s.db.Get(ctx, key)
	_, refused := s.checkpoints.RewindTarget(ctx, key, req)
	if err := cmp.Or(cause.Check(), unknown, refused); err != nil {
		return fleet.Rewound{}, err
	}
	if req.SkipSave {
		if err := cause.RequireReason(); err != nil {
			return fleet.Rewound{}, err
		}
	}
	var done fleet.Rewound
	err := s.jobs.Detached(ctx, func(ctx context.Context) error {
		began := false
		return s.withLockRetrying(ctx, key, cause, func(l *sessionLock) error {
			if began { // Whoever has the lock now finishes it, or has given it up.
				return errs.Errorf(errs.CodeSandboxBusy, "the rewind of session %s was interrupted", key.ID).
					WithRemedy("Its history says whether it was finished.")
			}
			outcome, err := l.ensure()
			if err == nil {
				err = l.beginRewind(req)
			}
			began = err == nil
			if began {
				s.renewals.renew(l.ctx, l.session, 0)
				done, err = l.runRewind()
				done.Resolution = l.session.Resolution(outcome)
			}
			return err
		})
	})
	if errors.Is(err, errCreateCancelled) {
		err = s.db.explainInterruption(ctx, key, sandbox.Ref{})
	}
	if err != nil {
		return fleet.Rewound{}, err
	}
	return done, nil
}

func (l *sessionLock) beginRewind(req fleet.RewindRequest) error {
	if _, err := l.allowedStops(req); err != nil {
		return err
	}
	return l.commit(func(c *change) error {
		target, err := c.tx.Checkpoint(req.Checkpoint)
		target, err = readyIn(c.session.Key, req.Checkpoint, target, err)
		if err != nil && req.Checkpoint != fleet.EmptyWorkspace {
			return err
		}
		detail := "to the checkpoint of " + phrase.Time(target.Created)
		if req.IsUndo() {
			detail = "to undo turn " + string(req.Undo.Turn)
		}
		if req.SkipSave && c.session.Hold.Active(c.now) {
			return sessionHeld(c.session) // It would destroy files that have no copy.
		}
		c.beginTransition(fleet.Rewinding)
		c.session.Rewind = req.Intent(c.cause, c.now)
		c.Emit(fleet.Event{
			Type:    fleet.EventRewinding,
			Sandbox: c.session.Binding(),
			Archive: target.ID,
			Detail:  detail,
		})
		return nil
	})
}

// resumeRewind goes on after a crash or an outage, during which the sandbox may have paused or gone.
func (l *sessionLock) resumeRewind() error {
	_, err := l.makeRunning(fleet.EventSandboxResumed, "", func(*change) {})
	if err != nil || !l.session.IsBound() {
		return l.settleRewind(err)
	}
	_, err = l.runRewind()
	return err
}

// settleRewind gives a rewind up after a failure, unless it is half done and may yet be finished.
func (l *sessionLock) settleRewind(failure error) error {
	intent := l.session.Rewind
	code := errs.CodeOf(failure)
	temporary := code == errs.CodeProviderUnavailable || code == errs.CodeInternal
	mayFinish := intent.Writing() && temporary && l.sessions.now().Sub(intent.Began) < rewindPatience
	if failure == nil || fleet.Interrupted(failure) || intent.Checkpoint == "" || mayFinish {
		return failure
	}
	err := l.commit(func(c *change) error {
		c.failRewind(failure.Error())
		return nil
	})
	return cmp.Or(err, failure)
}

func (c *change) failRewind(why string) {
	intent := c.session.Rewind
	event := fleet.Event{
		Type:   fleet.EventRewindFailed,
		Reason: intent.Cause.Reason,
		Detail: why + "; no file was changed",
	}
	if intent.Saved != "" {
		event.Archive = intent.Saved
		event.Detail = why + "; some files may have been changed, and the checkpoint from before has them all"
	} else if intent.Unsaved {
		event.Detail = why + "; some files may have been changed" + notSaved
	}
	if intent.Writing() {
		c.noteWork()
		c.endStep(intent.Step, stepEnd{at: c.now, failed: true})
	}
	c.Emit(event)
	c.endRewind()
}

func (c *change) endRewind() {
	c.session.Rewind = fleet.Rewind{}
	if c.session.Doing == fleet.Rewinding {
		c.endTransition()
	}
}

func (l *sessionLock) runRewind() (done fleet.Rewound, err error) {
	defer func() { err = l.settleRewind(err) }()
	checkpoints := l.sessions.checkpoints
	req := l.session.Rewind.Request()
	target, err := checkpoints.State(l.ctx, l.session.Key, req.Checkpoint)
	if err != nil {
		return done, err
	}
	if !l.session.Rewind.Writing() {
		if err := l.clearWayForRewind(req); err != nil {
			return done, err
		}
	}
	present, toward, err := l.readPresent(req, target)
	if err != nil {
		return done, err
	}
	plan, err := checkpoints.PlanRewind(l.ctx, l.session.Key, req, toward)
	if err := cmp.Or(err, req.Undo.Check(plan.Conflicts)); err != nil {
		return done, err
	}
	changes := plan.Changes
	if len(changes) > 0 && !l.session.Rewind.Writing() {
		err = l.commit(func(c *change) error {
			c.session.Rewind.Saved = present
			c.session.Rewind.Unsaved = req.SkipSave
			c.recordRewindStep()
			c.replaceFiles()
			return nil
		})
		if err != nil {
			return done, err
		}
	}
	var call *openCall
	if len(changes) > 0 {
		call = checkpoints.beginCall(l.ctx, l.session, l.session.Rewind.Step, "")
	}
	err = checkpoints.applyChanges(l.ctx, l.session.Binding(), target, changes, checkpoints.datedNow)
	if call != nil {
		call.end(l.ctx)
		defer checkpoints.saveSoon(l.session.Key, gapAfterStep)
	}
	if err != nil {
		return done, err
	}
	done = fleet.Rewound{Saved: present, Changes: changes.Count()}
	return done, l.commit(func(c *change) error {
		if call != nil {
			c.noteSetAside(c.session.Rewind.Step)
		}
		c.recordRewind(target, req, done)
		return nil
	})
}

func (c *change) recordRewind(target fleet.Checkpoint, req fleet.RewindRequest, done fleet.Rewound) {
	event := fleet.Event{
		Type:    fleet.EventRewound,
		Sandbox: c.session.Binding(),
		Archive: done.Saved,
		Detail:  fmt.Sprintf("%s, to be as on %s", done.Changes, phrase.Time(target.Created)),
	}
	switch {
	case req.IsUndo():
		event.Detail = fmt.Sprintf("%s, to undo turn %s", done.Changes, req.Undo.Turn)
	case req.Paths == nil:
		c.session.RestoreFrom = target.ID
		c.session.Snapshot.Archive = "" // The target now outranks the provider's snapshot, even if it is older.
		c.session.Saving.OwnerStale = true
	case len(req.Paths) == 1:
		event.Path = req.Paths[0]
		event.Detail = fmt.Sprintf("only %s, to be as on %s", req.Paths[0], phrase.Time(target.Created))
		if done.Changes == (fleet.ChangeCount{Removed: 1}) {
			event.Detail = fmt.Sprintf("only %s, which is removed, to be as on %s", req.Paths[0], phrase.Time(target.Created))
		}
	}
	if req.SkipSave {
		event.Detail += notSaved
	}
	c.Emit(event)
	if intent := c.session.Rewind; !intent.Writing() {
		c.recordRewindStep()
		c.SetStepFiles(intent.Step, fleet.FilesUnchanged)
	}
	c.endStep(c.session.Rewind.Step, stepEnd{at: c.now})
	c.Touch(fleet.ActivityRewind)
	c.endRewind()
}

// readPresent saves the present files, unless the request says not to, and returns the way to compare them.
func (l *sessionLock) readPresent(req fleet.RewindRequest, target fleet.Checkpoint) (fleet.CheckpointID, Toward, error) {
	paths := fleet.WithCompanions(req.Paths)
	if req.SkipSave {
		return "", func(ctx context.Context, to fleet.Checkpoint) (fleet.Changes, error) {
			return l.compareUnsaved(ctx, paths, to)
		}, nil
	}
	present, err := l.savePresent(paths, target)
	return present.ID, l.sessions.checkpoints.DiffFrom(l.session.Key, present), err
}

func (l *sessionLock) compareUnsaved(
	ctx context.Context,
	paths []workspace.Path,
	target fleet.Checkpoint,
) (fleet.Changes, error) {
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	live := prov.Source(ctx, l.session.Sandbox, true)
	if paths != nil {
		live = live.Under(workspace.NewPathSet(paths...))
	}
	changes, err := l.sessions.checkpointStore.Of(l.session.Key).DiffLive(ctx, target, fleet.Checkpoint{}, live)
	if errs.CodeOf(err) == errs.CodeInternal {
		return nil, errs.Unavailable("read the workspace", err)
	}
	return changes.Reversed(), err
}

// savePresent returns the checkpoint from before the rewind, which after a crash is there already.
// Of a workspace that is past a limit, a rewind of some paths saves only those.
func (l *sessionLock) savePresent(paths []workspace.Path, target fleet.Checkpoint) (fleet.Checkpoint, error) {
	if saved := l.session.Rewind.Saved; saved != "" {
		return l.sessions.checkpoints.Ready(l.ctx, l.session.Key, saved)
	}
	opts := saveOptions{rewindTo: target, rewindPaths: paths}
	present, err := l.save(l.session.Binding(), fleet.CauseRewind, "before a rewind", opts)
	if errs.CodeOf(err) == errs.CodeTooLarge && paths != nil {
		const why = "before a rewind, past a limit: only the rewound paths are newer than in the checkpoint before"
		opts.partial = true
		present, err = l.save(l.session.Binding(), fleet.CauseRewind, why, opts)
	}
	if err == nil && present.ID == "" {
		err = fleet.NoLiveSandbox(l.session.Key)
	}
	return present, err
}
