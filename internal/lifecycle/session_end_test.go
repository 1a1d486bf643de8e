package lifecycle_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// stored returns the files of the store whose names end in suffix.
func (f *fixture) stored(suffix string) []string {
	return slices.DeleteFunc(filesUnder(f, f.archiveDir), func(path string) bool {
		isRecord := strings.HasPrefix(filepath.Base(path), "mark-") || strings.Contains(path, "/decisions/")
		return isRecord || !strings.HasSuffix(path, suffix)
	})
}

func (f *fixture) storedArchives() []string { return f.stored(".checkpoint") }

func filesUnder(t testing.TB, dir string) (paths []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It was collected meanwhile.
		} else if err == nil && !entry.IsDir() {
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
		equal(f, "state", f.state(id), sandbox.StateGone)
		equal(f, "archived file", f.read(key, "notes.txt"), "s")
		equal(f, "reason", f.event(key, fleet.EventSessionEnded).Reason, byAdmin.Reason)
		equal(f, "who deleted it", f.event(key, fleet.EventSandboxDeleted).Actor.Name, "admin")
		f.refused(f.tryResolve(key), errs.CodeSessionEnded)
		_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{}, app)
		f.refused(err, errs.CodeSessionEnded)
	})
}

func TestEndRemovesASandboxThatWasNeverBound(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		id := f.plantFor(key, "work.txt")
		f.end(key)
		equal(f, "state", f.state(id), sandbox.StateGone)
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
		equal(f, "states", [2]sandbox.State{f.state(bound), f.state(unseen)}, [2]sandbox.State{sandbox.StateGone, sandbox.StateGone})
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
		f.event(key, fleet.EventSandboxDeleteFailed)
		if calls := f.faults.Calls(pt.OpDelete); calls < 3 || calls > 10 {
			f.Fatalf("%d deletes in a minute is no backoff", calls)
		}
		heal()
		f.pass(31 * time.Second)
		equal(f, "state", f.state(id), sandbox.StateGone)
		equal(f, "problem", f.row(id).Problem.Message, "")
	})
}

func TestPurgeKeepsNoArchiveOldOrNew(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		equal(f, "stored before", len(f.storedArchives()), 1)
		_, err := f.core.Sessions.End(f.Context(), key, true, byAdmin)
		f.ok(err)
		equal(f, "state", f.state(id), sandbox.StateGone)
		equal(f, "listed", len(f.archives(key)), 0)
		equal(f, "stored", len(f.stored("")), 0)
	})
}

func TestHeldSessionEndsButKeepsItsSandboxUntilTheHoldIsOver(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.hold(key, time.Hour)
		_, err := f.core.Sessions.End(f.Context(), key, true, byAdmin)
		f.refused(err, errs.CodeSessionHeld)
		f.refused(f.core.Checkpoints.Purge(f.Context(), key, byAdmin), errs.CodeSessionHeld)
		f.end(key)
		f.pass(50 * time.Minute)
		f.enforce()
		f.ok(f.core.ResumeUnfinished(f.Context()))
		equal(f, "state", f.state(id), sandbox.StatePaused)
		_, err = f.core.Sessions.LiftHold(f.Context(), key, byAdmin)
		f.ok(err)
		f.ok(f.core.ResumeUnfinished(f.Context()))
		equal(f, "state", f.state(id), sandbox.StateGone)
	})
}

func TestHeldSessionCanBeReadAfterItsEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.hold(key, time.Hour)
		f.end(key)
		equal(f, "state", f.state(id), sandbox.StatePaused)
		equal(f, "file", f.read(key, "notes.txt"), "s")

		f.unreadableWhilePaused()
		key, id = f.working("acme", "t")
		f.hold(key, time.Hour)
		f.end(key)
		equal(f, "state where a pause would hide the files", f.state(id), sandbox.StateRunning)
		equal(f, "file", f.read(key, "notes.txt"), "t")
	})
}
