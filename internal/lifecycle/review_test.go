package lifecycle_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// backUp copies the database, and returns a function that starts anew on the copy.
func (f *fixture) backUp() (restore func()) {
	f.Helper()
	file := filepath.Join(f.TempDir(), "backup.db")
	f.ok(db.Backup(f.Context(), f.dbFile, file))
	return func() {
		f.dbFile, f.db = file, dbtest.Open(f.T, db.Options{Database: file})
		f.opts.Store = f.db
		f.restart()
	}
}

func (f *fixture) many(n int) (keys []fleet.SessionKey) {
	for i := range n {
		key, _ := f.working("acme", fleet.SessionID(fmt.Sprint("s", i)))
		keys = append(keys, key)
	}
	return keys
}

func (f *fixture) held() fleet.PendingDeletions {
	f.Helper()
	held, err := f.core.Reviews.PendingDeletions(f.Context())
	f.ok(err)
	return held
}

func (f *fixture) cancel(plan fleet.Plan) fleet.Plan {
	f.Helper()
	plan, err := f.core.Plans.Cancel(f.Context(), fleet.AllTenants(), plan.ID, byAdmin)
	f.ok(err)
	return plan
}

// stall holds every call of a kind until the function that it returns is called.
func (f *fixture) stall(op pt.Op) (goOn func()) {
	gate := pt.NewGate()
	f.faults.Before(op, gate.Hook)
	return gate.Open
}

func TestAnArchiveFinishedAfterTheBackupIsKeptAndFound(t *testing.T) {
	slow(t)
	for name, noticed := range map[string]bool{"the restore is noticed": true, "the mark is lost too": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id := f.working("acme", "a")
				f.run()
				goOn := f.stall(pt.OpExport)
				f.reclaim(key)
				restore := f.backUp()
				goOn()
				f.pass(5 * time.Second)
				equal(f, "the sandbox", f.state(id), sandbox.StateGone)
				if restore(); !noticed {
					f.ok(os.Remove(filepath.Join(f.archiveDir, "mark-test.json")))
				}
				f.run()
				f.pass(4 * time.Hour)
				equal(f, "a review", f.held().Open(), noticed)
				equal(f, "archives", len(f.archives(key)), 1)
				equal(f, "files in it", f.archives(key)[0].Files, 1)
				if noticed {
					// The store says that the reclaim was finished, so the files come back on request.
					equal(f, "its loss", f.session(key).Loss, fleet.LossReclaimed)
					f.ok(f.restore(key, f.archives(key)[0].ID))
				}
				f.resolve(key, fleet.Restored)
				equal(f, "its file", f.read(key, "notes.txt"), "a")
			})
		})
	}
}

func TestARestoredDatabaseDeletesNothingUntilItIsReleased(t *testing.T) {
	for _, cancelPlans := range []bool{true, false} {
		t.Run(fmt.Sprint("cancel=", cancelPlans), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				old, _ := f.working("acme", "old")
				f.reclaim(old)
				keys := f.many(30)
				draft := f.preview(fleet.ActionReclaim, only(keys...))
				goOn := f.stall(pt.OpGet)
				plan := f.applyWith(draft, false)
				restore := f.backUp()
				f.cancel(plan)
				goOn()
				restore()
				f.run()
				f.pass(time.Minute)
				f.ok(f.write(keys[0], "more.txt", "served"))
				f.end(keys[1])
				f.core.Close()
				f.pass(40 * 24 * time.Hour)
				f.restart()
				f.run()
				f.pass(time.Minute)

				equal(f, "sandboxes", len(f.memory.Sandboxes()), 30)
				equal(f, "archives", len(f.archives(old)), 1)
				held := f.held()
				// Two automatic checkpoints would expire with the archive.
				equal(f, "what is held", [4]int{len(held.Plans), held.Removals, held.Due, held.Expiring}, [4]int{1, 1, 29, 3})
				f.refused(f.core.Checkpoints.Purge(f.Context(), old, byAdmin), errs.CodeConflict, "gone back in time")
				_, err := f.core.Plans.Apply(f.Context(), fleet.AllTenants(), f.preview(fleet.ActionReclaim, only(keys[2])).ID, true, byAdmin)
				f.refused(err, errs.CodeConflict, "gone back in time")

				f.ok(f.core.Reviews.Release(f.Context(), cancelPlans, byAdmin))
				f.pass(time.Minute)
				// So many are idle that the brake stops policy from reaping them.
				equal(f, "sandboxes", len(f.memory.Sandboxes()), map[bool]int{true: 29, false: 0}[cancelPlans])
				equal(f, "archives", len(f.archives(old)), 0)
				f.refused(f.core.Reviews.Release(f.Context(), false, byAdmin), errs.CodeConflict)
			})
		})
	}
}

func TestARestartOrANewDatabaseOpensNoReview(t *testing.T) {
	slow(t)
	scenario(t, func(f *fixture) {
		f.many(2)
		for _, start := range []func(){f.restart, f.restart, f.loseDatabase, f.restart} {
			f.pass(time.Hour)
			start()
			f.run()
			f.pass(time.Minute)
			equal(f, "a review", f.held().Open(), false)
		}
	})
}

func TestACopyOfTheWholeDataFolderIsNoticed(t *testing.T) {
	t.Parallel()
	first, copied := t.TempDir(), t.TempDir()
	in := install(t, first)
	in.working("acme", "a")
	in.ok(in.core.Reviews.CheckAtStart(t.Context()))
	in.core.Close()
	time.Sleep(20 * time.Millisecond) // File times are coarse.
	// CopyFS refuses a socket, which cp would pass on.
	sockets, _ := filepath.Glob(filepath.Join(first, "sandboxes", "*", "*", "*.sock"))
	for _, socket := range sockets {
		in.ok(os.Remove(socket))
	}
	in.ok(os.CopyFS(copied, os.DirFS(first)))
	again := install(t, copied)
	again.ok(again.core.Reviews.CheckAtStart(t.Context()))
	again.says(again.held().Why, "put back from a copy")
}

func TestAPlanFoundAfterALongSilenceWaitsForAnAdmin(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "a")
		draft := f.preview(fleet.ActionReclaim, only(key))
		goOn := f.stall(pt.OpGet)
		f.applyWith(draft, false)
		f.core.Close()
		goOn()
		f.pass(time.Hour)
		f.restart()
		f.run()
		f.pass(time.Minute)
		f.says(f.held().Why, "off for long")
		equal(f, "the sandbox runs or sleeps", f.state(id).Usable(), true)
	})
}

func TestARestoreThatTheBackupSawUnderWayKeepsTheWorkDoneSince(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		f.reclaim(key)
		f.run()
		goOn := f.stall(pt.OpImport)
		restored := f.begin(func() error {
			_, err := f.core.Sessions.Restore(context.Background(), key, f.archives(key)[0].ID, byAdmin)
			return err
		})
		restore := f.backUp()
		goOn()
		f.ok(restored())
		f.pass(time.Minute)
		f.ok(f.write(key, "notes.txt", "newer"))
		f.pass(time.Minute)
		restore()
		f.run()
		f.resolve(key, fleet.Recovered)
		equal(f, "its file", f.read(key, "notes.txt"), "newer")
	})
}
