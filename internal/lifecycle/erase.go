package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/fleet"
)

// erasures removes a session with all that is known of it.
type erasures struct {
	*core
	saves    *Saves
	sessions *Sessions
	// turns bounds the transactions that erase rows, since other writes wait for all that are queued.
	turns *semaphore.Weighted
}

func newErasures(shared *core, saves *Saves, sessions *Sessions) *erasures {
	return &erasures{core: shared, saves: saves, sessions: sessions, turns: semaphore.NewWeighted(4)}
}

// erasure is one session's. Its two steps also run in the transactions that begin and finish it.
type erasure struct {
	key   fleet.SessionKey
	cause fleet.Cause
	via   fleet.Updater
	// begin may refuse. finish runs once the rows have gone.
	begin  func(*change) error
	finish func(*change)
	// remember leaves a tombstone.
	remember bool
}

// erase ends and purges the session, waits for its sandboxes and checkpoints to go, and only
// then deletes the rows that lead to them. It can be repeated from any point.
func (e *erasures) erase(ctx context.Context, job erasure) error {
	_, err := e.commit(ctx, job.via, job.key, job.cause, func(c *change) error {
		if err := job.begin(c); err != nil {
			return err
		}
		// A sandbox's removal must not be taken for the end of the plan's item.
		c.cause.Plan, c.cause.Item = "", 0
		if !c.session.IsEnded() {
			c.end("")
		}
		c.session.E2B.TimedOut = false
		c.dropAttempt()
		c.endKeepingNothing()
		return nil
	})
	if err == nil && job.remember {
		err = e.archiver.WriteTombstone(ctx, e.deployment, job.key, e.now())
	}
	if err == nil {
		err = e.removeSandboxes(ctx, job)
	}
	if err == nil {
		err = e.awaitLooseCreates(ctx, job)
	}
	for deadline := time.Now().Add(e.settle + endWait); err == nil; {
		if err = cmp.Or(e.removeSandboxes(ctx, job), e.saves.collect(ctx, e.store.Lease, job.key)); err != nil {
			break
		}
		err = e.saves.forgetDecisions(ctx, job.key, func(ctx context.Context) error { return e.deleteRows(ctx, job) })
		if !errors.Is(err, errStillRemoving) || time.Now().After(deadline) {
			break
		}
		err = sleep(ctx, e.settle/12)
	}
	return err
}

var errStillRemoving = errors.New("its sandbox or its checkpoints are still being deleted; retry once they have gone")

// removeSandboxes also removes those that were found after the session's end had been finished.
func (e *erasures) removeSandboxes(ctx context.Context, job erasure) error {
	_, err := e.commit(ctx, job.via, job.key, job.cause, func(c *change) error {
		isStaying := func(row fleet.Sandbox) bool { return !row.Unfinished() }
		if c.session.Purged && c.session.Doing == "" && slices.ContainsFunc(c.sandboxes(), isStaying) {
			c.cause.Plan, c.cause.Item = "", 0
			c.beginTransition(fleet.Ending)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.sessions.finishEnd(ctx, job.key)
}

// deleteRows takes as many short transactions as the session's history needs. The last deletes the session.
func (e *erasures) deleteRows(ctx context.Context, job erasure) error {
	if err := e.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turns.Release(1)
	pseudonym := e.deployment.Pseudonym(job.key)
	for more := true; more; {
		_, err := e.commit(ctx, job.via, job.key, job.cause, func(c *change) (err error) {
			if err := c.checkOnlyRowsAreLeft(); err != nil {
				return err
			}
			if more, err = c.tx.EraseHistory(job.key, pseudonym); err != nil || more {
				return err
			}
			if c.known {
				c.keepLooseCreates()
				c.check(c.tx.EraseSession(job.key, pseudonym))
			}
			c.session, c.known = fleet.Session{Key: pseudonym}, false
			job.finish(c)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) checkOnlyRowsAreLeft() error {
	rows := c.sandboxes()
	switch i := slices.IndexFunc(rows, func(row fleet.Sandbox) bool { return row.Problem.Message != "" }); {
	case c.session.Hold.Active(c.now):
		return sessionHeld(c.session)
	case i >= 0:
		return fmt.Errorf("its records are kept until its sandbox has gone, so retry then: %s", rows[i].Problem.Message)
	case len(rows) > 0 || c.session.Doing != "" || slices.ContainsFunc(c.checkpoints(), isPurge):
		return errStillRemoving
	}
	return nil
}

// expire erases the sessions that ended longer ago than their tenant's keep_ended.
func (e *erasures) expire(ctx context.Context) error {
	shortest := e.policy().Shortest(func(r fleet.Rules) time.Duration { return r.KeepEnded })
	if shortest == 0 {
		return nil
	}
	err := withLease(ctx, e.store.TryLease, "expire/ended", func(ctx context.Context, lease fleet.Lease) error {
		var failed error
		for session, err := range e.store.EndedSessions(ctx, e.now().Add(-shortest)) {
			if err != nil {
				return err
			}
			// One whose sandbox cannot be deleted would hold up all the others.
			if rows, err := e.store.SandboxesOf(ctx, session.Key); err == nil && len(rows) == 0 && session.Doing == "" && e.hasExpired(session, e.now()) {
				failed = cmp.Or(failed, e.expireOne(ctx, lease, session.Key))
			}
		}
		return errors.Join(failed, e.store.RedactPlansOfErased(ctx))
	})
	// Tenants that keep theirs for longer make this a long walk, so it is not made at every pass.
	return cmp.Or[error](err, runAgain{e.now().Add(min(shortest/10, 10*time.Minute))})
}

func (e *erasures) hasExpired(session fleet.Session, now time.Time) bool {
	return reached(e.policy().ErasedAt(session), now) && !session.Hold.Active(now)
}

func (e *erasures) expireOne(ctx context.Context, lease fleet.Lease, key fleet.SessionKey) error {
	// The store may know of a hold that an old database does not.
	if err := cmp.Or(e.guard.allowDeleting(ctx), e.saves.importMissing(ctx, key, rebuildDecided, bySystem())); err != nil {
		return err
	}
	var held fleet.Holdings
	err := e.erase(ctx, erasure{key: key, cause: byPolicy("keep_ended"), via: lease,
		begin: func(c *change) (err error) {
			isSnapshot := func(k fleet.Checkpoint) bool { return k.Ready && k.Cause == fleet.CauseSnapshot }
			if !c.known || !e.hasExpired(c.session, c.now) || slices.ContainsFunc(c.checkpoints(), isSnapshot) {
				return errInterrupted
			}
			held, err = c.tx.Holdings(key)
			return err
		},
		finish: func(c *change) { c.emit(fleet.Event{Type: fleet.EventSessionErased, Detail: held.String()}) },
	})
	return unless(errors.Is(err, errInterrupted), err)
}
