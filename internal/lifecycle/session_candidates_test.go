package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestRecoveryAdoptsTheCandidateWithFilesAndDeletesNothing(t *testing.T) {
	for name, asleep := range map[string]bool{"running": false, "paused and unreadable": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.unreadableWhilePaused()
				key := f.open("acme", "s")
				older := f.plantFor(key)
				f.pass(time.Minute)
				full := f.plantFor(key, "work.txt")
				f.pass(time.Minute)
				newer, dead := f.plantFor(key), f.plantFor(key, "later.txt")
				f.ok(f.memory.SetState(dead, sandbox.StateDead))
				if asleep {
					f.ok(f.memory.SetState(full, sandbox.StatePaused))
				}
				f.faults.Before(pt.OpDelete, pt.Fail(errDown))

				equal(f, "adopted", f.resolve(key, fleet.Recovered), full)
				equal(f, "file", f.read(key, "work.txt"), "work.txt")
				f.ok(f.write(key, "more.txt", "more"))
				f.scan()
				for _, id := range []sandbox.ID{older, newer, dead} {
					equal(f, "class of "+string(id), f.row(id).Class, fleet.ClassDuplicate)
				}
				equal(f, "deletes", f.faults.Calls(pt.OpDelete), 0)
			})
		})
	}
}

func TestCandidateThatCannotBeAskedForStopsTheResolve(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.plantFor(key)
		full := f.plantFor(key, "work.txt")
		heal := f.faults.Before(pt.OpGet, pt.Fail(errDown).On(full))
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable)
		heal()
		equal(f, "adopted", f.resolve(key, fleet.Recovered), full)
	})
}

func TestIgnoredLabelFilterAdoptsOnlyTheSessionsOwn(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.IgnoreFilter(true)
		f.working("acme", "neighbour")
		key := f.open("acme", "s")
		own := f.plantFor(key, "own.txt")
		f.pass(time.Minute)
		f.plantFor(fleet.SessionKey{Tenant: "globex", ID: "s"}, "theirs.txt")
		equal(f, "adopted", f.resolve(key, fleet.Recovered), own)
		f.resolve(f.open("acme", "new"), fleet.Created)
	})
}

func TestTwoDeploymentsOnOneProviderLeaveEachOtherAlone(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.IgnoreFilter(true)
		_, theirs := f.working("acme", "s")
		lookalike := f.plant(sandbox.Labels{"name": "sandboard-ours-acme-s"}, "x")
		f.opts.Deployment = "ours"
		f.loseDatabase()

		key := f.open("acme", "s")
		own := f.resolve(key, fleet.Created)
		equal(f, "files in the new sandbox", len(f.memory.Contents(own)), 0)
		plan := f.apply(f.preview(fleet.ActionReclaim, fleet.Selection{SandboxIDs: []sandbox.ID{theirs, lookalike}}))
		equal(f, "tally", plan.Tally, fleet.Tally{LeftOut: 2})
		f.end(key)
		f.pass(30 * 24 * time.Hour)
		f.enforce()
		for _, id := range []sandbox.ID{theirs, lookalike} {
			equal(f, "class", f.row(id).Class, fleet.ClassForeign)
			equal(f, "state", f.state(id), sandbox.StateRunning)
		}
	})
}

func TestSessionsKeepTheirProviderWhateverTheConfigurationSays(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.scan()
		cloud, box := f.opts.Providers[0], sandbox.NamedProvider{Name: "box", Provider: pt.NewMemory()}
		f.opts.Providers, f.opts.DefaultProvider = []sandbox.NamedProvider{cloud, box}, "box"
		f.restart()
		f.resolve(key, fleet.Reused)
		equal(f, "old session's provider", f.session(key).Provider, "cloud")
		equal(f, "new session's provider", f.session(f.open("acme", "new")).Provider, "box")
		_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{Provider: "box"}, app)
		f.refused(err, errs.CodeInvalid, "has a sandbox on")

		f.opts.Providers = []sandbox.NamedProvider{box}
		f.restart()
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, `"cloud" is unreachable`)
		f.pass(30 * 24 * time.Hour)
		f.enforce()
		healths, err := f.core.Scans.Healths(f.Context())
		f.ok(err)
		equal(f, "the removed provider is down", healths[1].Provider == "cloud" && healths[1].Down, true)

		f.opts.Providers = []sandbox.NamedProvider{box, cloud}
		f.restart()
		equal(f, "sandbox", f.resolve(key, fleet.Reused), id)
	})
}

func TestSandboxOnAnotherProviderIsRecoveredAfterTheDatabaseIsLost(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.opts.Providers = append([]sandbox.NamedProvider{{Name: "box", Provider: pt.NewMemory()}}, f.opts.Providers...)
		f.loseDatabase()
		f.resolve(f.open(key.Tenant, key.ID), fleet.Recovered)
		equal(f, "file", f.read(key, "notes.txt"), "s")
	})
}

func TestProviderThatCannotListSkipsRecoveryAndSaysSo(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Providers[0].Provider = pt.WithFeatures(f.memory, sandbox.Features{})
		f.restart()
		key, id := f.working("acme", "s")
		equal(f, "can list", f.core.Providers()[0].CanList, false)
		f.scan()
		equal(f, "binding after a scan", f.session(key).Sandbox, id)
		f.vanish(id)
		f.scan()
		equal(f, "state", f.session(key).State(), fleet.SessionLost)
	})
}

func TestProviderThatCannotReconnectIsRefused(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.memory.Caps.Reconnect = false
		_, err := New(f.opts)
		f.refused(err, errs.CodeInternal, `remote sandbox provider "cloud" does not support reconnect`)
	})
}

func TestSandboxMadeOnAnotherProviderAfterTheBackupIsRecoveredBeforeAnyScan(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Providers = append([]sandbox.NamedProvider{{Name: "box", Provider: pt.NewMemory()}}, f.opts.Providers...)
		f.restart()
		f.scan()
		restore := f.backUp()
		key := fleet.SessionKey{Tenant: "acme", ID: "s"}
		_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{Provider: "cloud"}, app)
		f.ok(err)
		f.ok(f.write(key, "notes.txt", "never saved"))
		f.pass(time.Minute)
		restore()
		f.resolve(f.open(key.Tenant, key.ID), fleet.Recovered)
		equal(f, "file", f.read(key, "notes.txt"), "never saved")
	})
}
