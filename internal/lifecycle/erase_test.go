package lifecycle_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const ana = "ana@example.com"

// ofAna returns a working session of hers.
func (f *fixture) ofAna(tenant fleet.Tenant, id fleet.SessionID) (fleet.SessionKey, sandbox.ID) {
	f.Helper()
	key := fleet.SessionKey{Tenant: tenant, ID: id}
	_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{User: new(ana)}, app)
	f.ok(cmp.Or(err, f.write(key, "notes.txt", "hers")))
	_, err = f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)
	f.ok(err)
	return key, f.session(key).Sandbox
}

func (f *fixture) erased(key fleet.SessionKey) bool {
	f.Helper()
	_, err := f.core.Sessions.Get(f.Context(), key)
	stored, listErr := f.opts.Archiver.Session(f.opts.Deployment, key).List(f.Context())
	f.ok(listErr)
	return errs.CodeOf(err) == errs.CodeSessionNotFound && len(stored) == 0
}

func (f *fixture) receipt(plan fleet.Plan) string {
	var items []fleet.PlanItem
	for item, err := range f.db.ItemsOf(f.Context(), plan.ID, "") {
		f.ok(err)
		items = append(items, item)
	}
	return fleet.Receipt(f.opts.Deployment, f.plan(plan.ID), items)
}

func TestErasingAUserTakesAllOfTheirsAndNothingElse(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.priced()
		live, box := f.ofAna("acme", "live")
		held, _ := f.ofAna("acme", "held")
		elsewhere, _ := f.ofAna("globex", "live")
		bystander, _ := f.working("acme", "diana")
		f.hold(held, 24*time.Hour)
		fork, err := f.core.Checkpoints.Fork(f.Context(), live, "copy", "", byAdmin)
		f.ok(err)
		_, _, err = f.core.Sessions.Put(f.Context(), fork.Key, fleet.SessionDetails{User: new("bo@example.com")}, app)
		f.ok(err)
		unrecorded := f.plant(f.opts.Deployment.Labels(fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: "lost"}, User: ana}, "planted"))
		f.pass(time.Hour)
		before := f.usage("acme")

		plan := f.preview(fleet.ActionErase, fleet.Selection{Tenant: "acme", User: " Ana@Example.com "})
		equal(f, "the preview", plan.Tally, fleet.Tally{Pending: 2, LeftOut: 2})
		equal(f, "its sandboxes", plan.Erasure.Found.Sandboxes, 2)
		plan, err = f.core.Plans.Apply(f.Context(), fleet.AllTenants(), plan.ID, true, fleet.Cause{Actor: byAdmin.Actor, Reason: "asked by ANA@example.com, not diana@example.com"})
		f.ok(err)
		plan = f.plan(plan.ID)
		equal(f, "the result", plan.Tally, fleet.Tally{Done: 2, LeftOut: 2})
		equal(f, "what went", plan.Erasure.Erased, plan.Erasure.Found)
		equal(f, "the reason", plan.Reason, "asked by [erased], not diana@example.com")
		equal(f, "erased", f.erased(live), true)
		equal(f, "sandboxes", f.state(box)+f.state(unrecorded), sandbox.StateGone+sandbox.StateGone)
		equal(f, "the others' files", f.read(held, "notes.txt")+f.read(elsewhere, "notes.txt")+f.read(fork.Key, "notes.txt")+f.read(bystander, "notes.txt"), "hershershersdiana")
		equal(f, "the fork's source", f.session(fork.Key).ForkedFrom, f.opts.Deployment.Pseudonym(live).ID)
		equal(f, "the tenant's usage", f.usage("acme"), before)
		equal(f, "the top", f.top("acme"), "ana@example.com $1.00, diana@example.com $1.00, diana $1.00, held $1.00")
		f.says(f.receipt(plan), "WITHOUT 2 sessions", "acme/held: It is on hold", "acme/copy: It is a fork", "Backups")
		_, err = f.core.Plans.Undo(f.Context(), fleet.AllTenants(), plan.ID, byAdmin.Actor)
		f.refused(err, errs.CodeConflict, "cannot be undone")

		f.open(live.Tenant, live.ID)
		f.resolve(live, fleet.Created)
	})
}

func TestAnErasureNeverSelectsEverything(t *testing.T) {
	scenario(t, func(f *fixture) {
		for _, sel := range []fleet.Selection{{}, {User: "  "}, {Provider: "cloud"}, {Tenant: "acme", Matching: &fleet.SessionFilter{}}} {
			_, err := f.core.Plans.Preview(f.Context(), fleet.AllTenants(), fleet.ActionErase, sel, byAdmin.Actor)
			f.refused(err, errs.CodeInvalid)
		}
		_, err := f.core.Plans.Preview(f.Context(), fleet.AllTenants(), fleet.ActionReclaim, fleet.Selection{User: ana}, byAdmin.Actor)
		f.refused(err, errs.CodeInvalid, "only for an erasure")
		theirs, _ := f.ofAna("globex", "a")
		plan, err := f.core.Plans.Preview(f.Context(), fleet.Scope{Tenants: []fleet.Tenant{"acme"}}, fleet.ActionErase, fleet.Selection{User: ana}, byAdmin.Actor)
		f.ok(err)
		equal(f, "what another tenant's admin finds of "+theirs.String(), plan.Tally, fleet.Tally{})
	})
}

func TestAnErasureChecksEachSessionAgain(t *testing.T) {
	scenario(t, func(f *fixture) {
		held, _ := f.ofAna("acme", "held")
		given, _ := f.ofAna("acme", "given")
		twice, _ := f.ofAna("acme", "twice")
		plan, reclaim := f.preview(fleet.ActionErase, fleet.Selection{User: ana}), f.preview(fleet.ActionReclaim, only(twice))
		f.hold(held, time.Hour)
		f.open(given.Tenant, given.ID)
		f.says(strings.Join(f.apply(f.preview(fleet.ActionErase, only(twice))).Warnings, ""), "other sessions")
		f.working(twice.Tenant, twice.ID)
		equal(f, "the erasure", f.apply(plan).Tally, fleet.Tally{Skipped: 3})
		equal(f, "the older draft", f.apply(reclaim).Tally, fleet.Tally{Skipped: 1})
		equal(f, "the files", f.read(held, "notes.txt")+f.read(given, "notes.txt")+f.read(twice, "notes.txt"), "hersherstwice")
	})
}

func TestAnErasureInAnOutageSaysSoAndIsRetried(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, box := f.ofAna("acme", "a")
		f.run()
		f.faults.Before(pt.OpDelete, pt.Fail(errDown))
		plan := f.apply(f.preview(fleet.ActionErase, only(key)))
		f.says(f.item(plan, box).Detail, errDown.Error())
		f.says(f.receipt(plan), "WITHOUT 1 session")
		equal(f, "erased", f.erased(key), false)
		f.faults.Heal()
		f.pass(time.Minute)
		plan = f.apply(plan)
		equal(f, "erased after the retry", f.erased(key), true)
		equal(f, "what went", plan.Erasure.Erased.Checkpoints+plan.Erasure.Erased.Sandboxes, 2)
	})
}

func TestAnErasureIsFinishedAfterACrashAndACancel(t *testing.T) {
	scenario(t, func(f *fixture) {
		const sessions = 40
		keys := f.many(sessions)
		f.stall(pt.OpDelete)
		plan := f.cancel(f.apply(f.preview(fleet.ActionErase, fleet.Selection{Tenant: "acme"})))
		f.restart()
		f.faults.Heal()
		f.run()
		f.pass(time.Minute)
		plan, erased := f.plan(plan.ID), 0
		for _, key := range keys {
			if f.erased(key) {
				erased++
			} else {
				equal(f, "what was not begun", f.read(key, "notes.txt"), string(key.ID))
			}
		}
		equal(f, "the result", plan.Tally, fleet.Tally{Done: erased, Skipped: sessions - erased})
		equal(f, "some of each", erased > 0 && erased < sessions && !plan.Erasure.Scrubbed.IsZero(), true)
	})
}

func TestARestoredDatabaseDoesNotBringAnErasedSessionBackUnnoticed(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.ofAna("acme", "a")
		reused, _ := f.ofAna("acme", "reused")
		f.apply(f.preview(fleet.ActionErase, only(reused)))
		f.pass(time.Second)
		f.working(reused.Tenant, reused.ID)
		restore := f.backUp()
		f.apply(f.preview(fleet.ActionErase, only(key)))
		restore()
		f.run()
		f.pass(72 * time.Second)
		draft := f.plan(f.event(fleet.SessionKey{}, fleet.EventErasureUndone).Plan)
		equal(f, "the draft", draft.Tally, fleet.Tally{Pending: 1})
		f.ok(f.core.Reviews.Release(f.Context(), true, byAdmin))
		f.apply(draft)
		equal(f, "erased again", f.erased(key), true)
		equal(f, "the later session of an erased id", f.read(reused, "notes.txt"), "reused")
	})
}

func TestAnErasureFindsWhatOnlyTheStoreRemembers(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.ofAna("acme", "a")
		other, _ := f.working("acme", "b")
		f.end(key)
		f.end(other)
		f.loseDatabase()
		equal(f, "the result", f.apply(f.preview(fleet.ActionErase, fleet.Selection{User: ana})).Tally, fleet.Tally{Done: 1})
		equal(f, "hers", f.erased(key), true)
		equal(f, "the other's", f.erased(other), false)
	})
}

func TestEndedSessionsAreKeptUnlessKeepEndedSaysOtherwise(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) {
			brief := p.Rules
			brief.KeepEnded, brief.ReapAfter = 48*time.Hour, 0
			p.Tenants = map[fleet.Tenant]fleet.Rules{"acme": brief}
		})
		old, _ := f.working("acme", "old")
		held, _ := f.working("acme", "held")
		live, _ := f.working("acme", "live")
		other, _ := f.working("globex", "old")
		for _, key := range []fleet.SessionKey{old, held, other} {
			f.end(key)
		}
		f.hold(held, 100*time.Hour)
		equal(f, "what comes next", f.core.Policy.Next(f.session(old)).What, "Erased")
		f.pass(47 * time.Hour)
		f.enforce()
		equal(f, "erased early", f.erased(old), false)
		f.pass(2 * time.Hour)
		f.enforce()
		equal(f, "erased", fmt.Sprint(f.erased(old), f.erased(held), f.erased(live), f.erased(other)), "true false false false")
	})
}
