package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestASuspensionThatLandsHalfwayLeavesNothingRunningAndLosesNothing(t *testing.T) {
	// Each case begins some work on a session, which stops at the gate.
	cases := map[string]func(f *fixture, gate pt.Hook) fleet.SessionKey{
		"the copy of a move": func(f *fixture, gate pt.Hook) fleet.SessionKey {
			f.addEdge().Before(pt.OpImport, gate)
			key, _ := f.working("acme", "s")
			f.apply(f.previewMove(toEdge, only(key)))
			return key
		},
		"the last step of a move": func(f *fixture, gate pt.Hook) fleet.SessionKey {
			f.addEdge()
			key, _ := f.working("acme", "s")
			f.faults.Before(pt.OpExport, gate.When(func(pt.Call) bool { return f.session(key).Doing == fleet.Moving }))
			f.apply(f.previewMove(toEdge, only(key)))
			return key
		},
		"a restore": func(f *fixture, gate pt.Hook) fleet.SessionKey {
			key, _ := f.working("acme", "s")
			f.pass(8 * 24 * time.Hour)
			f.enforce()
			f.faults.Before(pt.OpImport, gate)
			f.begin(func() error { return f.tryResolve(key) })
			return key
		},
		"a resume": func(f *fixture, gate pt.Hook) fleet.SessionKey {
			key, _ := f.working("acme", "s")
			f.pause(key)
			f.faults.Before(pt.OpResume, gate)
			f.begin(func() error { return f.tryResolve(key) })
			return key
		},
	}
	for name, begin := range cases {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				gate := pt.NewGate()
				key := begin(f, gate.Hook)
				<-gate.Reached
				var suspension fleet.Suspension
				suspended := f.begin(func() (err error) {
					suspension, err = f.core.Sessions.Suspend(f.Context(), fleet.Suspect{Tenant: "acme"}, becauseOfMining())
					return err
				})
				gate.Open()
				f.ok(suspended())
				f.run()
				f.pass(time.Minute)

				f.refused(f.write(key, "more.txt", "x"), errs.CodeSuspended)
				for _, remote := range f.memory.Sandboxes() {
					if remote.State == sandbox.StateRunning {
						t.Errorf("%s runs while its tenant is suspended", remote.ID)
					}
				}
				f.ok(f.core.Sessions.LiftSuspension(f.Context(), suspension.ID, byAdmin))
				f.ok(f.write(key, "more.txt", "x"))
				equal(f, "the session's work", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestASuspensionStopsAnErasureUntilItIsLifted(t *testing.T) {
	scenario(t, func(f *fixture) {
		begun, _ := f.ofAna("acme", "begun")
		previewed, _ := f.ofAna("acme", "previewed")
		first := f.preview(fleet.ActionErase, only(begun))
		second := f.preview(fleet.ActionErase, only(previewed))
		gate := pt.NewGate()
		f.faults.Before(pt.OpDelete, gate.Hook)
		erased := f.begin(func() error {
			_, err := f.core.Plans.Apply(f.Context(), fleet.AllTenants(), first.ID, true, byAdmin)
			return err
		})
		<-gate.Reached
		suspension, err := f.core.Sessions.Suspend(f.Context(), fleet.Suspect{Tenant: "acme"}, becauseOfMining())
		f.ok(err)
		gate.Open()
		f.ok(erased())

		f.says(f.receipt(f.finished(first)), "INCOMPLETE", "is suspended")
		equal(f, "the erasure that had not begun", f.apply(second).Tally, fleet.Tally{Skipped: 1})
		equal(f, "its session's files", f.read(previewed, "notes.txt"), "hers")

		f.ok(f.core.Sessions.LiftSuspension(f.Context(), suspension.ID, byAdmin))
		equal(f, "the retry", f.apply(first).Tally, fleet.Tally{Done: 1})
		equal(f, "erased after it", f.erased(begun), true)
	})
}

func becauseOfMining() fleet.Cause {
	cause := byAdmin
	cause.Reason = "Mining"
	return cause
}
