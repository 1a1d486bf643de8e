package lifecycle_test

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	. "github.com/sandboard/sandboard/internal/lifecycle"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

func (f *fixture) storedArchives() []string { return filesUnder(f, f.archiveDir) }

func filesUnder(t testing.TB, dir string) (paths []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestEndArchivesThenDeletesAndCanBeRepeated(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.end(key)
		f.end(key)
		equal(f, "state", f.state(id), StateGone)
		equal(f, "archived file", f.read(key, "notes.txt"), "s")
		equal(f, "reason", f.event(key, EventSessionEnded).Reason, byAdmin.Reason)
		equal(f, "who deleted it", f.event(key, EventSandboxDeleted).Actor.Name, "admin")
		f.refused(f.tryResolve(key), CodeSessionEnded)
		_, _, err := f.core.PutSession(f.Context(), key, SessionDetails{}, app)
		f.refused(err, CodeSessionEnded)
	})
}

func TestEndRemovesASandboxThatWasNeverBound(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		id := f.plantFor(key, "work.txt")
		f.end(key)
		equal(f, "state", f.state(id), StateGone)
		equal(f, "archived file", f.read(key, "work.txt"), "work.txt")
	})
}

func TestEndWhileTheProviderIsDownIsFinishedLater(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, bound := f.working("acme", "s")
		unseen := f.plantFor(key)
		f.faults.Before(pt.AnyOp, pt.Fail(errDown))
		f.end(key)
		f.faults.Heal()
		f.run()
		f.pass(5 * time.Second)
		equal(f, "states", [2]State{f.state(bound), f.state(unseen)}, [2]State{StateGone, StateGone})
		equal(f, "archived file", f.read(key, "notes.txt"), "s")
	})
}

func TestFailedDeleteStaysVisibleAndIsRetriedAfterARestart(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		heal := f.faults.Before(pt.OpDelete, pt.Fail(errDown))
		f.end(key)
		f.restart()
		f.run()
		f.pass(time.Minute)
		f.says(f.row(id).Problem.Message, errDown.Error())
		f.event(key, EventSandboxDeleteFailed)
		if calls := f.faults.Calls(pt.OpDelete); calls < 3 || calls > 10 {
			f.Fatalf("%d deletes in a minute is no backoff", calls)
		}
		heal()
		f.pass(31 * time.Second)
		equal(f, "state", f.state(id), StateGone)
		equal(f, "problem", f.row(id).Problem.Message, "")
	})
}

func TestPurgeKeepsNoArchiveOldOrNew(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		equal(f, "stored before", len(f.storedArchives()), 1)
		_, err := f.core.End(f.Context(), key, true, byAdmin)
		f.ok(err)
		equal(f, "state", f.state(id), StateGone)
		equal(f, "listed", len(f.archives(key)), 0)
		equal(f, "stored", len(f.storedArchives()), 0)
	})
}

func TestHeldSessionEndsButKeepsItsSandboxUntilTheHoldIsOver(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.hold(key, time.Hour)
		_, err := f.core.End(f.Context(), key, true, byAdmin)
		f.refused(err, CodeSessionHeld)
		f.refused(f.core.PurgeArchives(f.Context(), key, byAdmin), CodeSessionHeld)
		f.end(key)
		f.pass(50 * time.Minute)
		f.enforce()
		f.ok(f.core.Tidy(f.Context()))
		equal(f, "state", f.state(id), StateRunning)
		_, err = f.core.LiftHold(f.Context(), key, byAdmin)
		f.ok(err)
		f.ok(f.core.Tidy(f.Context()))
		equal(f, "state", f.state(id), StateGone)
	})
}

func TestHeldSessionCanBeReadAfterItsEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.hold(key, time.Hour)
		f.end(key)
		equal(f, "state", f.state(id), StateRunning)
		equal(f, "file", f.read(key, "notes.txt"), "s")
	})
}
