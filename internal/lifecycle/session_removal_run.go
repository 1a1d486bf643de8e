package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// removals archives and deletes sandboxes, once the intent to do so is committed.
type removals struct {
	db       *DB
	settings *settings.Current
	jobs     *background.Runner
	guard    *RollbackGuard
	log      *slog.Logger
	now      func() time.Time

	checkpoints *Checkpoints
	// halted holds the [sandbox.Ref] of each held sandbox whose processes are known to be killed.
	halted sync.Map
}

// start carries a committed removal on in the background, unless this
// process is at it already.
func (r *removals) start(ref sandbox.Ref) <-chan error {
	return r.jobs.Start(sandboxLease(ref), func(ctx context.Context) error {
		return r.run(ctx, r.db.store.TryLease, ref)
	})
}

// run carries a sandbox's removal as far as it can go. Failures are recorded
// on the sandbox and in its plan, so an error means that a result could not be recorded.
func (r *removals) run(ctx context.Context, take leaseFunc, ref sandbox.Ref) error {
	row, err := r.db.Sandbox(ctx, ref)
	if err == nil && row.Removal.Phase == fleet.PhaseArchiving {
		err = withLease(ctx, take, sandboxLease(ref), func(ctx context.Context, lease fleet.Lease) error {
			return r.archive(ctx, lease, row)
		})
		if err == nil {
			row, err = r.db.Sandbox(ctx, ref)
		}
	}
	if errors.Is(err, fleet.ErrNoRecord) {
		return nil
	}
	if err != nil || row.Removal.Phase != fleet.PhaseDeleting {
		return err
	}
	return r.finishDelete(ctx, row)
}

func (r *removals) archive(ctx context.Context, lease fleet.Lease, begun fleet.Sandbox) error {
	key := begun.Session
	ref := begun.Ref
	// A hold or a review calls a plan's removal off, so its work stops only once it is past those.
	planned := begun.Removal.Cause.Plan != ""
	if !planned {
		r.stopWork(ctx, ref)
	}
	if _, unsure := r.guard.Review(ctx); unsure != nil {
		r.log.Debug("archiving a sandbox that cannot be deleted yet", "error", unsure)
	}
	var archive save
	// step commits fn only while the removal is still the one that this archive
	// began under. One that was cancelled and begun again may have missed writes.
	step := func(fn func(*change, fleet.Sandbox)) error {
		var stopped error
		_, err := r.db.commitUnder(ctx, lease, key, fleet.Cause{}, func(c *change) error {
			row, _ := c.Sandbox(ref)
			begunAgain := archive.ID != "" && row.Removal.Archive != archive.ID
			if row.Removal.Phase != fleet.PhaseArchiving || begunAgain {
				return nil
			}
			c.cause = row.Removal.Cause
			switch held := c.session.KeptFrom(row.Removal.Loss, c.now); {
			case c.Installation().Review.Open():
				stopped = fleet.ErrUnderReview
				if c.cause.Plan != "" {
					// The session works on meanwhile, and its item waits for the release.
					c.cancelRemoval(row)
					c.FinishItem(fleet.ResultPending, "", "")
				}
			case held && c.cause.Plan != "":
				c.skipRemoval(row, keptNote(c.session))
			case !held:
				fn(c, row)
			}
			return nil
		})
		return cmp.Or(err, stopped)
	}
	var asleep bool
	err := step(func(c *change, row fleet.Sandbox) {
		archive = c.beginSave(row, fleet.CauseArchive, removalNote(row, c.session))
		asleep = row.State.Asleep()
		row.Removal.Archive = archive.ID
		c.put(row)
	})
	if err != nil || archive.ID == "" {
		return err
	}
	if planned {
		r.stopWork(ctx, ref)
	}
	archive.readBack = true
	failure := r.checkpoints.write(ctx, &archive)
	if failure != nil {
		if asleep {
			r.pauseAgain(ctx, key, ref)
		}
		r.freeze(ctx, ref)
	}
	return step(func(c *change, row fleet.Sandbox) {
		switch {
		case errors.Is(failure, sandbox.ErrGone):
			c.recordLoss(row, sandbox.StateGone)
		case failure != nil:
			c.failArchive(row, failure)
		case !c.recordSave(archive) && !c.session.Purged:
			c.failArchive(row, errPurgedMeanwhile)
		default:
			c.beginDelete(row, archive.ID)
		}
	})
}

// pauseAgain pauses a sandbox that was woken for an archive that failed. Whoever
// resumes it for use holds the session's lock, and records it as running. Should
// this fail, a scan sees it running.
func (r *removals) pauseAgain(ctx context.Context, key fleet.SessionKey, ref sandbox.Ref) {
	prov := r.settings.Configured(ref.Provider)
	if prov == nil || prov.Caps.ReadsWhilePaused {
		return
	}
	_ = withLease(ctx, r.db.store.Lease, sessionLease(key), func(ctx context.Context, _ fleet.Lease) error {
		if row, err := r.db.Sandbox(ctx, ref); err != nil || !row.State.Asleep() {
			return err
		}
		return prov.Pause(ctx, ref.ID)
	})
}

func removalNote(row fleet.Sandbox, session fleet.Session) string {
	switch {
	case row.Removal.Loss == fleet.LossIdle:
		return "before it was reaped for idleness"
	case row.Removal.Loss == fleet.LossReclaimed:
		return "before it was reclaimed"
	case row.Removal.Loss == fleet.LossRolledBack:
		return "after its provider took it back to older files"
	case row.Removal.Loss == fleet.LossUnfilled:
		return "though it was never filled"
	case session.IsEnded() && row.Removal.Cause.Plan == "":
		return "when its session ended"
	default:
		return "before it was reaped"
	}
}

// finishDelete needs no lease: a sandbox that is being deleted is never adopted again, so a
// late or repeated delete harms nobody.
func (r *removals) finishDelete(ctx context.Context, row fleet.Sandbox) error {
	r.halted.Delete(row.Ref)
	prov, failure := r.settings.Provider(row.Ref.Provider)
	if failure == nil {
		failure = r.allowDelete(ctx, row)
	}
	if errors.Is(failure, fleet.ErrUnderReview) {
		r.freeze(ctx, row.Ref)
		return failure
	}
	if failure == nil {
		// An old database can then tell this from a loss.
		r.checkpoints.writeStoreNow(ctx, row.Session)
		failure = prov.Delete(ctx, row.Ref.ID)
	}
	if failure != nil {
		r.freeze(ctx, row.Ref)
	}
	_, err := r.db.commit(ctx, row.Session, fleet.Cause{}, func(c *change) error {
		row, _ := c.Sandbox(row.Ref)
		if row.Removal.Phase != fleet.PhaseDeleting {
			return nil
		}
		c.cause = row.Removal.Cause
		archive := row.Removal.Archive
		if failure != nil {
			if row.Problem.Message != failure.Error() {
				c.Emit(fleet.Event{Type: fleet.EventSandboxDeleteFailed, Sandbox: row.Ref, Detail: failure.Error()})
			}
			row.Problem = background.NextProblem(row.Problem, failure, c.now, time.Second, 30*time.Second)
			c.put(row)
			c.FinishItem(fleet.ResultFailed, failure.Error(), archive)
			return nil
		}
		detail := "no archive was kept"
		if archive != "" && !c.session.Purged {
			detail = "its files are in an archive"
		}
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxDeleted,
			Sandbox: row.Ref,
			Archive: archive,
			Detail:  idleNote(row) + detail,
		})
		// These stay, to tell a sandbox that we deleted from one that vanished, and why.
		row.Removal = fleet.Removal{Cause: c.cause, Loss: row.Removal.Loss, Replaced: row.Removal.Replaced}
		row.Problem = fleet.Problem{}
		c.putState(row, sandbox.StateGone)
		c.FinishItem(fleet.ResultDone, "", archive)
		return nil
	})
	return err
}

// allowDelete is the last check before the provider is asked. A hold does not keep
// a sandbox that Sandboard itself gave up, since that never held the latest work.
func (r *removals) allowDelete(ctx context.Context, row fleet.Sandbox) error {
	if err := r.guard.AllowDeleting(ctx); err != nil {
		return err
	}
	session, err := r.db.SessionIfAny(ctx, row.Session)
	if err == nil && session.KeptFrom(row.Removal.Loss, r.now()) && row.Removal.Cause.Actor.Name != fleet.ActorSystem {
		return sessionKept(session)
	}
	return err
}

func keptNote(session fleet.Session) string {
	if session.IsSuspended() {
		return "Its session was suspended."
	}
	return "Its session was put on hold."
}

func idleNote(row fleet.Sandbox) string {
	if row.Removal.Loss == fleet.LossIdle {
		return "it was idle, and "
	}
	return ""
}
