package simulation

import (
	"context"
	"errors"
	"slices"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// goBackInTime backs the database up in one storm, and restores it after another.
// It holds promise 11: from then on nothing is deleted, and sessions still work.
func (w *world) goBackInTime() {
	ctx, backup := w.t.Context(), w.file+".backup"
	w.storm(movesPerHistory / 3)
	w.sched.note("the database is backed up")
	w.must(db.Backup(ctx, w.file, backup))
	w.storm(movesPerHistory / 3)
	// The servers mark their progress every few seconds.
	w.stormOver = true
	w.drain()
	w.calmly(func(ctx context.Context, _ *lifecycle.Engine) error { return w.markProgress(ctx) })

	w.sched.note("the backup is restored")
	for _, r := range append(w.workers[:], w.looker) {
		r.crash()
	}
	w.drain()
	w.db = dbtest.Open(w.t, db.Options{Database: backup, NoSync: true})
	w.restored, w.forgetful, w.stormOver, w.leases = true, true, false, nil
	clear(w.rolledBack)
	clear(w.records)
	w.workers, w.looker = [2]*replica{w.newReplica("c", false), w.newReplica("d", false)}, w.newReplica("looker'", true)
	w.calmly(func(ctx context.Context, core *lifecycle.Engine) error { return core.Reviews.CheckAtStart(ctx) })
	w.storm(movesPerHistory / 3)

	w.sched.faultRate, w.stormOver, w.archives.full = 0, true, false
	w.lists.Heal()
	w.drain()
	time.Sleep(7 * time.Hour)
	w.upkeep()
	for _, key := range w.all {
		if session, err := w.db.Session(ctx, key); err == nil && !session.IsEnded() {
			w.calmly(w.writing(key, func() {}))
		}
	}
	w.restored = false
	w.calmly(func(ctx context.Context, core *lifecycle.Engine) error {
		return core.Reviews.Release(ctx, false, admin)
	})
	w.upkeep()
	expectNone(w, w.db.UnfinishedPlans(ctx))
	// Whatever either database deleted, each checkpoint that the store still has is whole.
	for stored, err := range w.checker.Sessions(ctx, deployment, "") {
		found, _, readErr := w.checker.Session(deployment, stored.Key).Read(ctx, stored.Checkpoints)
		rows, rowsErr := w.db.AllCheckpointsOf(ctx, stored.Key)
		w.must(errors.Join(err, readErr, rowsErr))
		w.checkRestores(slices.DeleteFunc(found, func(c fleet.Checkpoint) bool {
			return slices.ContainsFunc(rows, func(row fleet.Checkpoint) bool { return row.ID == c.ID && row.Dropped })
		}))
	}
	synctest.Wait()
	w.failIfViolated()
	page, err := w.db.Events(ctx, fleet.AllTenants(), db.EventQuery{Types: []fleet.EventType{fleet.EventReviewOpened}})
	w.must(err)
	w.seen[fleet.EventReviewOpened] += len(page.Items)
}

// markProgress places a hold, which is marked before it is answered.
func (w *world) markProgress(ctx context.Context) error {
	key, core := fleet.SessionKey{Tenant: "acme", ID: "witness"}, w.workers[0].core
	err := putSession(ctx, core, key)
	_, holdErr := core.Sessions.Hold(ctx, key, time.Now().Add(time.Minute), admin)
	return errors.Join(err, holdErr)
}
