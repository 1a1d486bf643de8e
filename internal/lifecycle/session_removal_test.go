package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestWorkStopsBeforeTheArchiveIsTried(t *testing.T) {
	for name, giveUp := range map[string]func(*fixture, fleet.SessionKey){
		"an end":    (*fixture).end,
		"a reclaim": func(f *fixture, key fleet.SessionKey) { f.reclaim(key) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id := f.working("acme", "s")
				goOn := f.stall(pt.OpExport)
				giveUp(f, key)
				equal(f, "while the archive hangs", f.state(id), sandbox.StatePaused)
				goOn()
				f.pass(time.Second)
				equal(f, "afterwards", f.state(id), sandbox.StateGone)
				equal(f, "the archive", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestAnEndedSandboxStaysFrozenUntilItCanBeArchivedAndDeleted(t *testing.T) {
	for name, test := range map[string]struct {
		failing    pt.Op
		unreadable bool
	}{
		"no archive":                       {pt.OpExport, false},
		"no archive, and it must be woken": {pt.OpExport, true},
		"no delete":                        {pt.OpDelete, true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				if test.unreadable {
					f.unreadableWhilePaused()
				}
				key, id := f.working("acme", "s")
				f.faults.Before(test.failing, pt.Fail(errDown))
				f.end(key)
				equal(f, "at once", f.state(id), sandbox.StatePaused)
				equal(f, "on record", f.row(id).State, sandbox.StatePaused)
				f.restart()
				f.run()
				f.pass(5 * time.Minute)
				equal(f, "after a restart and retries", f.state(id), sandbox.StatePaused)
				f.faults.Heal()
				f.pass(11 * time.Minute)
				equal(f, "in the end", f.state(id), sandbox.StateGone)
				equal(f, "the archive", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestAPauseThatFailsIsTriedAgainAndHoldsUpNoArchive(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		mendPause := f.faults.Before(pt.OpPause, pt.Fail(errDown))
		mendExport := f.faults.Before(pt.OpExport, pt.Fail(errDown).On(id))
		other, fine := f.working("acme", "fine")
		f.end(other)
		equal(f, "one that can be archived", f.state(fine), sandbox.StateGone)
		f.end(key)
		mendPause()
		f.run()
		f.pass(10 * time.Second)
		equal(f, "one that cannot", f.state(id), sandbox.StatePaused)
		mendExport()
	})
}
