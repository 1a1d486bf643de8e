package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// Expire erases the sessions that ended longer ago than their tenant's keep_ended.
func (e *Erasures) Expire(ctx context.Context) error {
	shortest := e.settings.Policy().Shortest(func(r fleet.Rules) time.Duration { return r.KeepEnded })
	if shortest == 0 {
		return nil
	}
	err := withLease(ctx, e.db.store.TryLease, "expire/ended", func(ctx context.Context, lease fleet.Lease) error {
		var failed error
		for session, err := range e.db.EndedSessions(ctx, e.now().Add(-shortest)) {
			if err != nil {
				return err
			}
			// A session whose sandbox cannot be deleted would hold up all the others.
			rows, err := e.db.SandboxesOf(ctx, session.Key)
			if err != nil {
				return err
			}
			cleanedUp := len(rows) == 0 && session.Doing == ""
			if cleanedUp && e.hasExpired(session, e.now()) {
				failed = cmp.Or(failed, e.expireOne(ctx, lease, session.Key))
			}
		}
		return errors.Join(failed, e.db.RedactPlansOfErased(ctx))
	})
	// Tenants that keep theirs for longer make this a long walk, so it is not made at every pass.
	return cmp.Or[error](err, background.RunAgain{At: e.now().Add(min(shortest/10, 10*time.Minute))})
}

func (e *Erasures) hasExpired(session fleet.Session, now time.Time) bool {
	return fleet.Reached(e.settings.Policy().ErasedAt(session), now) && !session.Kept(now)
}

func (e *Erasures) expireOne(ctx context.Context, lease fleet.Lease, key fleet.SessionKey) error {
	if err := e.guard.AllowDeleting(ctx); err != nil {
		return err
	}
	// The store may know of a hold that an old database does not.
	if err := e.imports.ImportDecided(ctx, key); err != nil {
		return err
	}
	var held fleet.Holdings
	err := e.Erase(ctx, Erasure{
		Key:   key,
		Cause: fleet.ByPolicy("keep_ended"),
		Lease: Lease{lease},
		Begin: func(record PlanRecord) error {
			isSnapshot := func(k fleet.Checkpoint) bool { return k.Ready && k.Cause == fleet.CauseSnapshot }
			if !e.hasExpired(record.Session(), record.Now()) || slices.ContainsFunc(record.Checkpoints(), isSnapshot) {
				return fleet.ErrInterrupted
			}
			held = record.Holdings()
			return nil
		},
		Finish: func(record PlanRecord) {
			record.Emit(fleet.Event{Type: fleet.EventSessionErased, Detail: held.String()})
		},
	})
	if errors.Is(err, fleet.ErrInterrupted) {
		return nil
	}
	return err
}
