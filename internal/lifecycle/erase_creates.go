package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A create cannot be taken back, and its sandbox has the user's name in its labels. So a session
// remembers the creates that it gave up, and its erasure waits until no replica is still making
// one. A provider may go on with the create of a replica that died. The installation remembers
// the attempt for that, and the scan that finds its sandbox deletes it.

const (
	// maxLooseCreates bounds the creates that a session remembers.
	maxLooseCreates = 8
	// maxErasedCreates bounds the creates that the installation remembers.
	maxErasedCreates = 200
	// erasedCreatesKept is far longer than any provider takes over a create.
	erasedCreatesKept = 24 * time.Hour
)

func createLease(attempt fleet.Attempt) string { return "create/" + string(attempt) }

// noteLooseCreates ends every change. It remembers each create that the change has given up.
func (c *change) noteLooseCreates(before fleet.Session) {
	s := &c.session
	note := func(attempt fleet.Attempt, provider sandbox.ProviderName) {
		given := fleet.LooseCreate{Attempt: attempt, Provider: provider, GivenUp: c.now}
		recent := s.LooseCreates.Since(c.now.Add(-settings.CreateTimeout))
		s.LooseCreates = newest(append(recent, given), maxLooseCreates)
	}
	if before.Attempt != "" && s.Attempt != before.Attempt && s.LastSandbox == before.LastSandbox {
		note(before.Attempt, before.Provider)
	}
	if move := before.Move; move.UnderWay() && move.Sandbox == "" && s.Move.Attempt != move.Attempt {
		note(move.Attempt, move.To.Provider)
	}
}

func newest(creates fleet.LooseCreates, n int) fleet.LooseCreates {
	return creates[max(0, len(creates)-n):]
}

// awaitLooseCreates returns once no replica has been making a sandbox for the session for as
// long as a provider's list may lag. It records the sandboxes that came of that.
func (e *Erasures) awaitLooseCreates(ctx context.Context, job Erasure) error {
	session, err := e.db.SessionIfAny(ctx, job.Key)
	loose := session.LooseCreates.Since(e.now().Add(-settings.CreateTimeout))
	if err != nil || len(loose) == 0 {
		return err
	}
	quietSince := time.Now()
	err = background.Until(ctx, background.Pace{First: e.settle / 12}, func() (bool, error) {
		for _, create := range loose {
			lease, err := e.db.store.TryLease(ctx, createLease(create.Attempt))
			switch {
			case errors.Is(err, fleet.ErrLeaseHeld):
				quietSince = time.Now()
			case err != nil:
				return false, err
			default:
				lease.Release()
			}
		}
		return time.Since(quietSince) >= e.settle, nil
	})
	if err != nil {
		return err
	}
	for _, prov := range e.settings.Providers() {
		if slices.ContainsFunc(loose, func(create fleet.LooseCreate) bool { return create.Provider == prov.Name }) {
			if err := e.recordLabelled(ctx, job, prov); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *Erasures) recordLabelled(ctx context.Context, job Erasure, prov *settings.Provider) error {
	labelled, err := e.sessions.listLabelled(ctx, prov, job.Key)
	if err != nil || len(labelled) == 0 {
		return err
	}
	_, err = e.db.commitUnder(ctx, job.Lease.held, job.Key, fleet.BySystem(), func(c *change) error {
		c.recordUnknown(prov.Name, labelled)
		return nil
	})
	return err
}

// keepLooseCreates hands a session's loose creates to the installation, before the session goes.
func (c *change) keepLooseCreates() {
	since := c.now.Add(-erasedCreatesKept)
	loose := c.session.LooseCreates.Since(since)
	if len(loose) == 0 {
		return
	}
	in := c.Installation()
	in.ErasedCreates = newest(append(in.ErasedCreates.Since(since), loose...), maxErasedCreates)
	c.check(c.tx.PutInstallation(in))
}

// cameOfErasedCreate reports whether a sandbox was made for a session which has been erased since.
func (c *change) cameOfErasedCreate(remote sandbox.Remote) bool {
	return c.Installation().ErasedCreates.Has(fleet.Attempt(remote.Labels[sandbox.LabelAttempt]))
}

// AwaitCutOffForks lets the forks that are being copied in some tenants end. One whose source
// was erased fails, and its copy of the files is deleted here.
func (e *Erasures) AwaitCutOffForks(ctx context.Context, scope fleet.Scope) error {
	for fork, err := range e.db.UnfinishedCheckpoints(ctx) {
		if err != nil {
			return err
		}
		if fork.Cause != fleet.CauseFork || !scope.Has(fork.Session.Tenant) {
			continue
		}
		lease, err := e.db.store.Lease(ctx, checkpointLease(fork.Session))
		if err != nil {
			return err
		}
		lease.Release()
		_, err = e.checkpoints.settleSave(ctx, fork)
		if err != nil && !errors.Is(err, fleet.ErrLeaseHeld) {
			return err
		}
		if err := e.checkpoints.collect(ctx, e.db.store.Lease, fork.Session); err != nil {
			return err
		}
	}
	return nil
}
