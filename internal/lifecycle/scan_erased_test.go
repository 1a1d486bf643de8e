package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// erasedBesideAStray erases a session while lists hide a sandbox that has its labels.
func (f *fixture) erasedBesideAStray() (fleet.SessionKey, sandbox.ID) {
	f.Helper()
	key, _ := f.ofAna("acme", "a")
	stray := f.plant(f.opts.Deployment.Labels(f.session(key), "stray"), "hers.txt")
	f.ok(f.memory.Pause(f.Context(), stray))
	f.faults.HidePaused(true)
	f.finished(f.apply(f.preview(fleet.ActionErase, anaOfAcme)))
	f.faults.HidePaused(false)
	equal(f, "the stray", f.state(stray), sandbox.StatePaused)
	return key, stray
}

func TestASandboxThatListsHidFromAnErasureIsDeletedOnceItIsFound(t *testing.T) {
	for name, find := range map[string]func(*fixture, sandbox.ID){
		"by a scan": func(f *fixture, _ sandbox.ID) { f.scan() },
		"by a notice": func(f *fixture, id sandbox.ID) {
			f.core.Scans.RecheckSoon(sandbox.Ref{Provider: "cloud", ID: id})
		},
		"while the store is down": func(f *fixture, _ sandbox.ID) {
			heal := f.storeDown()
			health := f.scan()
			equal(f, "incomplete", health.Incomplete, true)
			f.says(health.LastError, "checkpoint store")
			heal()
			f.scan()
		},
		"by a new database": func(f *fixture, _ sandbox.ID) {
			f.loseDatabase()
			f.scan()
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, stray := f.erasedBesideAStray()
				find(f, stray)
				f.pass(time.Minute)
				f.catchUp()
				f.hasNoTrace(key)
			})
		})
	}
}

func TestAForgottenSessionThatTookAnErasedIDKeepsItsSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.neverSaving()
		f.ofAna("acme", "a")
		f.finished(f.apply(f.preview(fleet.ActionErase, anaOfAcme)))
		_, id := f.working("acme", "a")
		f.catchUp()

		f.loseDatabase()
		f.scan()
		f.pass(time.Minute)
		f.catchUp()
		equal(f, "class", f.row(id).Class, fleet.ClassUnrecorded)
		equal(f, "state", f.state(id), sandbox.StateRunning)
	})
}
