package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func without(name sandbox.ProviderName) func(*fleet.Settings) {
	return func(s *fleet.Settings) {
		s.Providers = slices.DeleteFunc(s.Providers, func(p sandbox.NamedProvider) bool { return p.Name == name })
		s.Profiles = slices.DeleteFunc(slices.Clone(s.Profiles), func(p fleet.Profile) bool { return p.Provider == name })
		if s.DefaultProvider == name {
			s.DefaultProvider = ""
		}
	}
}

// workingWith is working, for a session that names its provider or profile.
func (f *fixture) workingWith(id fleet.SessionID, details fleet.SessionDetails) fleet.SessionKey {
	f.Helper()
	key := fleet.SessionKey{Tenant: "acme", ID: id}
	_, _, err := f.core.Sessions.Put(f.Context(), key, details, app)
	f.ok(err)
	f.ok(f.write(key, "notes.txt", string(id)))
	return key
}

func (f *fixture) cordons() fleet.Cordons {
	f.Helper()
	cordons, err := f.core.Scans.Cordons(f.Context())
	f.ok(err)
	return cordons
}

func TestACordonIsRefusedUnlessItsDestinationCanTakeOver(t *testing.T) {
	scenario(t, func(f *fixture) {
		edge := f.addEdge()
		f.addOwn()
		f.scan()
		heal := edge.Before(pt.AnyOp, pt.Fail(errDown))
		f.refused(f.core.Scans.Cordon(f.Context(), "cloud", "edge", byAdmin), errs.CodeConflict, "does not answer", errDown.Error())
		f.refused(f.core.Scans.Cordon(f.Context(), "cloud", "own", byAdmin), errs.CodeConflict, "only some of the tenants")
		equal(f, "cordons", len(f.cordons()), 0)

		unused := f.open("acme", "unused")
		equal(f, "a move there", f.previewMove(toEdge, only(unused)).Tally, fleet.Tally{LeftOut: 1})
		f.resolve(unused, fleet.Created)

		heal()
		f.ok(f.core.Scans.Cordon(f.Context(), "own", "edge", byAdmin))
		theirs, _ := f.working("globex", "a")
		equal(f, "the provider", f.session(theirs).Provider, "edge")
	})
}

func TestNewSessionsDoNotNeedTheCordonedProviderToAnswer(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		unsure := f.open("acme", "unsure")
		f.faults.After(pt.OpCreate, pt.Fail(errDown))
		f.refused(f.tryResolve(unsure), errs.CodeProviderUnavailable)
		f.faults.Before(pt.AnyOp, pt.Fail(errDown))
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "edge", byAdmin))

		key, _ := f.working("acme", "new")
		equal(f, "the provider", f.session(key).Provider, "edge")
		// This one may have a sandbox there, so it gets no second one.
		f.refused(f.tryResolve(unsure), errs.CodeProviderUnavailable)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
	})
}

func TestASessionWithoutASandboxOutlivesItsProviderAndProfile(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*fleet.Settings)
		want fleet.Placement
		why  string
	}{
		"a removed provider": {without("edge"), fleet.Placement{Provider: "cloud"}, "edge is no longer in the configuration"},
		"a limited provider": {
			func(s *fleet.Settings) { s.Providers[1].Tenants = []string{"globex"} },
			fleet.Placement{Provider: "cloud", Profile: "near"}, "no longer for its tenant",
		},
		"a removed profile": {func(s *fleet.Settings) { s.Profiles = nil }, fleet.Placement{Provider: "edge"}, "that profile"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.addEdge()
				f.ok(f.reconfigure(func(s *fleet.Settings) { s.Profiles = []fleet.Profile{{Name: "near", Provider: "edge"}} }))
				near := fleet.SessionDetails{Profile: "near"}
				reclaimed, undone, lost := f.workingWith("reclaimed", near), f.workingWith("undone", near), f.workingWith("lost", near)
				f.reclaim(reclaimed)
				plan := f.reclaim(undone)
				f.ok(errorOf(f.core.Checkpoints.Take(f.Context(), lost, "", byAdmin)))
				f.vanish(f.session(lost).Sandbox)
				f.scan()
				f.ok(f.reconfigure(c.edit))

				f.resolve(reclaimed, fleet.Replaced)
				f.resolve(lost, fleet.Restored)
				equal(f, "the undo", f.apply(f.draftUndo(plan)).Tally.Done, 1)
				for _, key := range []fleet.SessionKey{reclaimed, undone, lost} {
					equal(f, "the place", f.session(key).Placement(), c.want)
					f.says(f.event(key, fleet.EventSessionMoved).Detail, c.why)
					// Its backend may go on naming the old place.
					_, _, err := f.core.Sessions.Put(f.Context(), key, near, app)
					f.ok(err)
				}
				equal(f, "the lost session's file", f.read(lost, "notes.txt"), "lost")
			})
		})
	}
}

func TestASessionWaitsForARemovedProviderThatHasItsFiles(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key := f.open("acme", "s")
		f.plantFor(key, "work.txt")
		f.scan()
		both := f.opts.Providers
		f.opts.Providers = both[1:]
		f.restart()
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, "no longer in the configuration")
		f.opts.Providers = both
		f.restart()
		f.resolve(key, fleet.Recovered)
	})
}

func TestACordonIsNeverLeftWithADeadEndUnnoticed(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "edge", byAdmin))
		f.refused(f.reconfigure(without("edge")), errs.CodeConflict, `the cordon of "cloud"`)
		f.refused(f.reconfigure(func(s *fleet.Settings) { s.Providers[1].Tenants = []string{"globex"} }), errs.CodeConflict, "cordon")
		equal(f, "a dead end", f.cordons()["cloud"].DeadEnd, false)

		f.opts.Providers = f.opts.Providers[:1]
		f.restart()
		equal(f, "a dead end after a restart", f.cordons()["cloud"].DeadEnd, true)
		key := f.open("acme", "s")
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, "cordoned")
		f.ok(f.core.Scans.LiftCordon(f.Context(), "cloud", byAdmin))
		f.resolve(key, fleet.Created)
	})
}

func TestTheCordonOfARemovedProviderRefusesNobody(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		key := f.open("acme", "s")
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "", byAdmin))
		f.ok(f.reconfigure(without("cloud")))
		f.resolve(key, fleet.Created)
		equal(f, "the provider", f.session(key).Provider, "edge")
	})
}

func TestAnUndoBringsSandboxesBackAsTheyWere(t *testing.T) {
	for name, failPause := range map[string]bool{"at once": false, "after a failed pause and a restart": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				keys := f.many(5)
				running, paused, pausedSince, resumedSince, woken := keys[0], keys[1], keys[2], keys[3], keys[4]
				f.pause(paused)
				f.pause(resumedSince)
				f.pause(woken)
				f.ok(errorOf(f.core.Sessions.Wake(f.Context(), woken, time.Minute, byAdmin)))
				plan := f.preview(fleet.ActionReclaim, only(keys...))
				f.pause(pausedSince)
				f.resolve(resumedSince, fleet.Resumed)
				f.apply(plan)

				if failPause {
					f.faults.Before(pt.OpPause, pt.Fail(errDown))
				}
				equal(f, "the undo", f.apply(f.draftUndo(plan)).Tally, fleet.Tally{Done: 5})
				if failPause {
					f.faults.Heal()
					f.restart()
					f.run()
					f.pass(time.Minute)
				}
				for _, key := range keys {
					want := sandbox.StatePaused
					if key == running || key == resumedSince {
						want = sandbox.StateRunning
					}
					equal(f, string(key.ID)+" at the provider", f.state(f.session(key).Sandbox), want)
					equal(f, string(key.ID)+" on record", f.session(key).SandboxState, want)
				}
				f.resolve(paused, fleet.Restored)
				equal(f, "its file", f.read(paused, "notes.txt"), string(paused.ID))
			})
		})
	}
}
