package lifecycle_test

import (
	"cmp"
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// archived returns a running session whose archive has notes.txt as "s", and whose sandbox has it as "changed".
func (f *fixture) archived() (fleet.SessionKey, sandbox.ID, fleet.CheckpointID) {
	f.unreadableWhilePaused()
	key, id := f.working("acme", "s")
	f.pause(key)
	f.pass(time.Minute)
	f.ok(f.write(key, "notes.txt", "changed"))
	return key, id, f.archives(key)[0].ID
}

func (f *fixture) restore(key fleet.SessionKey, id fleet.CheckpointID) error {
	_, err := f.core.Sessions.Restore(f.Context(), key, id, byAdmin)
	f.pass(time.Second)
	return err
}

func TestRestoreArchivesTheCurrentWorkspaceFirst(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, old, first := f.archived()
		f.ok(f.restore(key, first))
		equal(f, "file", f.read(key, "notes.txt"), "s")
		equal(f, "the old sandbox", f.state(old), sandbox.StateGone)
		f.resolve(key, fleet.Restored)
		f.ok(f.restore(key, f.archives(key)[0].ID))
		equal(f, "file after restoring what it replaced", f.read(key, "notes.txt"), "changed")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
	})
}

func TestFailedRestoreChangesNothing(t *testing.T) {
	for _, op := range []pt.Op{pt.OpList, pt.OpExport, pt.OpCreate, pt.OpImport} {
		t.Run(string(op), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id, archive := f.archived()
				f.faults.After(op, pt.Fail(errDown).Times(1))
				f.refused(f.restore(key, archive), errs.CodeProviderUnavailable, errDown.Error())
				f.event(key, fleet.EventRestoreFailed)
				equal(f, "sandbox", f.resolve(key, fleet.Reused), id)
				equal(f, "file", f.read(key, "notes.txt"), "changed")
				f.ok(f.core.ResumeUnfinished(f.Context()))
				f.scan()
				f.pass(f.opts.Policy.OrphanGrace)
				f.enforce()
				equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
			})
		})
	}
}

func TestVanishedSandboxComesBackFromItsNewestArchive(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, _ := f.archived()
		f.pause(key)
		f.vanish(id)
		equal(f, "file", f.memory.Contents(f.resolve(key, fleet.Restored))[pt.At("notes.txt")], "changed")
	})
}

func TestDeadSandboxesFilesAreSavedAndRestored(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, _ := f.archived()
		f.ok(f.memory.SetState(id, sandbox.StateDead))
		equal(f, "file", f.memory.Contents(f.resolve(key, fleet.Restored))[pt.At("notes.txt")], "changed")
	})
}

func TestComebackThatFailsIsTriedAgainRatherThanLeftEmpty(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, _ := f.archived()
		f.vanish(id)
		f.pass(time.Second)
		f.faults.Before(pt.OpImport, pt.Fail(errDown).Times(1))
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable)
		f.resolve(key, fleet.Restored)
		equal(f, "file", f.read(key, "notes.txt"), "s")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
	})
}

func TestDamagedArchiveDoesNotLockItsSessionOut(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, _ := f.archived()
		f.ok(os.WriteFile(f.stored(".pack")[0], []byte("not a pack"), 0o600))
		f.vanish(id)
		f.resolve(key, fleet.Replaced)
		f.event(key, fleet.EventRestoreFailed)
	})
}

func TestDuplicatesArchiveIsRestoredOnlyWhenAskedFor(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.plantFor(key, "stray.txt")
		f.scan()
		f.pass(f.opts.Policy.OrphanGrace)
		f.enforce()
		f.vanish(id)
		f.resolve(key, fleet.Replaced)
		f.ok(f.restore(key, f.archives(key)[0].ID))
		equal(f, "file", f.read(key, "stray.txt"), "stray.txt")
	})
}

func TestArchiveOutranksAStrayWithOlderFiles(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		stray := f.plantFor(key, "stale.txt")
		f.pass(time.Minute)
		f.pause(key)
		f.vanish(id)
		f.resolve(key, fleet.Restored)
		equal(f, "file", f.read(key, "notes.txt"), "s")
		f.scan()
		equal(f, "the stray", f.row(stray).Class, fleet.ClassDuplicate)
	})
}

func TestArchiveWaitsForAnInterruptedCommandToDie(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.faults.Before(pt.OpExec, func(ctx context.Context, _ pt.Call) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			_, err := f.memory.Workspace(id).Write(f.Context(), pt.At("moved.txt"), strings.NewReader("last act"))
			return cmp.Or(err, ctx.Err())
		})
		running := f.begin(func() error { return f.exec(key, "sleep 600") })
		f.end(key)
		f.refused(running(), errs.CodeSessionEnded)
		equal(f, "file", f.read(key, "moved.txt"), "last act")
	})
}

func TestDeadSandboxIsSavedBeforeAnEmptyStrayIsAdopted(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.plantFor(key)
		f.ok(f.memory.SetState(id, sandbox.StateDead))
		f.resolve(key, fleet.Restored)
		equal(f, "file", f.read(key, "notes.txt"), "s")
	})
}

func TestDeadSandboxCanBeReadOnceAScanHasSeenIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.ok(f.memory.SetState(id, sandbox.StateDead))
		f.scan()
		f.pass(time.Second)
		equal(f, "file", f.read(key, "notes.txt"), "s")
		f.says(f.core.Policy.Next(f.session(key)).What, "restores")
	})
}
