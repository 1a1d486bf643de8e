package lifecycle_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestIdleSandboxIsPausedThenReapedThenRestored(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		used := time.Now()
		next := f.core.Policy.Next(f.session(key))
		equal(f, "rule", next.Rule, "pause_after: 15m")
		equal(f, "wait", next.At.Sub(used), 15*time.Minute)
		f.pass(15*time.Minute - time.Second)
		f.enforce()
		equal(f, "state just before", f.state(id), sandbox.StateRunning)
		f.pass(time.Second)
		f.enforce()
		equal(f, "state", f.state(id), sandbox.StatePaused)
		f.says(f.event(key, fleet.EventSandboxPaused).Reason, "pause_after")

		equal(f, "rule", f.core.Policy.Next(f.session(key)).Rule, "reap_after: 168h")
		f.pass(168 * time.Hour)
		f.enforce()
		equal(f, "state", f.state(id), sandbox.StateGone)
		equal(f, "actor", f.event(key, fleet.EventSandboxDeleted).Actor.Name, fleet.ActorPolicy)

		res, err := f.core.Sessions.Resolve(f.Context(), key, app)
		f.ok(err)
		equal(f, "outcome", res.Outcome, fleet.Restored)
		equal(f, "date is the archive's", res.RestoredFrom.Equal(f.archives(key)[0].Created), true)
		equal(f, "file", f.memory.Contents(res.Sandbox.ID)[pt.At("notes.txt")], "s")
	})
}

func TestSilentCommandKeepsASandboxAliveAndAnOpenPageDoesNot(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) { p.PauseAfter = 20 * time.Second })
		commanded, busy := f.working("acme", "command")
		viewed, idle := f.working("acme", "page")
		// Policy runs on another replica too, which knows only what is committed.
		other, err := New(f.opts)
		f.ok(err)
		defer other.Close()
		go other.Run(f.Context())
		f.run()
		command := f.begin(func() error { return f.exec(commanded, "sleep 90") })
		for range 16 {
			f.read(viewed, "notes.txt")
			f.pass(5 * time.Second)
		}
		equal(f, "states", [2]sandbox.State{f.state(busy), f.state(idle)}, [2]sandbox.State{sandbox.StateRunning, sandbox.StatePaused})
		f.ok(command())
		f.pass(15 * time.Second)
		equal(f, "state soon after the command", f.state(busy), sandbox.StateRunning)
		f.pass(20 * time.Second)
		equal(f, "state once idle", f.state(busy), sandbox.StatePaused)
	})
}

func TestExtendedDeadlineSurvivesARestart(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.pass(14 * time.Minute)
		f.resolve(key, fleet.Reused)
		f.restart()
		f.pass(14 * time.Minute)
		f.enforce()
		equal(f, "state", f.state(id), sandbox.StateRunning)
	})
}

func TestUseJustAsTheDeadlineExpiresWins(t *testing.T) {
	for name, op := range map[string]pt.Op{"during the re-check": pt.OpGet, "during the archive": pt.OpExport} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id := f.working("acme", "s")
				f.pass(f.opts.Policy.ReapAfter)
				f.scan()
				gate := pt.NewGate()
				f.faults.Before(op, gate.Hook.Times(1))
				reaping := f.begin(func() error { return f.core.Policy.Enforce(f.Context()) })
				<-gate.Reached
				f.ok(f.write(key, "late.txt", "late"))
				gate.Open()
				f.ok(reaping())
				equal(f, "sandbox", f.resolve(key, fleet.Reused), id)
				equal(f, "file", f.read(key, "late.txt"), "late")
				f.event(key, fleet.EventPlanItemSkipped)
			})
		})
	}
}

// expiring is a provider whose sandboxes need renewing.
type expiring struct {
	until chan time.Time
}

func (e expiring) Renew(_ context.Context, _ sandbox.ID, d time.Duration) error {
	e.until <- time.Now().Add(d)
	return nil
}

func TestProvidersDeadlineIsRenewedByWorkAndNotByLooking(t *testing.T) {
	scenario(t, func(f *fixture) {
		provider := expiring{make(chan time.Time, 100)}
		f.opts.Providers[0].Provider = pt.WithFeatures(f.memory, sandbox.Features{Lister: f.memory, Pauser: f.memory, Hosts: f.memory, Renewer: provider})
		f.restart()
		f.run()
		key := f.open("acme", "s")
		f.ok(f.exec(key, "sleep 20"))
		f.pass(time.Second)
		var last time.Time
		for len(provider.until) > 0 {
			last = <-provider.until
		}
		equal(f, "the provider's deadline is past ours", last.After(f.core.Policy.Next(f.session(key)).At), true)
		f.refused(f.stat(key, "nothing"), errs.CodeFileNotFound)
		f.pass(time.Minute)
		equal(f, "renewals since", len(provider.until), 0)
	})
}

func TestTenantsOverrideTheRules(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) {
			p.Tenants = map[fleet.Tenant]fleet.Rules{"eager": {PauseAfter: time.Minute, AutoReap: true}, "never": {}}
		})
		key, eager := f.working("eager", "s")
		_, usual := f.working("usual", "s")
		_, never := f.working("never", "s")
		reaped, kept := f.orphan("eager", "ended"), f.orphan("never", "ended")
		equal(f, "rule", f.core.Policy.Next(f.session(key)).Rule, "pause_after: 1m (tenant eager)")
		f.pass(time.Minute)
		f.enforce()
		equal(f, "states", [3]sandbox.State{f.state(eager), f.state(usual), f.state(reaped)}, [3]sandbox.State{sandbox.StatePaused, sandbox.StateRunning, sandbox.StateGone})
		f.pass(1000 * time.Hour)
		f.enforce()
		equal(f, "states", [3]sandbox.State{f.state(never), f.state(kept), f.state(usual)}, [3]sandbox.State{sandbox.StateRunning, sandbox.StateRunning, sandbox.StateGone})
	})
}

func TestTenantCapCountsCreatesUnderWay(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) { p.MaxLive = 2 })
		first, _ := f.working("acme", "a")
		f.faults.Before(pt.OpCreate, pt.Delay(time.Second))
		second, third := f.open("acme", "b"), f.open("acme", "c")
		creating := f.begin(func() error { return f.tryResolve(second) })
		f.refused(f.tryResolve(third), errs.CodeTenantLimit, "max_live")
		f.ok(creating())
		f.working("globex", "a")
		f.end(first)
		f.resolve(third, fleet.Created)
	})
}

func TestHoldStopsAllCleanupUntilItExpires(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		f.resolve(key, fleet.Resumed)
		duplicate, old := f.plantFor(key), f.archives(key)[0].ID
		_, err := f.core.Sessions.Hold(f.Context(), key, time.Now().Add(time.Hour), fleet.Cause{Actor: byAdmin.Actor})
		f.refused(err, errs.CodeInvalid, "reason")
		f.hold(key, 1000*time.Hour)
		f.scan()
		f.pass(999 * time.Hour)
		f.enforce()
		equal(f, "states", [2]sandbox.State{f.state(id), f.state(duplicate)}, [2]sandbox.State{sandbox.StateRunning, sandbox.StateRunning})
		equal(f, "archive", f.archives(key)[0].ID, old)
		f.pass(time.Hour)
		f.enforce()
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
		f.enforce() // It was kept for as long as it was the newest of a live sandbox.
		_, _, err = f.core.Files.Archived(f.Context(), key, old)
		f.refused(err, errs.CodeArchiveNotFound)
	})
}

func TestBrakeDeletesNothingAndLeavesOneDraft(t *testing.T) {
	scenario(t, func(f *fixture) {
		for i := range 12 {
			f.orphan("acme", fleet.SessionID(fmt.Sprint("s", i)))
		}
		f.scan()
		f.pass(time.Hour)
		f.enforce()
		f.enforce()
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 12)
		braked := f.event(fleet.SessionKey{}, fleet.EventPlanBraked)
		f.says(braked.Detail, "12 of 12")
		equal(f, "tally", f.apply(f.plan(braked.Plan)).Tally, fleet.Tally{Done: 12})
	})
}

func TestBrakedDraftIsWithdrawnWhenLittleIsDue(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.fleet("acme", 11)
		f.pass(f.opts.Policy.ReapAfter)
		f.enforce()
		draft := f.event(fleet.SessionKey{}, fleet.EventPlanBraked).Plan
		f.resolve(fleet.SessionKey{Tenant: "acme", ID: "s0"}, fleet.Resumed)
		f.enforce()
		equal(f, "draft", f.plan(draft).State, fleet.PlanCancelled)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 1)
	})
}

func TestExpiredArchiveIsDeletedAndItsSessionIsToldItStartsEmpty(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.pass(f.opts.Policy.ReapAfter)
		f.enforce()
		f.pass(f.opts.Policy.KeepArchives - time.Second)
		f.enforce()
		equal(f, "stored just before", len(f.storedArchives()), 1)
		f.pass(time.Second)
		f.enforce()
		equal(f, "stored", len(f.stored("")), 0)
		f.resolve(key, fleet.Replaced)
	})
}

func TestFailingPauseIsNotRetriedAtFullSpeed(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.faults.Before(pt.OpPause, pt.Fail(errDown))
		f.pass(time.Hour)
		for range 60 {
			f.scan()
			_ = f.core.Policy.Enforce(f.Context()) // It reports the failure on the passes that try.
			f.pass(time.Minute)
		}
		f.says(f.row(id).Problem.Message, errDown.Error())
		if n := len(f.archives(key)); n < 2 || n > 15 {
			f.Fatalf("an hour of failed pauses wrote %d archives", n)
		}
	})
}
