package simulation

import (
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
)

// markWithin is longer than the docs allow a server to take to bring the store up to date.
const markWithin = 2500 * time.Millisecond

// backup is a copy of the database.
type backup struct {
	file string
	// restored tells the oracle.
	restored func()
}

func (w *world) backUp() backup {
	w.sched.note("the database is backed up")
	w.backups++
	file := fmt.Sprint(w.file, ".backup", w.backups)
	w.must(db.Backup(w.t.Context(), w.file, file))
	return backup{file, w.oracle.backedUp()}
}

// restoreDatabase stops every server, and starts others on a backup.
func (w *world) restoreDatabase(from backup) {
	w.sched.note("the backup is restored")
	w.replaceDatabase(from.file)
	w.restored = true
	from.restored()
}

// loseDatabase stops every server, and starts others on an empty database.
func (w *world) loseDatabase() {
	w.sched.note("the database is lost")
	w.replaceDatabase(dbtest.SQLiteFile(w.t))
	w.restored = false
	w.must(w.db.Update(w.t.Context(), func(tx fleet.Tx) error {
		return tx.PutInstallation(fleet.Installation{Created: time.Now()})
	}))
}

func (w *world) replaceDatabase(file string) {
	for _, r := range append(w.workers[:], w.looker) {
		r.crash()
	}
	w.drain()
	w.file, w.db = file, dbtest.Open(w.t, db.Options{Database: file, NoSync: true})
	w.oracle.databaseReplaced()
	w.forgetful, w.leases, w.plans, w.erasing = true, nil, nil, nil
	seq, err := w.db.LastSeq(w.t.Context())
	w.must(err)
	w.lastSeq = seq
	for _, key := range w.all {
		w.touched(key)
	}
	w.workers = [2]*replica{w.newReplica("c", false), w.newReplica("d", false)}
	w.looker = w.newReplica("looker'", true)
}

// review does what the overview asks of an admin after a restored or lost database, or an erasure that failed.
func (w *world) review(recovers bool) {
	w.sched.note("an admin looks at the overview")
	w.calmly(serving(markWithin))
	if recovers {
		w.calmly(carryingOut(previewOf(fleet.ActionRecover, fleet.Selection{})))
	}
	w.restored = false
	w.calmly(releasing)
	plans, err := w.db.Plans(w.t.Context(), fleet.AllTenants(), db.PlanQuery{})
	w.must(err)
	for _, plan := range plans.Items {
		offered := plan.Automatic && plan.State == fleet.PlanDraft
		if plan.Action == fleet.ActionErase && (offered || plan.CanRetry()) {
			w.calmly(carryingOut(drafted(plan)))
		}
	}
}

// goBackInTime backs the database up in one storm, and restores it after another.
// It holds promise 11: from then on nothing is deleted, and sessions still work.
func (w *world) goBackInTime() {
	ctx := w.t.Context()
	w.storm(movesPerHistory / 3)
	earlier := w.backUp()
	w.storm(movesPerHistory / 3)
	w.stormOver, w.archives.full = true, false
	w.drain()
	// Something has happened since the backup, and the servers have had time to note that in the store.
	witness := fleet.SessionKey{Tenant: "acme", ID: "witness"}
	w.calmly(inTurn(putting(witness), serving(markWithin)))

	w.restoreDatabase(earlier)
	// A restore takes longer than any list lags. Otherwise a new sandbox would be known to nobody.
	time.Sleep(longestLag)
	w.stormOver = false
	w.calmly(starting)
	w.storm(movesPerHistory / 3)

	w.stopFaults()
	w.upkeep()
	w.useAll()
	w.review(w.rng.IntN(2) == 0)
	w.upkeep()
	w.useAll()
	w.checkGone()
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
}
