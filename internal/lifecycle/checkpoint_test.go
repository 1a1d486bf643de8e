package lifecycle_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (f *fixture) take(key fleet.SessionKey, name string) fleet.Checkpoint {
	f.Helper()
	f.pass(time.Millisecond)
	checkpoint, err := f.core.Checkpoints.Take(f.Context(), key, name, byAdmin)
	f.ok(err)
	return checkpoint
}

// workAndRest writes a file, and waits for its automatic checkpoint.
func (f *fixture) workAndRest(key fleet.SessionKey, name, text string) {
	f.Helper()
	f.ok(f.write(key, name, text))
	f.pass(f.opts.Policy.CheckpointAfter)
	f.ok(f.core.ResumeUnfinished(f.Context()))
}

func (f *fixture) readAt(checkpoint fleet.Checkpoint, name string) string {
	f.Helper()
	files, _, err := f.core.Files.Archived(f.Context(), checkpoint.Session, checkpoint.ID)
	f.ok(err)
	return readFile(f, files, name)
}

func TestWorkIsSavedOnceItIsQuietAndThatIsNotActivity(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.run()
		key, id := f.working("acme", "s")
		f.pass(4 * time.Second)
		f.ok(f.exec(key, "true"))
		active := f.session(key).LastActive
		f.pass(4 * time.Second)
		equal(f, "checkpoints while work goes on", len(f.checkpoints(key)), 0)
		f.pass(2 * time.Second)
		saved := f.checkpoints(key)
		equal(f, "checkpoints", len(saved), 1)
		equal(f, "what it tells", fmt.Sprint(saved[0].Cause, " ", saved[0].Changes, " ", len(saved[0].Commands), saved[0].Changing), "automatic 1 added 1 false")
		equal(f, "last activity", f.session(key).LastActive, active)
		equal(f, "archives", len(f.archives(key)), 0)

		stored := len(f.stored(""))
		f.ok(f.exec(key, "true"))
		f.pass(time.Minute)
		equal(f, "what no change leaves", [3]int{len(f.checkpoints(key)), len(f.stored("")), len(f.events(key, fleet.EventCheckpointSaved))}, [3]int{1, stored, 1})
		equal(f, "unsaved", f.session(key).Saving.UnsavedSince.IsZero(), true)

		f.vanish(id)
		f.resolve(key, fleet.Restored)
		equal(f, "its file", f.read(key, "notes.txt"), "s")
	})
}

func TestALongCommandIsSavedEveryFiveMinutes(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.run()
		key, id := f.working("acme", "s")
		running := f.begin(func() error { return f.exec(key, "sleep 700") })
		for minutes := 5; minutes <= 10; minutes += 5 {
			_, err := f.memory.Workspace(id).Write(f.Context(), pt.At("log"), strings.NewReader(fmt.Sprint(minutes)))
			f.ok(err)
			f.pass(5*time.Minute + 2*time.Second)
			saved := f.checkpoints(key)
			equal(f, "checkpoints", len(saved), minutes/5)
			equal(f, "marked as changing", saved[0].Changing, true)
		}
		f.ok(running())
	})
}

func TestACheckpointNeverWakesAndCanBeTurnedOffForATenant(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.memory.Caps.ReadsWhilePaused = false
		f.setPolicy(func(p *fleet.Policy) { p.Tenants = map[fleet.Tenant]fleet.Rules{"globex": {}} })
		f.run()
		off, _ := f.working("globex", "s")
		key, id := f.working("acme", "s")
		f.ok(f.memory.Pause(f.Context(), id))
		f.pass(10 * time.Minute)
		_, err := f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)
		f.refused(err, errs.CodeSandboxPaused)
		equal(f, "state", f.state(id), sandbox.StatePaused)
		equal(f, "checkpoints", len(f.checkpoints(key))+len(f.checkpoints(off)), 0)
		f.resolve(key, fleet.Resumed)
		f.pass(time.Minute)
		equal(f, "checkpoints once it runs", len(f.checkpoints(key)), 1)

		_, err = f.core.Checkpoints.Take(f.Context(), f.open("acme", "new"), "", byAdmin)
		f.refused(err, errs.CodeNoLiveSandbox)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
	})
}

func TestAFailingCheckpointFailsNoWorkAndIsToldOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.run()
		f.faults.Before(pt.OpExport, pt.Fail(errDown))
		key, _ := f.working("acme", "s")
		f.pass(time.Minute)
		f.ok(f.write(key, "more.txt", "more"))
		f.pass(time.Minute)
		f.says(f.session(key).Saving.Problem.Message, errDown.Error())
		f.says(f.event(key, fleet.EventCheckpointFailed).Detail, errDown.Error())

		f.faults.Heal()
		f.pass(fleet.LongestUnsaved)
		equal(f, "problem", f.session(key).Saving.Problem, fleet.Problem{})
		equal(f, "saved", f.readAt(f.checkpoints(key)[0], "more.txt"), "more")
	})
}

func TestACheckpointHoldsUpNoCallAndLosesToAPurge(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.take(key, "")
		f.ok(f.write(key, "b.txt", "b"))
		f.pass(time.Minute)
		goOn := f.stall(pt.OpExport)
		saving := f.begin(func() error { return f.core.ResumeUnfinished(f.Context()) })
		f.ok(f.exec(key, "true"))
		f.ok(f.core.Checkpoints.Purge(f.Context(), key, byAdmin))
		goOn()
		f.ok(saving())
		f.ok(f.core.ResumeUnfinished(f.Context()))
		equal(f, "what is left", len(f.checkpoints(key))+len(f.stored("")), 0)
	})
}

func TestPausesOfAnUnchangedWorkspaceStoreItOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, _ := f.working("acme", "s")
		for range 10 {
			f.pause(key)
			f.resolve(key, fleet.Resumed)
		}
		equal(f, "archives and packs", [2]int{len(f.archives(key)), len(f.stored(".pack"))}, [2]int{10, 1})
	})
}

func TestADamagedCheckpointFallsBackOnTheOneBefore(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.take(key, "")
		f.ok(f.write(key, "notes.txt", "newer"))
		f.ok(os.Remove(f.stored(string(f.take(key, "").ID) + ".00000.pack")[0]))
		f.vanish(id)
		f.resolve(key, fleet.Restored)
		equal(f, "its file", f.read(key, "notes.txt"), "s")
		f.says(f.event(key, fleet.EventRestoreFailed).Detail, "damaged")
	})
}

func TestAutomaticCheckpointsAreThinnedWithAge(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) { p.PauseAfter, p.ReapAfter = 0, 0 })
		key := f.open("acme", "s")
		for i := range 170 {
			f.workAndRest(key, "notes.txt", fmt.Sprint(i))
		}
		all, named := f.checkpoints(key), f.take(key, "keep me")
		if len(all) > 151 || f.readAt(all[99], "notes.txt") != "70" {
			f.Fatalf("%d of 170 are kept", len(all))
		}
		for range 4 {
			f.pass(24 * time.Hour)
			f.ok(f.core.ResumeUnfinished(f.Context()))
		}
		all = f.checkpoints(key)
		equal(f, "kept", fmt.Sprint(len(all), all[0].ID, f.readAt(all[1], "notes.txt")), fmt.Sprint(2, named.ID, "169"))
		equal(f, "more to do", f.session(key).Saving.NextAt().IsZero(), true)
		equal(f, "objects", len(f.stored("")) <= 5, true)

		// A name keeps a checkpoint for as long as its session is used.
		f.pass(20 * 24 * time.Hour)
		f.workAndRest(key, "notes.txt", "later")
		f.pass(20 * 24 * time.Hour)
		f.enforce()
		equal(f, "after 44 days", f.checkpoints(key)[1].ID, named.ID)
		f.pass(20 * 24 * time.Hour)
		f.enforce()
		equal(f, "all that is left", len(f.checkpoints(key)), 1)
		equal(f, "the newest", f.readAt(f.checkpoints(key)[0], "notes.txt"), "later")
	})
}

func TestTheBudgetBoundsASessionUnlessItIsOnHold(t *testing.T) {
	scenario(t, func(f *fixture) {
		const size, budget = 100_000, 300_000
		f.setPolicy(func(p *fleet.Policy) { p.CheckpointBudget = budget })
		key, random := f.open("acme", "s"), make([]byte, size)
		churn := func() (stored int64) {
			for range 10 {
				_, _ = rand.Read(random)
				f.workAndRest(key, "data", string(random))
				f.ok(f.core.ResumeUnfinished(f.Context()))
			}
			for _, path := range f.stored("") {
				info, err := os.Stat(path)
				f.ok(err)
				stored += info.Size()
			}
			return stored
		}
		if stored := churn(); stored > budget+size || len(f.checkpoints(key)) < 3 {
			f.Fatalf("%d checkpoints take %d bytes", len(f.checkpoints(key)), stored)
		}
		before := len(f.checkpoints(key))
		f.hold(key, time.Hour)
		churn()
		equal(f, "checkpoints on hold", len(f.checkpoints(key)), before+10)
	})
}

func TestAForkHasItsOwnCopy(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		first := f.take(key, "")
		f.ok(f.write(key, "notes.txt", "newer"))
		old, err := f.core.Checkpoints.Fork(f.Context(), key, "old", first.ID, byAdmin)
		f.ok(err)
		present, err := f.core.Checkpoints.Fork(f.Context(), key, "present", "", byAdmin)
		f.ok(err)
		equal(f, "user", old.User, "s@example.com")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)

		_, err = f.core.Checkpoints.Fork(f.Context(), key, "old", first.ID, byAdmin)
		f.refused(err, errs.CodeConflict, "exists")
		_, err = f.core.Checkpoints.Fork(f.Context(), old.Key, "other", first.ID, byAdmin)
		f.refused(err, errs.CodeArchiveNotFound)

		f.ok(os.Remove(f.stored(string(first.ID) + ".00000.pack")[0]))
		_, err = f.core.Checkpoints.Fork(f.Context(), key, "broken", first.ID, byAdmin)
		f.refused(err, errs.CodeArchiveDamaged)
		_, err = f.core.Sessions.Get(f.Context(), fleet.SessionKey{Tenant: "acme", ID: "broken"})
		f.refused(err, errs.CodeSessionNotFound)

		_, err = f.core.Sessions.End(f.Context(), key, true, byAdmin)
		f.ok(err)
		equal(f, "the source's folder", slices.ContainsFunc(f.stored(""), func(path string) bool { return strings.Contains(path, "/acme/s/") }), false)
		f.resolve(old.Key, fleet.Restored)
		f.resolve(present.Key, fleet.Restored)
		equal(f, "their files", f.read(old.Key, "notes.txt")+f.read(present.Key, "notes.txt"), "snewer")
	})
}
