package lifecycle_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	. "github.com/sandboard/sandboard/internal/lifecycle"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

func (f *fixture) stat(key SessionKey, name string) error {
	files, err := f.core.Files(f.Context(), key)
	if err == nil {
		_, err = files.Stat(f.Context(), pt.At(name))
	}
	return err
}

func TestNoLiveSandboxDiffersFromAMissingFile(t *testing.T) {
	scenario(t, func(f *fixture) {
		vanished, id := f.working("acme", "vanished")
		missing := f.stat(vanished, "nothing")
		f.refused(missing, CodeFileNotFound)
		equal(f, "matches fs.ErrNotExist", errors.Is(missing, fs.ErrNotExist), true)
		f.vanish(id)
		for _, key := range []SessionKey{vanished, f.open("acme", "new")} {
			err := f.stat(key, "notes.txt")
			f.refused(err, CodeNoLiveSandbox, "no live sandbox for session "+string(key.ID))
			equal(f, "matches fs.ErrNotExist", errors.Is(err, fs.ErrNotExist), true)
			f.refused(f.core.Remove(f.Context(), key, pt.At("notes.txt"), app), CodeNoLiveSandbox)
			_, err = f.core.Pause(f.Context(), key, byAdmin)
			f.refused(err, CodeNoLiveSandbox)
		}
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
	})
}

func TestWarmStatIsOneCall(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.faults.ResetCalls()
		f.ok(f.stat(key, "notes.txt"))
		equal(f, "calls", f.faults.Calls(pt.AnyOp), 1)
	})
}

func TestPausedSandboxIsBrowsedInItsArchiveWithoutWaking(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		f.refused(f.stat(key, "notes.txt"), CodeSandboxPaused)
		f.refused(f.core.Remove(f.Context(), key, pt.At("notes.txt"), app), CodeSandboxPaused)
		equal(f, "file", f.read(key, "notes.txt"), "s")
		equal(f, "state", f.state(id), StatePaused)
	})
}

func TestWakeIsLimitedAndIsNotActivity(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		used := f.session(key).LastActive
		f.run()
		_, err := f.core.Wake(f.Context(), key, MaxWake+time.Second, byAdmin)
		f.refused(err, CodeInvalid, "4h")
		_, err = f.core.Wake(f.Context(), key, 10*time.Second, byAdmin)
		f.ok(err)
		f.pass(9 * time.Second)
		f.ok(f.stat(key, "notes.txt"))
		f.pass(3 * time.Second)
		equal(f, "state", f.state(id), StatePaused)
		equal(f, "last activity", f.session(key).LastActive, used)
	})
}

func TestUseDuringAWakeKeepsTheSandboxRunning(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.pause(key)
		f.run()
		_, err := f.core.Wake(f.Context(), key, 10*time.Second, byAdmin)
		f.ok(err)
		f.resolve(key, Reused)
		f.pass(20 * time.Second)
		equal(f, "state", f.state(id), StateRunning)
	})
}

func TestAnotherSessionsArchiveIsNotFound(t *testing.T) {
	scenario(t, func(f *fixture) {
		theirs, _ := f.working("globex", "s")
		f.end(theirs)
		id, key := f.archives(theirs)[0].ID, f.open("acme", "s")
		_, _, err := f.core.ArchiveFiles(f.Context(), key, id)
		f.refused(err, CodeArchiveNotFound)
		_, err = f.core.Restore(f.Context(), key, id, byAdmin)
		f.refused(err, CodeArchiveNotFound)
	})
}
