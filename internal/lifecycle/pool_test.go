package lifecycle_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// withProfile starts the engine's timers, with a default profile.
func (f *fixture) withProfile(profile fleet.Profile) {
	profile.Name = fleet.BaseProfile
	profile.Provider = "cloud"
	f.opts.Profiles = []fleet.Profile{profile}
	f.restart()
	f.run()
	f.pass(10 * time.Second)
}

func (f *fixture) changeProfile(edit func(*fleet.Profile)) {
	f.Helper()
	f.opts.Profiles = slices.Clone(f.opts.Profiles)
	edit(&f.opts.Profiles[0])
	f.ok(f.reconfigure(func(s *fleet.Settings) { s.Profiles = f.opts.Profiles }))
}

// spares is the truth at the provider.
func (f *fixture) spares() (ids []sandbox.ID) {
	for _, remote := range f.memory.Sandboxes() {
		if _, isSpare := f.opts.Deployment.Spare(remote.Labels); isSpare {
			ids = append(ids, remote.ID)
		}
	}
	return ids
}

func (f *fixture) loseAfterSaving(key fleet.SessionKey) {
	f.Helper()
	f.take(key, "saved")
	f.vanish(f.session(key).Sandbox)
	f.pass(time.Second)
}

func (f *fixture) poolFailure() fleet.PoolFailure {
	f.Helper()
	in, err := f.db.Installation(f.Context())
	f.ok(err)
	return in.Pools[fleet.BaseProfile]
}

func TestANewSessionTakesASandboxThatIsSetUp(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Policy.MaxLive = 1
		f.withProfile(fleet.Profile{Warm: 2, Setup: "echo installed"})
		waiting := f.spares()
		equal(f, "spares", len(waiting), 2)
		f.scan()
		size, err := f.db.FleetSize(f.Context())
		f.ok(err)
		equal(f, "sandboxes that count", size, 0)

		f.faults.ResetCalls()
		key, id := f.working("acme", "s")
		equal(f, "it came from the pool", slices.Contains(waiting, id), true)
		equal(f, "creates and commands", f.faults.Calls(pt.OpCreate)+f.faults.Calls(pt.OpStart), 0)
		remote, err := f.memory.Get(f.Context(), id)
		f.ok(err)
		owner, _ := f.opts.Deployment.Owner(remote.Labels)
		equal(f, "its mark", owner, key)

		setup := f.event(key, fleet.EventSetupStarted)
		f.says(setup.Detail, "waited in its pool")
		output, err := f.db.Output(f.Context(), setup.Command)
		f.ok(err)
		equal(f, "the setup's output", string(output[0].Data), "installed\n")

		f.refused(f.tryResolve(f.open("acme", "over")), errs.CodeTenantLimit)
		f.end(key)
		f.pass(time.Minute)
		equal(f, "the used sandbox", f.state(id), sandbox.StateGone)
		equal(f, "spares after a refill", len(f.spares()), 2)
	})
}

func TestReplicasShareAPoolAndItsPace(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.faults.Before(pt.OpCreate, pt.Delay(4*time.Second))
		f.withProfile(fleet.Profile{Warm: 8})
		other := f.replica()
		other.run()
		f.pass(3 * time.Second)
		equal(f, "spares after three rounds of two", len(f.spares()), 6)
		f.pass(time.Minute)
		equal(f, "spares", len(f.spares()), 8)

		var keys []fleet.SessionKey
		var waits []func() error
		f.faults.Before(pt.OpAssign, pt.Delay(time.Second))
		for i := range 12 {
			on := []*fixture{f, other}[i%2]
			key := f.open("acme", fleet.SessionID(fmt.Sprint("s", i)))
			keys = append(keys, key)
			waits = append(waits, f.begin(func() error { return on.write(key, string(key.ID), "mine") }))
		}
		for i, wait := range waits {
			f.ok(wait())
			equal(f, "files in its sandbox", len(f.memory.Contents(f.session(keys[i]).Sandbox)), 1)
		}
		f.pass(time.Minute)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 12+8)
	})
}

func TestASpareWhoseMarkWasNotAnsweredIsFoundAgain(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withProfile(fleet.Profile{Warm: 1})
		spare := f.spares()[0]
		f.faults.After(pt.OpAssign, pt.Fail(errDown).Times(1))
		key := f.open("acme", "s")
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable)
		f.ok(f.write(key, "notes.txt", "s"))
		equal(f, "its sandbox", f.session(key).Sandbox, spare)
		f.pass(10 * time.Minute)
		equal(f, "its file", f.read(key, "notes.txt"), "s")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
	})
}

func TestASpareThatIsNoLongerFitIsPassedOver(t *testing.T) {
	for _, state := range []sandbox.State{sandbox.StateGone, sandbox.StateStopped, sandbox.StateDead} {
		t.Run(string(state), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.withProfile(fleet.Profile{Warm: 1})
				unfit := f.spares()[0]
				if state == sandbox.StateGone {
					f.vanish(unfit)
				} else {
					f.ok(f.memory.SetState(unfit, state))
				}
				key := f.open("acme", "s")
				equal(f, "it got the unfit one", f.resolve(key, fleet.Created) == unfit, false)
				f.pass(time.Minute)
				equal(f, "the unfit one", f.state(unfit), sandbox.StateGone)
				equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
			})
		})
	}
}

func TestAnOldDatabaseNeitherHandsOutNorDeletesASpareThatWasTaken(t *testing.T) {
	for name, warm := range map[string]int{"the pool stays": 1, "the pool is dropped": 0} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.withProfile(fleet.Profile{Warm: 1})
				restore := f.backUp()
				first, taken := f.working("acme", "first")
				f.opts.Profiles[0].Warm = warm
				restore()

				_, other := f.working("acme", "second")
				equal(f, "both have one sandbox", other == taken, false)
				f.run()
				f.pass(10 * time.Minute)
				f.ok(f.tryResolve(f.open(first.Tenant, first.ID)))
				equal(f, "the first one's file", f.read(first, "notes.txt"), "first")
				equal(f, "its sandbox", f.session(first).Sandbox, taken)
			})
		})
	}
}

func TestALostDatabaseRecoversTakenSparesAndReplacesTheRest(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Policy.CheckpointAfter = 0
		f.withProfile(fleet.Profile{Warm: 2})
		key, taken := f.working("acme", "s")
		f.pass(time.Minute)
		f.loseDatabase()
		f.run()
		f.pass(time.Minute)
		f.ok(f.tryResolve(f.open(key.Tenant, key.ID)))
		equal(f, "its file", f.read(key, "notes.txt"), "s")
		equal(f, "its sandbox", f.session(key).Sandbox, taken)
		_ = f.core.Reviews.Release(f.Context(), false, byAdmin) // A review opens only if the loss was noticed.
		f.pass(10 * time.Minute)
		equal(f, "spares", len(f.spares()), 2)
	})
}

func TestSavedFilesComeBackInASpareUnlessASetupMustSeeThem(t *testing.T) {
	for setup, fromPool := range map[string]bool{"": true, "true": false} {
		t.Run("setup="+setup, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.withProfile(fleet.Profile{Warm: 1, Setup: setup})
				key, _ := f.working("acme", "s")
				f.loseAfterSaving(key)
				f.pass(time.Minute)
				waiting := f.spares()[0]
				equal(f, "it came from the pool", f.resolve(key, fleet.Restored) == waiting, fromPool)
				equal(f, "its file", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestAPoolFollowsItsProfileAndItsProvider(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		f.withProfile(fleet.Profile{Warm: 2})
		old := f.spares()
		f.changeProfile(func(p *fleet.Profile) { p.Env = map[string]string{"MODE": "new"} })
		_, id := f.working("acme", "s")
		equal(f, "it got an outdated one", slices.Contains(old, id), false)
		f.pass(time.Minute)
		equal(f, "spares", len(f.spares()), 2)
		equal(f, "an outdated spare", f.state(old[0]), sandbox.StateGone)

		f.vanish(f.spares()[0])
		f.pass(time.Minute)
		equal(f, "spares after one was lost", len(f.spares()), 2)

		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "edge", byAdmin))
		f.pass(time.Minute)
		equal(f, "spares on a cordoned provider", len(f.spares()), 0)
	})
}

func TestAFailingSetupIsOneAlarmAndIsTriedLessAndLess(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withProfile(fleet.Profile{Warm: 5, Setup: "pip install"})
		f.pass(5 * time.Minute)
		f.says(f.event(fleet.SessionKey{}, fleet.EventPoolFailing).Detail, "base", "exit code 127")
		f.says(f.poolFailure().Output, "pip: not found")
		if tries := f.faults.Calls(pt.OpCreate); tries < 3 || tries > 14 {
			f.Fatalf("it tried %d times", tries)
		}
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)

		f.changeProfile(func(p *fleet.Profile) { p.Setup = "true" })
		f.pass(5 * time.Second)
		equal(f, "spares", len(f.spares()), 5)
		equal(f, "the alarm", f.poolFailure().Message, "")
		f.event(fleet.SessionKey{}, fleet.EventPoolWorking)
	})
}

func TestASpareThatACrashLeftHalfMadeIsNeverHandedOut(t *testing.T) {
	scenario(t, func(f *fixture) {
		heal := f.faults.After(pt.OpCreate, func(ctx context.Context, _ pt.Call) error {
			<-ctx.Done()
			return ctx.Err()
		})
		f.withProfile(fleet.Profile{Warm: 1, Setup: "sleep 1"})
		halfMade := f.spares()[0]
		heal()
		f.restart()
		f.run()
		f.pass(10 * time.Minute)
		equal(f, "the half-made one", f.state(halfMade), sandbox.StateGone)
		equal(f, "spares", len(f.spares()), 1)
	})
}
