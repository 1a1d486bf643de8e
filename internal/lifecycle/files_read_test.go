package lifecycle_test

import (
	"errors"
	"io/fs"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (f *fixture) stat(key fleet.SessionKey, name string) error {
	files, err := f.core.Files.Live(f.Context(), key)
	if err == nil {
		_, err = files.Stat(f.Context(), pt.At(name))
	}
	return err
}

func TestNoLiveSandboxDiffersFromAMissingFile(t *testing.T) {
	scenario(t, func(f *fixture) {
		vanished, id := f.working("acme", "vanished")
		missing := f.stat(vanished, "nothing")
		f.refused(missing, errs.CodeFileNotFound)
		equal(f, "matches fs.ErrNotExist", errors.Is(missing, fs.ErrNotExist), true)
		f.vanish(id)
		// The first call to meet a loss has it recorded in the background, which would interrupt a second.
		unnoticed, id := f.working("acme", "unnoticed")
		f.vanish(id)
		f.refused(f.core.Files.Remove(f.Context(), unnoticed, pt.At("notes.txt"), app), errs.CodeNoLiveSandbox)
		for _, key := range []fleet.SessionKey{vanished, f.open("acme", "new")} {
			err := f.stat(key, "notes.txt")
			f.pass(time.Millisecond)
			f.refused(err, errs.CodeNoLiveSandbox, "no live sandbox for session "+string(key.ID))
			equal(f, "matches fs.ErrNotExist", errors.Is(err, fs.ErrNotExist), true)
			f.refused(f.core.Files.Remove(f.Context(), key, pt.At("notes.txt"), app), errs.CodeNoLiveSandbox)
			_, err = f.core.Sessions.Pause(f.Context(), key, byAdmin)
			f.refused(err, errs.CodeNoLiveSandbox)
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
		f.refused(f.stat(key, "notes.txt"), errs.CodeSandboxPaused)
		f.refused(f.core.Files.Remove(f.Context(), key, pt.At("notes.txt"), app), errs.CodeSandboxPaused)
		equal(f, "file", f.read(key, "notes.txt"), "s")
		equal(f, "state", f.state(id), sandbox.StatePaused)
	})
}

func TestWakeIsLimitedAndIsNotActivity(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		used := f.session(key).LastActive
		f.run()
		_, err := f.core.Sessions.Wake(f.Context(), key, fleet.MaxWake+time.Second, byAdmin)
		f.refused(err, errs.CodeInvalid, "4h")
		_, err = f.core.Sessions.Wake(f.Context(), key, 10*time.Second, byAdmin)
		f.ok(err)
		f.pass(9 * time.Second)
		f.ok(f.stat(key, "notes.txt"))
		f.pass(3 * time.Second)
		equal(f, "state", f.state(id), sandbox.StatePaused)
		equal(f, "last activity", f.session(key).LastActive, used)
	})
}

func TestUseDuringAWakeKeepsTheSandboxRunning(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.pause(key)
		f.run()
		_, err := f.core.Sessions.Wake(f.Context(), key, 10*time.Second, byAdmin)
		f.ok(err)
		f.resolve(key, fleet.Reused)
		f.pass(20 * time.Second)
		equal(f, "state", f.state(id), sandbox.StateRunning)
	})
}

func TestAnotherSessionsArchiveIsNotFound(t *testing.T) {
	scenario(t, func(f *fixture) {
		theirs, _ := f.working("globex", "s")
		f.end(theirs)
		id, key := f.archives(theirs)[0].ID, f.open("acme", "s")
		_, _, err := f.core.Files.Archived(f.Context(), key, id)
		f.refused(err, errs.CodeArchiveNotFound)
		_, err = f.core.Sessions.Restore(f.Context(), key, id, byAdmin)
		f.refused(err, errs.CodeArchiveNotFound)
	})
}
