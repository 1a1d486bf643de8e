package lifecycle_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const day = 24 * time.Hour

// afterEachMishap runs a test once for a restored backup, and once for a lost database.
// The test calls backUp early, and the function that it returns later.
func afterEachMishap(t *testing.T, test func(f *fixture, backUp func() (goBack func()))) {
	t.Run("restored", func(t *testing.T) { scenario(t, func(f *fixture) { test(f, f.backUp) }) })
	t.Run("lost", func(t *testing.T) {
		scenario(t, func(f *fixture) { test(f, func() func() { return f.loseDatabase }) })
	})
}

func (f *fixture) missing() int {
	f.Helper()
	in, err := f.core.Reviews.Installation(f.Context())
	f.ok(err)
	return in.MissingIn(fleet.AllTenants())
}

// storeDown takes the store's folder away, as a disk that is not mounted.
func (f *fixture) storeDown() (heal func()) {
	f.Helper()
	away := filepath.Join(f.TempDir(), "away")
	f.ok(os.Rename(f.archiveDir, away))
	return func() { f.ok(os.Rename(away, f.archiveDir)) }
}

// takesNoWork tries what a backend does in the middle of a turn, and at the start of one.
func (f *fixture) takesNoWork(key fleet.SessionKey) {
	f.Helper()
	if f.write(key, "next.txt", "") == nil {
		f.Fatalf("%s took a write", key)
	}
	_, _, putErr := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{}, app)
	f.refused(putErr, errs.CodeSessionEnded)
	f.refused(f.exec(key, "true"), errs.CodeSessionEnded)
}

func TestAHoldFromAfterTheBackupIsBackBeforeTheRelease(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		restore := f.backUp()
		f.hold(key, 100*day)
		restore()
		f.ok(f.core.Reviews.CheckAtStart(f.Context()))

		heal := f.storeDown()
		f.refused(f.core.Reviews.Release(f.Context(), true, byAdmin), errs.CodeProviderUnavailable, "holds must be back")
		heal()
		f.ok(f.core.Reviews.Release(f.Context(), true, byAdmin))
		equal(f, "its hold", f.session(key).Hold.Reason, byAdmin.Reason)
		f.pass(50 * day)
		f.enforce()
		equal(f, "the sandbox is kept", f.state(id).Usable(), true)
	})
}

func TestAnEndedSessionTakesNoWorkWhateverBecomesOfTheDatabase(t *testing.T) {
	afterEachMishap(t, func(f *fixture, backUp func() func()) {
		ended, _ := f.working("acme", "ended")
		held, heldIn := f.working("acme", "held")
		purged, _ := f.working("acme", "purged")
		unused := f.open("acme", "unused")
		f.take(purged, "")
		goBack := backUp()
		f.hold(held, 100*day)
		for _, key := range []fleet.SessionKey{ended, held, unused} {
			f.end(key)
		}
		_, err := f.core.Sessions.End(f.Context(), purged, true, byAdmin)
		f.ok(err)
		goBack()

		for _, key := range []fleet.SessionKey{ended, held, purged, unused} {
			f.takesNoWork(key)
		}
		equal(f, "the ended one's file", f.read(ended, "notes.txt"), "ended")
		equal(f, "the purged one's checkpoints", len(f.checkpoints(purged)), 0)
		f.run()
		f.pass(f.opts.Policy.OrphanGrace + time.Minute)
		equal(f, "the held one's sandbox is kept", f.state(heldIn).Usable(), true)
	})
}

func TestEndsAndPurgesComeBackUnasked(t *testing.T) {
	afterEachMishap(t, func(f *fixture, backUp func() func()) {
		ended, _ := f.working("acme", "ended")
		emptied, _ := f.working("acme", "emptied")
		f.take(emptied, "before the purge")
		goBack := backUp()
		f.end(ended)
		f.ok(f.core.Checkpoints.Purge(f.Context(), emptied, byAdmin))
		f.pass(time.Second)
		f.take(emptied, "after the purge")
		goBack()
		f.run()
		f.pass(5 * time.Second)
		equal(f, "state", f.session(ended).State(), fleet.SessionEnded)

		kept := f.checkpoints(f.open(emptied.Tenant, emptied.ID))
		equal(f, "checkpoints", fmt.Sprint(len(kept), " ", kept[0].Name), "1 after the purge")
	})
}

func TestAnErasedSessionThatABackupBringsBackTakesNoWork(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.take(key, "")
		restore := f.backUp()
		f.apply(f.preview(fleet.ActionErase, only(key)))
		f.pass(time.Minute)
		restore()
		f.takesNoWork(key)
		equal(f, "checkpoints", len(f.checkpoints(key)), 0)
	})
}

func TestARestoredDatabaseSaysWhatBecameOfASandbox(t *testing.T) {
	for name, noticed := range map[string]bool{"noticed": true, "the mark is lost too": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				reaped, _ := f.working("acme", "reaped")
				reclaimed, _ := f.working("acme", "reclaimed")
				restore := f.backUp()
				f.reclaim(reclaimed)
				f.pass(8 * day)
				f.run()
				f.pass(time.Minute)
				if restore(); !noticed {
					f.ok(os.Remove(filepath.Join(f.archiveDir, "mark-test.json")))
				}
				f.run()
				f.pass(time.Minute)

				equal(f, "vanished", len(f.events(fleet.SessionKey{}, fleet.EventSandboxVanished)), 0)
				for key, why := range map[fleet.SessionKey]string{reaped: "reaped for idleness, by policy", reclaimed: "reclaimed, by admin"} {
					equal(f, "state", f.session(key).State(), fleet.SessionReleased)
					deleted := f.event(key, fleet.EventSandboxDeleted)
					f.says(deleted.Detail, why)
					equal(f, "its archive", deleted.Archive, f.archives(key)[0].ID)
				}
				f.resolve(reaped, fleet.Restored)
				f.ok(f.restore(reclaimed, f.archives(reclaimed)[0].ID))
				equal(f, "its file", f.read(reclaimed, "notes.txt"), "reclaimed")
			})
		})
	}
}

func TestASessionIsNotLostWhileItsProviderDoesNotAnswer(t *testing.T) {
	scenario(t, func(f *fixture) {
		live, id := f.working("acme", "live")
		gone, goneID := f.working("acme", "gone")
		f.take(live, "")
		f.take(gone, "")
		f.vanish(goneID)
		f.loseDatabase()
		healList, healGet := f.faults.Before(pt.OpList, pt.Fail(errDown)), f.faults.Before(pt.OpGet, pt.Fail(errDown))
		equal(f, "tally", f.apply(f.preview(fleet.ActionRecover, fleet.Selection{})).Tally, fleet.Tally{Done: 2})
		equal(f, "losses", f.session(live).Loss+f.session(gone).Loss, "")
		f.refused(f.tryResolve(live), errs.CodeProviderUnavailable)

		healList()
		healGet()
		f.scan()
		equal(f, "the one that is gone", f.session(gone).State(), fleet.SessionLost)
		equal(f, "the one that lives", f.resolve(live, fleet.Reused), id)
	})
}

func TestANewDatabaseCountsWhatOnlyTheStoreHasAndKeepsHolds(t *testing.T) {
	scenario(t, func(f *fixture) {
		keys := f.many(3)
		f.pass(8 * day)
		f.enforce()
		held, heldIn := f.working("acme", "held")
		f.setPolicy(func(p *fleet.Policy) { p.CheckpointAfter = 0 })
		f.hold(held, 100*day)
		f.loseDatabase()
		f.run()
		f.pass(5 * time.Second)
		equal(f, "missing", f.missing(), 3)
		equal(f, "the hold from before any checkpoint", f.session(held).Hold.Active(time.Now()), true)

		f.resolve(f.open(keys[0].Tenant, keys[0].ID), fleet.Restored)
		f.pass(5 * time.Second)
		equal(f, "missing after one was used", f.missing(), 2)
		f.apply(f.preview(fleet.ActionRecover, fleet.Selection{}))
		f.pass(5 * time.Second)
		equal(f, "missing after the recover", f.missing(), 0)
		equal(f, "the held one", fmt.Sprint(f.session(held).Sandbox, f.session(held).User), fmt.Sprint(heldIn, "held@example.com"))
	})
}

func TestANewDatabaseMakesNoSandboxUntilTheStoreAnswers(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.take(key, "")
		f.vanish(id)
		heal := f.storeDown()
		f.loseDatabase()
		f.refused(f.tryResolve(f.open(key.Tenant, key.ID)), errs.CodeProviderUnavailable, "archive storage")
		heal()
		f.resolve(key, fleet.Restored)
		equal(f, "its file", f.read(key, "notes.txt"), "s")
	})
}

func TestAHoldIsNotAnsweredUntilTheStoreHasIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.run()
		f.pass(time.Minute)
		restore := f.backUp()
		heal := f.storeDown()
		_, err := f.core.Sessions.Hold(f.Context(), key, time.Now().Add(100*day), byAdmin)
		f.refused(err, errs.CodeProviderUnavailable, "is in force", "has not recorded it")
		heal()
		f.pass(time.Minute)

		restore()
		f.run()
		f.pass(time.Minute)
		equal(f, "a review", f.held().Open(), true)
		equal(f, "the hold that the background wrote", f.session(key).Hold.Active(time.Now()), true)
		equal(f, "the sandbox", f.state(id), sandbox.StateRunning)
	})
}
