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
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// erasuresAtOnce bounds the transactions that erase rows, since other writes wait for all that are queued.
const erasuresAtOnce = 4

// Erasures removes a session with all that is known of it.
type Erasures struct {
	db              *DB
	settings        *settings.Current
	checkpointStore CheckpointStore
	guard           *RollbackGuard
	imports         *Imports
	deployment      fleet.Deployment
	settle          time.Duration
	now             func() time.Time

	checkpoints *Checkpoints
	sessions    *Sessions
	turns       *semaphore.Weighted
}

// Erasure describes how one session is to be erased.
type Erasure struct {
	Key   fleet.SessionKey
	Cause fleet.Cause
	Lease Lease
	// Provider is searched for the sandboxes of a session that the database does not have.
	Provider sandbox.ProviderName
	// Begin runs in the first transaction, and may refuse. Finish runs in the last, once the rows have gone.
	Begin  func(PlanRecord) error
	Finish func(PlanRecord)
	// Remember leaves a tombstone.
	Remember bool
}

// Erase ends and purges the session, waits for its sandboxes and checkpoints to go, and only
// then deletes the rows that lead to them. It can be repeated from any point.
func (e *Erasures) Erase(ctx context.Context, job Erasure) error {
	_, err := e.db.commitUnder(ctx, job.Lease.held, job.Key, job.Cause, func(c *change) error {
		if err := job.Begin(c); err != nil {
			return err
		}
		if !c.known {
			c.createSession(job.Provider)
		}
		// A sandbox's removal must not be taken for the end of the plan's item.
		c.cause.Plan = ""
		c.cause.Item = 0
		if !c.session.IsEnded() {
			c.end(c.now, "")
		}
		c.session.E2B.MayReopen = false
		c.dropAttempt()
		c.endKeepingNothing()
		c.retryDeletions()
		return nil
	})
	if err != nil {
		return err
	}
	if job.Remember {
		if err := e.checkpointStore.WriteTombstone(ctx, e.deployment, job.Key, e.now()); err != nil {
			return err
		}
	}
	if err := e.removeSandboxes(ctx, job); err != nil {
		return err
	}
	if err := e.awaitLooseCreates(ctx, job); err != nil {
		return err
	}
	return e.finish(ctx, job)
}

// retryDeletions keeps an erasure from failing for an outage that has since ended.
func (c *change) retryDeletions() {
	for _, row := range c.sandboxes() {
		if row.Removal.Phase == fleet.PhaseDeleting && row.Problem.Message != "" {
			row.Problem = fleet.Problem{}
			c.put(row)
		}
	}
}

// finish waits for the session's sandboxes and checkpoints to go, and then deletes its rows.
func (e *Erasures) finish(ctx context.Context, job Erasure) error {
	pace := background.Pace{First: e.settle / 12, Patience: e.settle + endWait}
	err := background.Until(ctx, pace, func() (bool, error) {
		// The checkpoints are deleted even if a sandbox cannot be.
		removeErr := e.removeSandboxes(ctx, job)
		collectErr := e.checkpoints.collect(ctx, e.db.store.Lease, job.Key)
		if err := cmp.Or(removeErr, collectErr); err != nil {
			return false, err
		}
		err := e.checkpoints.forgetDecisions(ctx, job.Key, func(ctx context.Context) error {
			return e.deleteRows(ctx, job)
		})
		if errors.Is(err, errStillRemoving) {
			return false, nil
		}
		return true, err
	})
	if errors.Is(err, background.ErrOutOfPatience) {
		return errStillRemoving
	}
	return err
}

var errStillRemoving = errors.New("its sandbox or its checkpoints are still being deleted; retry once they have gone")

// removeSandboxes also removes those that were found after the session's end had been finished.
func (e *Erasures) removeSandboxes(ctx context.Context, job Erasure) error {
	_, err := e.db.commitUnder(ctx, job.Lease.held, job.Key, job.Cause, func(c *change) error {
		isStaying := func(row fleet.Sandbox) bool { return !row.Unfinished() }
		if c.session.Purged && c.session.Doing == "" && slices.ContainsFunc(c.sandboxes(), isStaying) {
			c.cause.Plan = ""
			c.cause.Item = 0
			c.beginTransition(fleet.Ending)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.sessions.finishEnd(ctx, job.Key)
}

// deleteRows takes as many short transactions as the session's history needs. The last deletes the session.
func (e *Erasures) deleteRows(ctx context.Context, job Erasure) error {
	if err := e.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turns.Release(1)
	pseudonym := e.deployment.Pseudonym(job.Key)
	for more := true; more; {
		_, err := e.db.commitUnder(ctx, job.Lease.held, job.Key, job.Cause, func(c *change) (err error) {
			if err := c.checkOnlyRowsAreLeft(); err != nil {
				return err
			}
			more, err = c.tx.EraseHistory(job.Key, pseudonym)
			if err != nil || more {
				return err
			}
			if c.known {
				c.keepLooseCreates()
				c.check(c.tx.EraseSession(job.Key, pseudonym))
			}
			c.session = fleet.Session{Key: pseudonym}
			c.known = false
			job.Finish(c)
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
	i := slices.IndexFunc(rows, func(row fleet.Sandbox) bool { return row.Problem.Message != "" })
	switch {
	case c.session.Kept(c.now):
		return sessionKept(c.session)
	case i >= 0:
		return fmt.Errorf("its records are kept until its sandbox has gone, so retry then: %s", rows[i].Problem.Message)
	case len(rows) > 0 || c.session.Doing != "" || slices.ContainsFunc(c.Checkpoints(), isPurge):
		return errStillRemoving
	}
	return nil
}

// FindMentions searches the database for names. The store is told of each session whose
// title, labels or hold have lost one.
func (e *Erasures) FindMentions(ctx context.Context, search fleet.MentionSearch) (fleet.Findings, error) {
	search.Rewritten = func(tx fleet.Tx, before fleet.Session) error {
		_, err := e.db.changeIn(tx, before.Key, fleet.BySystem(), func(c *change) error {
			c.dateChanges(before)
			return nil
		})
		return err
	}
	return e.db.FindMentions(ctx, search)
}
