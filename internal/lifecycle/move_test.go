package lifecycle_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

var toEdge = fleet.MoveOptions{To: fleet.Placement{Provider: "edge"}}

// addEdge adds a second provider, and returns its faults. The fixture's own then apply to cloud alone.
func (f *fixture) addEdge() *pt.Faulty {
	edge := pt.NewFaulty(pt.Part(f.memory, "edge"))
	f.faults = pt.NewFaulty(pt.Part(f.memory, ""))
	f.opts.Providers = []sandbox.NamedProvider{{Name: "cloud", Provider: f.faults.Provider}, {Name: "edge", Provider: edge.Provider}}
	f.restart()
	return edge
}

func (f *fixture) previewMove(opts fleet.MoveOptions, sel fleet.Selection) fleet.Plan {
	f.Helper()
	f.pass(time.Millisecond)
	plan, err := f.core.Plans.PreviewMove(f.Context(), fleet.AllTenants(), opts, sel, byAdmin.Actor)
	f.ok(err)
	return plan
}

// finished lets a plan run for a minute.
func (f *fixture) finished(plan fleet.Plan) fleet.Plan {
	f.Helper()
	f.pass(time.Minute)
	plan = f.plan(plan.ID)
	equal(f, "the plan's state", plan.State, fleet.PlanDone)
	return plan
}

func (f *fixture) move(key fleet.SessionKey, opts fleet.MoveOptions) fleet.Plan {
	f.Helper()
	return f.finished(f.apply(f.previewMove(opts, only(key))))
}

// hasOnly requires that the session's sandbox is on a provider, and is all that the providers hold.
func (f *fixture) hasOnly(key fleet.SessionKey, provider sandbox.ProviderName) fleet.Session {
	f.Helper()
	session, all := f.session(key), f.memory.Sandboxes()
	if session.Provider != provider || len(all) != 1 || all[0].ID != session.Sandbox || session.Move.UnderWay() {
		f.Fatalf("the session has %s (move %+v), and the providers hold %v", session.Binding(), session.Move, all)
	}
	return session
}

func (f *fixture) previewUndo(plan fleet.Plan) fleet.Plan {
	f.Helper()
	back, err := f.core.Plans.Undo(f.Context(), fleet.AllTenants(), plan.ID, byAdmin.Actor)
	f.ok(err)
	return back
}

func TestAMoveTakesWhatIsWrittenMeanwhileAndCanBeUndone(t *testing.T) {
	scenario(t, func(f *fixture) {
		edge := f.addEdge()
		key, old := f.working("acme", "s")
		f.ok(f.write(key, "gone.txt", "x"))
		before := f.session(key)

		plan := f.previewMove(toEdge, fleet.Selection{Provider: "cloud"})
		f.says(strings.Join(plan.Warnings, " "), "Running processes", "installed")
		equal(f, "sandboxes after the preview", len(f.memory.Sandboxes()), 1)

		copying := pt.NewGate()
		edge.Before(pt.OpImport, copying.Hook)
		f.apply(plan)
		<-copying.Reached
		f.ok(f.write(key, "later.txt", "meanwhile"))
		f.ok(f.core.Files.Remove(f.Context(), key, pt.At("gone.txt"), app))
		lastUse := f.session(key).LastActive
		equal(f, "the sandbox during the copy", f.session(key).Sandbox, old)
		copying.Open()
		plan = f.finished(plan)

		after := f.hasOnly(key, "edge")
		want := map[workspace.Path]string{pt.At("notes.txt"): "s", pt.At("later.txt"): "meanwhile"}
		if got := f.memory.Contents(after.Sandbox); !maps.Equal(got, want) {
			t.Fatalf("the new sandbox holds %v", got)
		}
		equal(f, "generation", after.Generation, before.Generation+1)
		equal(f, "last use", after.LastActive, lastUse)
		f.resolve(key, fleet.Moved)
		f.resolve(key, fleet.Reused)

		// Its backend goes on naming the old provider.
		_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{Provider: "cloud"}, app)
		f.ok(err)
		f.ok(f.write(key, "newest.txt", "on edge"))
		f.hasOnly(key, "edge")

		f.finished(f.apply(f.previewUndo(plan)))
		f.hasOnly(key, "cloud")
		equal(f, "work done after the move", f.read(key, "newest.txt"), "on edge")
		equal(f, "moved back", f.plan(plan.ID).Tally.Restored, 1)
		equal(f, "a second undo", f.previewUndo(plan).Tally.Total(), 0)
	})
}

func TestCallersWaitForTheLastStepOfAMoveAndAreTold(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key, _ := f.working("acme", "s")
		f.ok(f.write(key, "gone.txt", "x"))
		last := pt.NewGate()
		f.faults.Before(pt.OpExport, last.Hook.When(func(pt.Call) bool { return f.session(key).Doing == fleet.Moving }))
		plan := f.apply(f.previewMove(toEdge, only(key)))
		<-last.Reached

		var told [3]fleet.Resolution
		calls := []func() error{
			f.begin(func() (err error) { told[0], err = f.core.Sessions.Resolve(f.Context(), key, app); return err }),
			f.begin(func() (err error) {
				_, told[1], err = f.core.Files.Write(f.Context(), key, pt.At("held.txt"), strings.NewReader("held"), app)
				return err
			}),
			f.begin(func() (err error) {
				_, told[2], err = f.core.Commands.Exec(f.Context(), key, sandbox.Command{Line: "sleep 0"}, app)
				return err
			}),
			f.begin(func() error { return f.core.Files.Remove(f.Context(), key, pt.At("gone.txt"), app) }),
			f.begin(func() error { return errorOf(f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)) }),
		}
		equal(f, "a read meanwhile", f.read(key, "notes.txt"), "s")
		opened, err := f.core.Files.Live(f.Context(), key)
		f.ok(err)
		f.pass(time.Minute)
		last.Open()
		for _, wait := range calls {
			f.ok(wait())
		}
		for _, res := range told {
			equal(f, "outcome", res.Outcome, fleet.Moved)
			equal(f, "provider", res.Sandbox.Provider, "edge")
		}
		f.finished(plan)
		equal(f, "files", len(f.memory.Contents(f.hasOnly(key, "edge").Sandbox)), 2)
		equal(f, "a read that began in the old sandbox", readFile(f, opened, "notes.txt"), "s")
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestAMoveWaitsForAShortWriteOnAnotherReplica(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key, _ := f.working("acme", "s")
		plan := f.apply(f.previewMove(toEdge, only(key)))
		f.pass(1900 * time.Millisecond) // The last step begins after two seconds.
		// That replica sends no heartbeat in time.
		f.faults.Before(pt.OpWrite, pt.Delay(500*time.Millisecond))
		f.ok(f.replica().write(key, "raced.txt", "kept"))
		f.finished(plan)
		f.hasOnly(key, "edge")
		equal(f, "the write", f.read(key, "raced.txt"), "kept")
	})
}

func TestAMoveWaitsForCommandsUnlessToldNotTo(t *testing.T) {
	scenario(t, func(f *fixture) {
		edge := f.addEdge()
		f.run()
		key, old := f.working("acme", "s")
		command := f.begin(func() error { return f.exec(key, "sleep 300") })
		plan := f.previewMove(toEdge, only(key))
		f.says(f.item(plan, old).Why, "waits for 1 running command")
		f.apply(plan)
		f.pass(2 * time.Minute)
		f.says(f.item(plan, old).Detail, "waits for command")
		asked := time.Now()
		f.ok(f.write(key, "meanwhile.txt", "x"))
		equal(f, "the wait of a write meanwhile", time.Since(asked), 0)
		f.ok(command())
		f.finished(plan)
		f.hasOnly(key, "edge")

		// The news of its end is slow, so its caller is told of the move instead.
		edge.After(pt.OpExec, pt.Delay(time.Minute).Times(1))
		command = f.begin(func() error { return f.exec(key, "sleep 3000") })
		f.move(key, fleet.MoveOptions{To: fleet.Placement{Provider: "cloud"}, StopCommands: true})
		f.refused(command(), errs.CodeSandboxReplaced, "move")
		f.hasOnly(key, "cloud")
	})
}

func TestAPausedSessionIsMovedAndStaysPaused(t *testing.T) {
	for _, readable := range []bool{true, false} {
		t.Run(fmt.Sprint("readable=", readable), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.memory.Caps.ReadsWhilePaused = readable
				f.addEdge()
				key, _ := f.working("acme", "s")
				f.pause(key)
				f.move(key, toEdge)
				session := f.hasOnly(key, "edge")
				equal(f, "state", session.State(), fleet.SessionPaused)
				equal(f, "state at the provider", f.state(session.Sandbox), sandbox.StatePaused)
				equal(f, "notes", f.read(key, "notes.txt"), "s")
				f.resolve(key, fleet.Moved)
				f.hasOnly(key, "edge")
			})
		})
	}
}

func TestAMoveThatFailsChangesNothingAndCanBeRetried(t *testing.T) {
	losesAFile := func(f *fixture) pt.Hook {
		return func(ctx context.Context, call pt.Call) error {
			return f.memory.Workspace(call.ID).Remove(ctx, pt.At("notes.txt"))
		}
	}
	for name, tc := range map[string]struct {
		breaks func(f *fixture, edge *pt.Faulty)
		says   string
	}{
		"the create":         {func(_ *fixture, edge *pt.Faulty) { edge.Before(pt.OpCreate, pt.Fail(errDown)) }, "create a sandbox on edge"},
		"the create's reply": {func(_ *fixture, edge *pt.Faulty) { edge.After(pt.OpCreate, pt.Fail(errDown)) }, "create a sandbox on edge"},
		"the copy":           {func(_ *fixture, edge *pt.Faulty) { edge.After(pt.OpImport, pt.Fail(errDown)) }, "500"},
		"a silent loss":      {func(f *fixture, edge *pt.Faulty) { edge.After(pt.OpImport, losesAFile(f)) }, "does not hold /workspace/notes.txt"},
		"the last look":      {func(_ *fixture, edge *pt.Faulty) { edge.Before(pt.OpGet, pt.Fail(errDown)) }, "500"},
		"the old provider":   {func(f *fixture, _ *pt.Faulty) { f.faults.Before(pt.OpExport, pt.Fail(errDown)) }, "500"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				edge := f.addEdge()
				key, old := f.working("acme", "s")
				tc.breaks(f, edge)
				plan := f.move(key, toEdge)
				equal(f, "failed", plan.Tally.Failed, 1)
				f.says(f.item(plan, old).Detail, tc.says)
				f.says(f.event(key, fleet.EventSessionMoveFailed).Detail, tc.says)
				equal(f, "the sandbox", f.resolve(key, fleet.Reused), old)
				f.hasOnly(key, "cloud")

				edge.Heal()
				f.faults.Heal()
				equal(f, "done at the retry", f.finished(f.apply(plan)).Tally.Done, 1)
				f.hasOnly(key, "edge")
				equal(f, "notes", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestACrashAtAnyStepOfAMoveLeavesOneWorkingSandbox(t *testing.T) {
	for step, reached := int64(1), true; reached; step++ {
		reached = false
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			edge := f.addEdge()
			key, _ := f.working("acme", "s")
			plan, stuck := f.previewMove(toEdge, only(key)), pt.NewGate()
			var calls atomic.Int64
			atStep := stuck.Hook.When(func(pt.Call) bool { return calls.Add(1) == step })
			for _, provider := range []*pt.Faulty{f.faults, edge} {
				provider.Before(pt.AnyOp, atStep)
				provider.After(pt.AnyOp, atStep)
			}
			f.apply(plan)
			f.pass(10 * time.Second)
			reached = calls.Load() >= step
			calls.Add(step)
			f.restart()
			f.ok(f.write(key, "after.txt", "the crash"))
			f.run()
			equal(f, "done", f.finished(plan).Tally.Done, 1)
			equal(f, fmt.Sprint("files after a crash at step ", step), len(f.memory.Contents(f.hasOnly(key, "edge").Sandbox)), 2)
		})
		if !reached && step < 10 {
			t.Fatalf("a move took only %d steps", step)
		}
	}
}

func TestWhatComesBetweenCallsAMoveOff(t *testing.T) {
	for name, between := range map[string]func(*fixture, fleet.SessionKey, fleet.Plan){
		"a cancel": func(f *fixture, _ fleet.SessionKey, plan fleet.Plan) {
			f.ok(errorOf(f.core.Plans.Cancel(f.Context(), fleet.AllTenants(), plan.ID, byAdmin)))
		},
		"a hold": func(f *fixture, key fleet.SessionKey, _ fleet.Plan) { f.hold(key, time.Hour) },
		"a cordon": func(f *fixture, _ fleet.SessionKey, _ fleet.Plan) {
			f.ok(f.core.Scans.Cordon(f.Context(), "edge", "", byAdmin))
		},
		"a purge": func(f *fixture, key fleet.SessionKey, _ fleet.Plan) {
			f.ok(f.core.Checkpoints.Purge(f.Context(), key, byAdmin))
		},
		"a restore": func(f *fixture, key fleet.SessionKey, _ fleet.Plan) {
			f.ok(errorOf(f.core.Sessions.Restore(f.Context(), key, f.checkpoints(key)[0].ID, byAdmin)))
		},
		"a loss": func(f *fixture, key fleet.SessionKey, _ fleet.Plan) {
			f.vanish(f.session(key).Sandbox)
			f.resolve(key, fleet.Restored)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				edge, copying := f.addEdge(), pt.NewGate()
				f.run()
				key, _ := f.working("acme", "s")
				edge.After(pt.OpImport, copying.Hook)
				plan := f.apply(f.previewMove(toEdge, only(key)))
				<-copying.Reached
				between(f, key, plan)
				copying.Open()
				f.pass(time.Minute)
				tally := f.plan(plan.ID).Tally
				equal(f, "done or pending", tally.Done+tally.Pending, 0)
				f.hasOnly(key, "cloud")
				equal(f, "notes", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestADrainTakesSessionsThatHaveNoSandboxAndSaysWhatStays(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		lost, id := f.working("acme", "lost")
		f.ok(errorOf(f.core.Checkpoints.Take(f.Context(), lost, "", byAdmin)))
		f.vanish(id)
		held, heldID := f.working("acme", "held")
		f.hold(held, time.Hour)
		orphan, unused := f.orphan("acme", "ended"), f.open("acme", "unused")

		plan := f.finished(f.apply(f.previewMove(toEdge, fleet.Selection{Provider: "cloud"})))
		equal(f, "tally", plan.Tally, fleet.Tally{Done: 2, LeftOut: 2})
		f.says(f.item(plan, heldID).Why, "on hold")
		f.says(f.item(plan, orphan).Why, "has ended", "reclaim")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
		f.resolve(lost, fleet.Restored)
		equal(f, "providers", [2]sandbox.ProviderName{f.session(lost).Provider, f.session(unused).Provider}, [2]sandbox.ProviderName{"edge", "edge"})
	})
}

func TestACordonedProviderTakesNoNewSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		old, _ := f.working("acme", "old")
		f.pause(old)
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "", byAdmin))
		f.resolve(old, fleet.Resumed)
		key := f.open("acme", "new")
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, "cordoned")
		f.refused(f.core.Scans.Cordon(f.Context(), "edge", "cloud", byAdmin), errs.CodeConflict, "cordoned")
		f.refused(f.core.Scans.Cordon(f.Context(), "nowhere", "", byAdmin), errs.CodeNotFound)

		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "edge", byAdmin))
		f.resolve(key, fleet.Created)
		equal(f, "provider", f.session(key).Provider, "edge")

		back := f.previewUndo(f.move(old, toEdge))
		f.refused(errorOf(f.core.Plans.Apply(f.Context(), fleet.AllTenants(), back.ID, true, byAdmin)), errs.CodeConflict, "cordoned")
		f.ok(f.core.Scans.LiftCordon(f.Context(), "cloud", byAdmin))
		equal(f, "moved back", f.finished(f.apply(back)).Tally.Done, 1)
	})
}

func TestSessionsLeaveAProviderThatIsGoneOnlyIfAnAdminSaysSo(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key, old := f.working("acme", "s")
		f.ok(errorOf(f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)))
		f.ok(f.write(key, "unsaved.txt", "x"))
		f.faults.Before(pt.AnyOp, pt.Fail(errDown))
		equal(f, "failed", f.move(key, toEdge).Tally.Failed, 1)
		equal(f, "the sandbox", f.session(key).Sandbox, old)

		plan := f.previewMove(fleet.MoveOptions{To: toEdge.To, FromCheckpoints: true}, only(key))
		f.says(f.item(plan, old).Why, "given up", "is lost")
		f.finished(f.apply(plan))
		f.resolve(key, fleet.Restored)
		equal(f, "notes", f.read(key, "notes.txt"), "s")

		// It comes back after all, and what was never saved is still to be had.
		f.faults.Heal()
		f.scan()
		equal(f, "class", f.row(old).Class, fleet.ClassDuplicate)
	})
}

func TestAProviderThatAnswersAgainIsNotGivenUp(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key, _ := f.working("acme", "s")
		f.faults.Before(pt.AnyOp, pt.Fail(errDown))
		plan := f.previewMove(fleet.MoveOptions{To: toEdge.To, FromCheckpoints: true}, only(key))
		f.faults.Heal()
		f.finished(f.apply(plan))
		f.hasOnly(key, "edge")
		equal(f, "notes", f.read(key, "notes.txt"), "s")
	})
}
