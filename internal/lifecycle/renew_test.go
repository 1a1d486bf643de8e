package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

var renewal = fleet.MoveOptions{Outdated: true}

// outdated returns a session whose profile has gone from image old to new.
func (f *fixture) outdated() fleet.SessionKey {
	profile := fleet.Profile{}
	profile.Image = "old"
	f.withProfile(profile)
	key, _ := f.working("acme", "s")
	f.changeProfile(func(p *fleet.Profile) { p.Image = "new" })
	return key
}

func (f *fixture) hasImage(key fleet.SessionKey, want string) {
	f.Helper()
	session := f.session(key)
	remote, err := f.memory.Get(f.Context(), session.Sandbox)
	f.ok(err)
	equal(f, "the image on record", session.Shape.Image, want)
	equal(f, "the image at the provider", fleet.MadeOf(remote.Labels).Image, want)
	equal(f, "its file", f.read(key, "notes.txt"), string(key.ID))
}

func TestARenewalWaitsUntilASessionIsIdleAndCanBeUndone(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.outdated()
		current, _ := f.working("acme", "current")
		old := f.session(key).Sandbox
		plan := f.previewMove(renewal, fleet.Selection{})
		equal(f, "items", plan.Tally.Total(), 1)
		f.says(f.item(plan, old).Why, "idle", "old → new")

		f.apply(plan)
		for range 12 {
			f.ok(f.write(key, "turn.txt", "at work"))
			f.pass(10 * time.Second)
		}
		equal(f, "its sandbox during a turn", f.session(key).Sandbox, old)
		plan = f.finished(plan)
		f.hasImage(key, "new")
		f.says(f.event(key, fleet.EventSandboxRenewed).Detail, "old → new")
		f.resolve(key, fleet.Moved)
		f.resolve(current, fleet.Reused)
		equal(f, "items of a second preview", f.previewMove(renewal, fleet.Selection{}).Tally.Total(), 0)

		f.ok(f.write(key, "later.txt", "on the new image"))
		f.finished(f.apply(f.previewUndo(plan)))
		f.hasImage(key, "old")
		equal(f, "work since the renewal", f.read(key, "later.txt"), "on the new image")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 2)
	})
}

func TestARenewalOntoAnImageThatFailsChangesNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.outdated()
		f.faults.Before(pt.OpCreate, pt.Fail(errDown))
		plan := f.finished(f.apply(f.previewMove(renewal, fleet.Selection{})))
		equal(f, "tally", plan.Tally, fleet.Tally{Failed: 1})
		f.hasImage(key, "old")
		f.resolve(key, fleet.Reused)
	})
}

func TestAPausedSessionIsRenewedAndStaysPaused(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.outdated()
		f.pause(key)
		f.finished(f.apply(f.previewMove(renewal, fleet.Selection{})))
		equal(f, "asleep", f.hasOnly(key, "cloud").SandboxState.Asleep(), true)
		f.hasImage(key, "new")
	})
}

func TestTheImageOfASandboxOutlivesTheDatabase(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.outdated()
		f.pass(time.Minute)
		f.loseDatabase()
		f.ok(f.tryResolve(f.open(key.Tenant, key.ID)))
		f.hasImage(key, "old")
		equal(f, "items", f.previewMove(renewal, fleet.Selection{}).Tally.Total(), 1)
	})
}
