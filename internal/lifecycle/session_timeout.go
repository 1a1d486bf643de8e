package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// EditE2B commits the changes that edit makes to a live session's E2B state.
func (s *Sessions) EditE2B(
	ctx context.Context,
	key fleet.SessionKey,
	actor fleet.Actor,
	edit func(E2BRecord) error,
) (fleet.Session, error) {
	return s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		if err := c.checkUsable(); err != nil {
			return err
		}
		return edit(c)
	})
}

// TimeOut ends or pauses a session whose timeout has passed.
func (s *Sessions) TimeOut(ctx context.Context, key fleet.SessionKey) error {
	// An old database may not know that the timeout was put off.
	if err := s.guard.AllowDeleting(ctx); err != nil {
		if errors.Is(err, fleet.ErrUnderReview) {
			return nil
		}
		return err
	}
	cause := fleet.ByPolicy("its E2B timeout passed")
	var session fleet.Session
	expire := func(ctx context.Context, lease fleet.Lease) (err error) {
		session, err = s.db.commitUnder(ctx, lease, key, cause, func(c *change) error {
			switch state := &c.session.E2B; {
			case !fleet.Reached(c.session.Expires(), c.now):
				// The timeout has been put off.
			case state.PauseOnTimeout:
				state.Paused = true
				state.Ends = c.now
			default:
				state.TimedOut = true
				c.end(c.now, "")
			}
			return nil
		})
		return err
	}
	if err := withLease(ctx, s.db.store.TryLease, TimeoutLease(key), expire); err != nil {
		return err
	}
	if session.E2B.Paused && session.Ready() {
		// If this fails, the pause for idleness does it later.
		return s.withLockRetrying(ctx, key, cause, func(l *sessionLock) error {
			return l.pause(func(c *change) bool { return c.session.E2B.Paused && c.session.Ready() })
		})
	}
	return s.finishEnd(ctx, key)
}

// TimeoutLease names the lease that keeps a timeout from passing while its sandbox is made, filled or set up.
func TimeoutLease(key fleet.SessionKey) string { return "timeout/" + key.String() }

// Reopen lets a named session go on from its archive. Its timeout ended it, and its
// application, which asks for it again, never meant to.
func (s *Sessions) Reopen(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	if err := s.jobs.Detached(ctx, func(ctx context.Context) error { return s.finishEnd(ctx, key) }); err != nil {
		return errs.Unavailable("archive the session's earlier sandbox", err)
	}
	_, err := s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		session := &c.session
		rows := c.sandboxes()
		if !session.E2B.TimedOut || session.Purged {
			return nil
		}
		isArchiving := func(row fleet.Sandbox) bool { return row.Removal.Phase == fleet.PhaseArchiving }
		if slices.ContainsFunc(rows, isArchiving) {
			return fleet.SandboxBusy(key, "is being archived")
		}
		session.E2B = fleet.E2B{}
		c.reopen("")
		// The archive of an ended session is not marked as the one to go on from.
		all := c.Checkpoints()
		isLastArchive := func(k fleet.Checkpoint) bool {
			return k.Ready && k.Class == fleet.ClassOrphan && k.Sandbox.ID == session.LastSandbox
		}
		if i := slices.IndexFunc(all, isLastArchive); i >= 0 {
			session.RestoreFrom = all[i].ID
		}
		if session.LastSandbox != "" {
			c.explainLoss(fleet.LossIdle)
		}
		return nil
	})
	return err
}
