package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (f *fixture) undo(plan fleet.Plan) fleet.Plan {
	f.Helper()
	return f.apply(f.previewUndo(plan))
}

func (f *fixture) fleet(tenant fleet.Tenant, n int) {
	for i := range n {
		f.working(tenant, fleet.SessionID(fmt.Sprint("s", i)))
	}
}

func TestReclaimOfATenantIsPreviewedAppliedAndUndone(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Providers[0].CostPerHour = 0.5
		f.restart()
		key, id := f.working("acme", "a")
		paused, _ := f.working("acme", "b")
		f.pause(paused)
		_, spared := f.working("globex", "a")

		plan := f.preview(fleet.ActionReclaim, fleet.Selection{Tenant: "acme"})
		equal(f, "tally", plan.Tally, fleet.Tally{Pending: 2})
		equal(f, "owner", f.item(plan, id).User, "a@example.com")
		equal(f, "saving, of the running one only", plan.SavesPerHour, 0.5)
		equal(f, "state after the preview", f.state(id), sandbox.StateRunning)
		_, err := f.core.Plans.Apply(f.Context(), fleet.AllTenants(), plan.ID, true, fleet.Cause{Actor: byAdmin.Actor, Reason: " "})
		f.refused(err, errs.CodeInvalid, "reason is required")

		plan = f.apply(plan)
		equal(f, "plan", plan.State, fleet.PlanDone)
		equal(f, "states", [2]sandbox.State{f.state(id), f.state(spared)}, [2]sandbox.State{sandbox.StateGone, sandbox.StateRunning})
		deleted := f.event(key, fleet.EventSandboxDeleted)
		equal(f, "who and why", fleet.Cause{Actor: deleted.Actor, Reason: deleted.Reason}, byAdmin)
		_, err = f.core.Plans.Apply(f.Context(), fleet.AllTenants(), plan.ID, true, byAdmin)
		f.refused(err, errs.CodeConflict)

		equal(f, "undo", f.undo(plan).Tally, fleet.Tally{Done: 2})
		equal(f, "restored file", f.memory.Contents(f.resolve(key, fleet.Restored))[pt.At("notes.txt")], "a")
		equal(f, "a second undo", f.undo(plan).Tally, fleet.Tally{LeftOut: 2})
	})
}

func TestSessionStartsEmptyAfterAReclaimAndUndoKeepsItsNewWork(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		plan := f.reclaim(key)
		equal(f, "files", len(f.memory.Contents(f.resolve(key, fleet.Replaced))), 0)
		f.ok(f.write(key, "new.txt", "new"))
		f.undo(plan)
		equal(f, "old file", f.read(key, "notes.txt"), "s")
		files, _, err := f.core.Files.Archived(f.Context(), key, f.archives(key)[0].ID)
		f.ok(err)
		equal(f, "new file", readFile(f, files, "new.txt"), "new")
	})
}

func TestReapWaitsForGraceFromFirstSight(t *testing.T) {
	scenario(t, func(f *fixture) {
		id := f.orphan("acme", "s")
		f.pass(time.Hour)
		early := f.preview(fleet.ActionReap, fleet.Selection{})
		equal(f, "tally", early.Tally, fleet.Tally{LeftOut: 1})
		f.says(f.item(early, id).Why, "grace period")
		f.pass(f.opts.Policy.OrphanGrace)
		equal(f, "tally", f.apply(f.preview(fleet.ActionReap, fleet.Selection{})).Tally, fleet.Tally{Done: 1})
		equal(f, "state", f.state(id), sandbox.StateGone)
	})
}

func TestReapSkipsWhatWasAdoptedOrUsedSinceThePreview(t *testing.T) {
	scenario(t, func(f *fixture) {
		adopting, bound := f.working("acme", "adopting")
		duplicate := f.plantFor(adopting, "work.txt")
		using, idle := f.working("acme", "using")
		f.scan()
		f.pass(f.opts.Policy.ReapAfter)
		plan := f.preview(fleet.ActionReap, fleet.Selection{})
		equal(f, "tally", plan.Tally, fleet.Tally{Pending: 3})

		f.vanish(bound)
		f.resolve(adopting, fleet.Recovered)
		f.resolve(using, fleet.Reused)
		equal(f, "tally", f.apply(plan).Tally, fleet.Tally{Skipped: 3})
		f.says(f.item(plan, duplicate).Detail, "adopted it since the preview")
		f.says(f.item(plan, idle).Detail, "used since the preview")
		f.says(f.item(plan, bound).Detail, "already gone")
		equal(f, "deletes", f.faults.Calls(pt.OpDelete), 0)
	})
}

func TestNoArchiveNoDeleteUntilAnAdminSaysSo(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		_, fine := f.working("acme", "fine")
		f.faults.After(pt.OpExport, pt.Fail(errDown).On(id))
		plan := f.apply(f.preview(fleet.ActionReclaim, fleet.Selection{Tenant: "acme"}))
		equal(f, "tally", plan.Tally, fleet.Tally{Done: 1, Failed: 1})
		equal(f, "the other item", f.state(fine), sandbox.StateGone)
		f.says(f.item(plan, id).Detail, "could not be archived", errDown.Error())
		equal(f, "the session works on", f.resolve(key, fleet.Resumed), id)

		equal(f, "retry", f.apply(plan).Tally, fleet.Tally{Done: 1, Failed: 1})
		equal(f, "retry without an archive", f.applyWith(plan, false).Tally, fleet.Tally{Done: 2})
		f.says(f.event(key, fleet.EventSandboxDeleted).Detail, "no archive was kept")
		f.ok(f.core.ResumeUnfinished(f.Context()))
		equal(f, "stored archives", len(f.storedArchives()), 1)
	})
}

func TestCancelSkipsWhatHasNotBegun(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.fleet("acme", 10)
		gate := pt.NewGate()
		f.faults.Before(pt.OpExport, gate.Hook)
		plan := f.apply(f.preview(fleet.ActionReclaim, fleet.Selection{}))
		_, err := f.core.Plans.Cancel(f.Context(), fleet.AllTenants(), plan.ID, byAdmin)
		f.ok(err)
		gate.Open()
		plan = f.plan(plan.ID)
		equal(f, "plan", plan.State, fleet.PlanCancelled)
		equal(f, "tally", plan.Tally, fleet.Tally{Done: 4, Skipped: 6})
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 6)
	})
}

func TestPlanCarriesOnAfterARestart(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.fleet("acme", 10)
		f.faults.Before(pt.OpDelete, pt.NewGate().Hook)
		plan := f.apply(f.preview(fleet.ActionReclaim, fleet.Selection{}))
		equal(f, "plan", plan.State, fleet.PlanRunning)
		f.restart()
		f.faults.Heal()
		f.run()
		f.pass(2 * time.Second)
		equal(f, "tally", f.plan(plan.ID).Tally, fleet.Tally{Done: 10})
		equal(f, "plan", f.plan(plan.ID).State, fleet.PlanDone)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
	})
}

func TestReclaimEndsARunningCommand(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		command := f.begin(func() error { return f.exec(key, "sleep 3000") })
		plan := f.reclaim(key)
		f.pass(100 * time.Millisecond)
		equal(f, "tally", f.plan(plan.ID).Tally, fleet.Tally{Done: 1})
		f.refused(command(), errs.CodeSandboxReclaimed, "reclaimed")
		equal(f, "state", f.state(id), sandbox.StateGone)
	})
}

func TestReclaimFreesASessionWhoseCreateIsStuck(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, gate := f.open("acme", "s"), pt.NewGate()
		f.faults.Before(pt.OpCreate, gate.Hook.Times(1))
		stuck := f.begin(func() error { return f.tryResolve(key) })
		equal(f, "tally", f.reclaim(key).Tally, fleet.Tally{Done: 1})
		f.refused(stuck(), errs.CodeSandboxBusy)
		id := f.resolve(key, fleet.Created)
		gate.Open()
		f.pass(time.Second)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
		equal(f, "state", f.state(id), sandbox.StateRunning)
	})
}

func TestHoldStopsAPlanAtThePreviewAndAfterIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		before, _ := f.working("acme", "before")
		after, id := f.working("acme", "after")
		f.hold(before, time.Hour)
		plan := f.preview(fleet.ActionReclaim, fleet.Selection{})
		f.hold(after, time.Hour)
		equal(f, "tally", f.apply(plan).Tally, fleet.Tally{Skipped: 1, LeftOut: 1})
		f.says(f.item(plan, id).Detail, "on hold")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
	})
}

func TestPlanStaysWithinItsAuthorsTenants(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.working("acme", "s")
		_, theirs := f.working("globex", "s")
		acme := fleet.Scope{Tenants: []fleet.Tenant{"acme"}}
		for _, sel := range []fleet.Selection{{}, {Matching: &fleet.SessionFilter{Text: "example.com"}}} {
			plan, err := f.core.Plans.Preview(f.Context(), acme, fleet.ActionReclaim, sel, byAdmin.Actor)
			f.ok(err)
			equal(f, "tally", plan.Tally, fleet.Tally{Pending: 1})
		}
		named, err := f.core.Plans.Preview(f.Context(), acme, fleet.ActionReclaim, fleet.Selection{SandboxIDs: []sandbox.ID{theirs}}, byAdmin.Actor)
		f.ok(err)
		equal(f, "what another tenant's id reveals", f.item(named, theirs).Session, fleet.SessionKey{})
		_, err = f.core.Plans.Preview(f.Context(), acme, fleet.ActionReclaim, fleet.Selection{Tenant: "globex"}, byAdmin.Actor)
		f.refused(err, errs.CodeNotFound)
		_, err = f.core.Plans.Apply(f.Context(), acme, f.preview(fleet.ActionReclaim, fleet.Selection{}).ID, true, byAdmin)
		f.refused(err, errs.CodePlanNotFound)
	})
}

func TestBadSelectionIsRefusedRatherThanWidened(t *testing.T) {
	scenario(t, func(f *fixture) {
		for want, sel := range map[string]fleet.Selection{
			"sandbox_ids is empty":   {SandboxIDs: []sandbox.ID{}},
			"empty id":               {SandboxIDs: []sandbox.ID{""}},
			"no session is selected": {Sessions: []fleet.SessionKey{}},
			"tenant":                 {Tenant: "a/b"},
			"not configured":         {Provider: "nowhere"},
			"class":                  {Class: "leaked"},
		} {
			_, err := f.core.Plans.Preview(f.Context(), fleet.AllTenants(), fleet.ActionReclaim, sel, byAdmin.Actor)
			f.refused(err, errs.CodeInvalid, want)
		}
		_, err := f.core.Plans.Preview(f.Context(), fleet.AllTenants(), fleet.ActionRestore, fleet.Selection{}, byAdmin.Actor)
		f.refused(err, errs.CodeInvalid, "action must be")
	})
}

func TestReclaimTakesASessionsDuplicatesWithItsOwnSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		for range 2 * 4 { // More than run at once.
			f.plantFor(key, "stray.txt")
		}
		equal(f, "tally", f.reclaim(key).Tally, fleet.Tally{Done: 9})
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
	})
}

func TestResolveDuringTheReclaimOfARecoverableSandboxSaysReplaced(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, gate := f.open("acme", "s"), pt.NewGate()
		f.plantFor(key, "work.txt")
		f.faults.Before(pt.OpExport, gate.Hook)
		f.reclaim(key)
		f.resolve(key, fleet.Replaced)
		gate.Open()
	})
}

func TestWithNoGraceAPreviewTakesTheOrphanThatItsOwnScanFinds(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) { p.OrphanGrace = 0 })
		f.orphan("acme", "s")
		f.faults.Before(pt.OpList, pt.Delay(time.Second))
		equal(f, "tally", f.preview(fleet.ActionReap, fleet.Selection{}).Tally, fleet.Tally{Pending: 1})
	})
}
