package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (f *fixture) draftUndo(plan fleet.Plan) fleet.Plan {
	f.Helper()
	draft, err := f.core.Plans.Undo(f.Context(), fleet.AllTenants(), plan.ID, byAdmin.Actor)
	f.ok(err)
	return draft
}

func (f *fixture) wantRestored(plan fleet.Plan, n int, canUndo bool) {
	f.Helper()
	plan = f.plan(plan.ID)
	can, err := f.core.Plans.Actions(f.Context(), plan)
	f.ok(err)
	equal(f, "restored", plan.Tally.Restored, n)
	equal(f, "offers Undo", can.Undo, canUndo)
}

func TestAnUndoThatIsCancelledOrFailsLeavesTheRestToUndo(t *testing.T) {
	scenario(t, func(f *fixture) {
		keys := f.many(25)
		plan := f.apply(f.preview(fleet.ActionReclaim, only(keys...)))
		heal := f.faults.Before(pt.OpCreate, pt.Fail(sandbox.ErrNotCreated))
		equal(f, "failed", f.apply(f.draftUndo(plan)).Tally.Failed, 25)
		f.wantRestored(plan, 0, true)
		heal()

		f.faults.Before(pt.OpImport, pt.Delay(time.Second))
		undo := f.apply(f.draftUndo(plan))
		f.pass(1500 * time.Millisecond)
		f.cancel(undo)
		f.pass(time.Minute)
		f.wantRestored(plan, 8, true)

		rest, twin := f.draftUndo(plan), f.draftUndo(plan)
		equal(f, "the rest", rest.Tally, fleet.Tally{Pending: 17, LeftOut: 8})
		f.resolve(keys[24], fleet.Replaced)
		f.apply(rest)
		f.pass(time.Minute)
		f.wantRestored(plan, 24, true)
		f.apply(twin)
		f.pass(time.Minute)
		equal(f, "the second draft", f.plan(twin.ID).Tally, fleet.Tally{Skipped: 17, LeftOut: 8})

		f.apply(f.draftUndo(plan))
		f.pass(time.Minute)
		f.wantRestored(plan, 25, false)
		for _, key := range keys {
			equal(f, "its file", f.read(key, "notes.txt"), string(key.ID))
		}
	})
}

func TestUndoRightAfterACancelCoversWhatIsUnderWay(t *testing.T) {
	for name, crash := range map[string]bool{"in one run": false, "across a restart": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				keys := f.many(25)
				f.faults.Before(pt.OpExport, pt.Delay(10*time.Second))
				plan := f.cancel(f.apply(f.preview(fleet.ActionReclaim, only(keys...))))
				equal(f, "after the cancel", plan.Tally, fleet.Tally{Pending: 4, Skipped: 21})
				equal(f, "under way", f.item(plan, f.session(keys[0]).Sandbox).Begun, true)
				undo := f.apply(f.draftUndo(plan))
				if crash {
					f.restart()
					f.run()
				}
				f.pass(time.Minute)
				equal(f, "the plan", f.plan(plan.ID).Tally, fleet.Tally{Done: 4, Skipped: 21, Restored: 4})
				equal(f, "its undo", f.plan(undo.ID).Tally, fleet.Tally{Done: 4})
				for _, key := range keys {
					equal(f, "its file", f.memory.Contents(f.session(key).Sandbox)[pt.At("notes.txt")], string(key.ID))
				}
			})
		})
	}
}

func TestAHoldStopsAnUndoARestoreAndADeleteThatIsRetried(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		plan := f.reclaim(key)
		id := f.resolve(key, fleet.Replaced)
		before := f.draftUndo(plan)
		restore := func() error {
			_, err := f.core.Sessions.Restore(f.Context(), key, f.item(plan, "mem-000001").Archive, byAdmin)
			return err
		}
		goOn := f.stall(pt.OpImport)
		underWay := f.begin(restore)
		f.hold(key, time.Hour)
		goOn()
		f.refused(underWay(), errs.CodeSessionHeld)
		f.refused(restore(), errs.CodeSessionHeld)
		f.says(f.item(f.apply(before), "mem-000001").Detail, "on hold until")
		f.says(f.item(f.draftUndo(plan), "mem-000001").Why, "on hold until")
		equal(f, "its sandbox", f.session(key).Sandbox, id)

		other, doomed := f.working("acme", "b")
		heal := f.faults.Before(pt.OpDelete, pt.Fail(errDown))
		f.applyWith(f.preview(fleet.ActionReclaim, only(other)), false)
		f.hold(other, 10*time.Minute)
		heal()
		f.run()
		f.pass(9 * time.Minute)
		equal(f, "under the hold", f.state(doomed), sandbox.StatePaused)
		f.pass(2 * time.Minute)
		equal(f, "after the hold", f.state(doomed), sandbox.StateGone)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
	})
}

func TestUndoWarnsOfNewerFiles(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "a")
		plan := f.reclaim(key)
		equal(f, "warnings", len(f.draftUndo(plan).Warnings), 0)
		f.ok(f.write(key, "new.txt", "new work"))
		undo := f.draftUndo(plan)
		f.says(undo.Warnings[0], "1 session has newer files")
		f.says(f.item(undo, id).Why, "newer files", "archived first")
	})
}

func TestEachApplicationOfAPlanIsKept(t *testing.T) {
	scenario(t, func(f *fixture) {
		keys := f.many(3)
		f.faults.Before(pt.OpExport, pt.Fail(errDown).On(f.session(keys[0]).Sandbox))
		plan := f.apply(f.preview(fleet.ActionReclaim, only(keys...)))
		_, err := f.core.Plans.Apply(f.Context(), fleet.AllTenants(), plan.ID, false, fleet.Cause{Actor: fleet.Actor{Name: "second"}, Reason: "give up"})
		f.ok(err)
		plan = f.plan(plan.ID)
		equal(f, "the first", [2]string{plan.AppliedBy.Name, plan.Reason}, [2]string{"admin", byAdmin.Reason})
		equal(f, "it archived", plan.Archive, true)
		retry := plan.Retries[0]
		equal(f, "the retry", retry, fleet.ApplyAttempt{At: retry.At, By: fleet.Actor{Name: "second"}, Reason: "give up", Items: 1})
		equal(f, "done", plan.Tally.Done, 3)
		equal(f, "the reason in history", f.event(keys[0], fleet.EventSandboxDeleted).Reason, "give up")
	})
}

func TestADiscardedBrakedDraftStaysDiscardedForADay(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.many(12)
		f.pass(8 * 24 * time.Hour)
		f.enforce()
		f.cancel(f.plan(f.event(fleet.SessionKey{}, fleet.EventPlanBraked).Plan))
		f.pass(fleet.BrakeQuietFor - time.Minute)
		f.enforce()
		f.event(fleet.SessionKey{}, fleet.EventPlanBraked)
		f.pass(2 * time.Minute)
		f.enforce()
		equal(f, "drafts", len(f.events(fleet.SessionKey{}, fleet.EventPlanBraked)), 2)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 12)
	})
}
