package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const forever = "sleep 9999999"

func (f *fixture) starts(key fleet.SessionKey) int {
	return len(f.events(key, fleet.EventServiceStarted))
}

func (f *fixture) serves(key fleet.SessionKey) {
	f.Helper()
	session := f.session(key)
	run, err := f.db.Command(f.Context(), session.Setup.Service.Command)
	f.ok(err)
	equal(f, "the service runs in its sandbox", run.Running() && run.Sandbox == session.Binding(), true)
}

func TestAServiceRunsInEverySandboxThatASessionGets(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addEdge()
		f.opts.Profiles = []fleet.Profile{
			{Name: fleet.BaseProfile, Provider: "cloud", Start: forever},
			{Name: "far", Provider: "edge", Start: forever},
		}
		f.restart()
		f.run()
		key, _ := f.working("acme", "s")
		f.serves(key)

		f.pause(key)
		f.resolve(key, fleet.Resumed)
		equal(f, "starts after a pause that kept its processes", f.starts(key), 1)

		f.loseAfterSaving(key)
		f.resolve(key, fleet.Restored)
		f.serves(key)

		f.move(key, fleet.MoveOptions{To: fleet.Placement{Provider: "edge", Profile: "far"}})
		f.serves(key)
		equal(f, "starts", f.starts(key), 3)
	})
}

func TestAServiceKeepsNoSandboxAwake(t *testing.T) {
	for name, start := range map[string]string{"steady": forever, "crashing": "exit 1"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.opts.Policy.PauseAfter = 5 * time.Minute
				f.withProfile(fleet.Profile{Start: start})
				key, id := f.working("acme", "s")
				f.pass(8 * time.Minute)
				equal(f, "its sandbox", f.state(id), sandbox.StatePaused)
				before := f.starts(key)
				f.pass(2 * time.Minute)
				equal(f, "starts while it is paused", f.starts(key), before)
			})
		})
	}
}

func TestAServiceThatDiesIsStartedAgainAndFailsNoCall(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withProfile(fleet.Profile{Start: "exit 3"})
		key, _ := f.working("acme", "s")
		f.pass(2 * time.Minute)
		if n := f.starts(key); n < 4 || n > 12 {
			f.Fatalf("it was started %d times", n)
		}
		f.says(f.event(key, fleet.EventServiceFailed).Detail, "exit code 3")
		f.ok(f.exec(key, "true"))

		f.changeProfile(func(p *fleet.Profile) { p.Start = forever })
		f.pass(time.Minute)
		f.serves(key)
	})
}

func TestAVisitKeepsASessionAwakeAndLeavesItsOutcomeForTheBackend(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.withProfile(fleet.Profile{Start: forever})
		key, _ := f.working("acme", "s")
		f.loseAfterSaving(key)
		f.pass(time.Minute)
		f.ok(f.core.Sessions.Visit(f.Context(), key))
		f.serves(key)
		equal(f, "its last use", f.session(key).ActiveBy, fleet.ActivityVisit)
		f.resolve(key, fleet.Restored)

		f.end(key)
		f.refused(f.core.Sessions.Visit(f.Context(), key), errs.CodeSessionEnded)
	})
}
