package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestTheAlarmOfAFailedPauseClearsWithItsCause(t *testing.T) {
	scenario(t, func(f *fixture) {
		used, usedID := f.working("acme", "used")
		_, idleID := f.working("acme", "idle")
		heal := f.faults.Before(pt.OpPause, pt.Fail(errDown))
		f.pass(time.Hour)
		asked, askedID := f.working("acme", "asked")
		f.scan()
		f.refused(f.core.Policy.Enforce(f.Context()), errs.CodeProviderUnavailable)
		_, err := f.core.Sessions.Pause(f.Context(), asked, byAdmin)
		f.refused(err, errs.CodeProviderUnavailable)
		equal(f, "policy tries again", f.row(idleID).NextTry().IsZero(), false)
		equal(f, "a person's pause is tried again", f.row(askedID).NextTry().IsZero(), true)
		heal()
		f.ok(f.write(used, "a", "a"))
		equal(f, "after a write", f.row(usedID).Problem, fleet.Problem{})
		f.pass(time.Minute)
		f.enforce()
		equal(f, "after the next try", f.row(idleID).Problem, fleet.Problem{})
		equal(f, "with nothing to try", f.row(askedID).Problem, fleet.Problem{})
	})
}

func TestHealthFollowsRealCallsAndTheLatestCheck(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		neighbour, _ := f.working("globex", "a")
		equal(f, "at first", f.scan().Healthy(), true)
		f.faults.Before(pt.OpWrite, pt.Fail(errDown))
		f.faults.Before(pt.OpStat, pt.Fail(errDown))
		f.refused(f.write(key, "a", "a"), errs.CodeProviderUnavailable)
		equal(f, "while one sandbox may be all that is broken", f.scan().Healthy(), true)
		f.refused(f.write(neighbour, "a", "a"), errs.CodeProviderUnavailable)
		equal(f, "with the gateway down", f.scan().Failures[0].Call, fleet.CallWorkspace)
		f.event(fleet.SessionKey{}, fleet.EventProviderFailing)
		f.faults.Heal()
		equal(f, "afterwards, with no user's call", f.scan().Healthy(), true)
		f.event(fleet.SessionKey{}, fleet.EventProviderWorking)

		f.faults.Before(pt.OpCreate, pt.Fail(sandbox.ErrNotCreated).Times(1))
		other := f.open("acme", "b")
		f.refused(f.tryResolve(other), errs.CodeProviderUnavailable)
		equal(f, "when creates fail", f.scan().Healthy(), false)
		f.resolve(other, fleet.Created)
		equal(f, "once one works", f.scan().Healthy(), true)

		_, err := f.core.Checks.Run(f.Context(), "cloud", byAdmin.Actor) // This provider has no cat.
		f.ok(err)
		f.pass(time.Hour)
		equal(f, "after a failed check", f.scan().Failures[0].Call, fleet.CallCheck)
	})
}

func TestEveryCallToAWorkspaceHasADeadline(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		files, err := f.core.Files.Live(f.Context(), key)
		f.ok(err)
		for _, op := range []pt.Op{pt.OpStat, pt.OpReadDir, pt.OpOpen, pt.OpWrite, pt.OpRemove, pt.OpExec} {
			f.stall(op)
		}
		_, statErr := files.Stat(f.Context(), workspace.Root)
		_, openErr := files.Open(f.Context(), pt.At("notes.txt"))
		listErr := files.List(f.Context(), workspace.Root, func(workspace.Entry) error { return nil })
		for _, err := range []error{statErr, openErr, listErr, f.write(key, "a", "a"), f.core.Files.Remove(f.Context(), key, pt.At("a"), app), f.exec(key, "true")} {
			f.refused(err, errs.CodeProviderUnavailable, "no answer for")
		}
	})
}

func TestAllThatFallIdleTogetherArePausedInOnePass(t *testing.T) {
	scenario(t, func(f *fixture) {
		keys := f.many(200)
		f.pass(time.Hour)
		f.scan()
		f.faults.Before(pt.AnyOp, pt.Delay(time.Second))
		began := time.Now()
		f.ok(f.core.Policy.Enforce(f.Context()))
		equal(f, "simulated time, at two calls each and eight at once", time.Since(began), 50*time.Second)
		for _, key := range keys {
			equal(f, "state", f.session(key).State(), fleet.SessionPaused)
		}
	})
}

func TestASessionSaysWhatIsSoOfAFailedWriteAndARunningCommand(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		f.run()
		f.faults.Before(pt.OpWrite, pt.Delay(3*time.Second))
		f.faults.Before(pt.OpWrite, pt.Fail(errDown))
		f.refused(f.write(key, "a", "a"), errs.CodeProviderUnavailable)
		equal(f, "activity", f.session(key).ActiveBy, fleet.ActivityAttempt)
		f.says(f.core.Policy.Next(f.session(key)).What, "Paused if idle")
		ended := f.begin(func() error { return f.exec(key, "sleep 600") })
		f.pass(time.Minute)
		equal(f, "next", f.core.Policy.Next(f.session(key)), fleet.Next{What: "Nothing while a command runs"})
		f.ok(ended())
	})
}
