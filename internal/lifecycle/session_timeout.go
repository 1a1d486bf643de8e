package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// EditE2B commits the changes that edit makes to a live session's E2B state.
func (s *Sessions) EditE2B(
	ctx context.Context,
	key fleet.SessionKey,
	actor fleet.Actor,
	edit func(E2BRecord) error,
) (fleet.Session, error) {
	return s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		if err := c.checkWork(); err != nil {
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
			case !fleet.Reached(c.session.Expires(), c.now), c.session.IsSuspended():
				// The timeout has been put off.
			case state.PauseOnTimeout:
				state.Paused = true
				state.Ends = c.now
				state.Reboot = state.TimeoutMemory == fleet.MemoryDropped
			default:
				state.MayReopen = true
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
		_ = s.FinishReboot(ctx, session) // Otherwise that is done when it is resumed.
		// If this fails, the pause for idleness does it later.
		return s.withLockRetrying(ctx, key, cause, func(l *sessionLock) error {
			return l.pause(func(c *change) bool { return c.session.E2B.Paused && c.session.Ready() })
		})
	}
	return s.finishEnd(ctx, key)
}

// FinishReboot ends the processes of a running sandbox whose client has asked for that.
func (s *Sessions) FinishReboot(ctx context.Context, session fleet.Session) error {
	if !session.E2B.Reboot || !session.Ready() {
		return nil
	}
	host, err := s.settings.Host(session.Binding())
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	if err := host.Halt(bounded); err != nil && !errors.Is(err, sandbox.ErrNoGuest) {
		return errs.Unavailable("end the sandbox's processes", err)
	}
	_, err = s.EditE2B(ctx, session.Key, fleet.BySystem().Actor, func(rec E2BRecord) error {
		rec.E2B().Reboot = false
		return nil
	})
	return err
}

// TimeoutLease names the lease that keeps a timeout from passing while its sandbox is made, filled or set up.
func TimeoutLease(key fleet.SessionKey) string { return "timeout/" + key.String() }

// Reopen lets a named session go on from its archive. Its timeout or a kill ended it, and its
// application, which asks for it again, meant to end only the sandbox.
func (s *Sessions) Reopen(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	if err := s.jobs.Detached(ctx, func(ctx context.Context) error { return s.finishEnd(ctx, key) }); err != nil {
		return errs.Unavailable("archive the session's earlier sandbox", err)
	}
	// The next turn's create may come straight after a kill, whose archive is still being made.
	var err error
	pace := background.Pace{First: 10 * time.Millisecond, Most: 250 * time.Millisecond, Patience: endWait}
	waited := background.AWhile(ctx, pace, func() (bool, error) {
		err = s.reopenIfArchived(ctx, key, actor)
		return errs.CodeOf(err) != errs.CodeSandboxBusy, nil
	})
	return cmp.Or(waited, err)
}

func (s *Sessions) reopenIfArchived(ctx context.Context, key fleet.SessionKey, actor fleet.Actor) error {
	_, err := s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		session := &c.session
		rows := c.sandboxes()
		if !session.E2B.MayReopen || session.Purged {
			return nil
		}
		if session.IsSuspended() {
			return fleet.Suspended(key)
		}
		isArchiving := func(row fleet.Sandbox) bool { return row.Removal.Phase == fleet.PhaseArchiving }
		if slices.ContainsFunc(rows, isArchiving) {
			return fleet.SandboxBusy(key, "is being archived")
		}
		session.E2B = fleet.E2B{Ports: session.E2B.Ports}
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
