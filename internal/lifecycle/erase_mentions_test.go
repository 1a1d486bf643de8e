package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var (
	onlyAcme  = fleet.Scope{Tenants: []fleet.Tenant{"acme"}}
	anaOfAcme = fleet.Selection{Tenant: "acme", User: ana}
)

func because(reason string) fleet.Cause { return fleet.Cause{Actor: byAdmin.Actor, Reason: reason} }

func (f *fixture) describe(key fleet.SessionKey, details fleet.SessionDetails) {
	f.Helper()
	_, _, err := f.core.Sessions.Put(f.Context(), key, details, app)
	f.ok(err)
}

func (f *fixture) holdBecause(key fleet.SessionKey, reason string) {
	f.Helper()
	_, err := f.core.Sessions.Hold(f.Context(), key, time.Now().Add(48*time.Hour), because(reason))
	f.ok(err)
}

// auditedReasons joins the reasons that the audit has for an action, oldest first.
func (f *fixture) auditedReasons(action auth.Action) string {
	f.Helper()
	var reasons []string
	for entry, err := range f.db.WholeAudit(f.Context(), fleet.AllTenants(), auth.Filter{Action: action}) {
		f.ok(err)
		reasons = slices.Insert(reasons, 0, entry.Reason)
	}
	return strings.Join(reasons, "; ")
}

func listed(mentions fleet.Mentions) string {
	var lines []string
	for _, m := range mentions {
		lines = append(lines, fmt.Sprint(m.Where(), ": ", m.Fate))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestAnErasureReplacesOnlyWholeNamesAndListsTheOthers(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.ofAna("acme", "hers")
		colleague := f.open("acme", "bo")
		f.holdBecause(colleague, ana+" about j."+ana)

		plan := f.preview(fleet.ActionErase, anaOfAcme)
		equal(f, "the hold after the preview", f.session(colleague).Hold.Reason, ana+" about j."+ana)
		done := f.finished(f.apply(plan))
		const want = "[erased] about j." + ana
		equal(f, "the hold", f.session(colleague).Hold.Reason, want)
		equal(f, "its history", f.event(colleague, fleet.EventSessionHeld).Reason, want)
		equal(f, "the audit", f.auditedReasons(fleet.EventSessionHeld), want)
		equal(f, "what it did", listed(done.Erasure.Mentions), listed(plan.Erasure.Expected))
		f.says(f.receipt(done), "INCOMPLETE", "WITHOUT 3 mentions", "audit (reason) of acme/bo: 1 time. It is part of a longer")
		stored, err := f.opts.Archiver.Decisions(f.Context(), f.opts.Deployment, colleague)
		f.ok(err)
		equal(f, "the hold in the store", stored.Hold.Reason, want)

		// A receipt does not keep the id of a session that is erased later.
		f.pass(49 * time.Hour)
		f.finished(f.apply(f.preview(fleet.ActionErase, only(colleague))))
		f.says(f.receipt(done), "audit (reason) of tenant acme: 1 time")
	})
}

func TestAnErasureChangesNothingOutsideTheCallersTenants(t *testing.T) {
	for author, scope := range map[string]fleet.Scope{"the tenant's admin": onlyAcme, "an admin of all": fleet.AllTenants()} {
		t.Run("previewed by "+author, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				const reason = "approved by " + ana
				hers, _ := f.ofAna("acme", "hers")
				first, _ := f.working("globex", "a")
				second, _ := f.working("initech", "b")
				both := f.preview(fleet.ActionReclaim, only(first, second))
				plan, err := f.core.Plans.Preview(f.Context(), scope, fleet.ActionErase, fleet.Selection{User: ana}, byAdmin.Actor)
				f.ok(err)
				_, err = f.core.Plans.Apply(f.Context(), fleet.AllTenants(), both.ID, true, because(reason))
				f.ok(err)
				f.finished(both)
				f.holdBecause(first, reason)

				_, err = f.core.Plans.Apply(f.Context(), onlyAcme, plan.ID, false, byAdmin)
				f.ok(err)
				plan = f.finished(plan)
				equal(f, "erased", f.erased(hers), true)
				equal(f, "the other tenants' plan", f.plan(both.ID).Reason, reason)
				equal(f, "their hold", f.session(first).Hold.Reason, reason)
				equal(f, "their audit", f.auditedReasons(fleet.EventSessionHeld), reason)
				equal(f, "the shared audit", f.auditedReasons(fleet.EventPlanApplied), reason+"; "+byAdmin.Reason)
				equal(f, "what it lists", listed(plan.Erasure.Mentions), "audit (reason): shared\nhistory (reason): shared")
			})
		})
	}
}

func TestAnErasureRemovesOrListsEveryMention(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.priced()
		hers, _ := f.ofAna("acme", "hers")
		given, _ := f.ofAna("acme", "given")
		f.describe(hers, fleet.SessionDetails{Labels: sandbox.Labels{"owner": ana}})
		fork, err := f.core.Checkpoints.Fork(f.Context(), hers, "copy", "", byAdmin)
		f.ok(err)
		f.pass(time.Hour)
		f.describe(fork.Key, fleet.SessionDetails{User: new("bo@example.com")})
		f.describe(given, fleet.SessionDetails{User: new("bo@example.com"), Title: new("From " + ana)})
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "", because("abused by "+ana)))
		f.ok(f.db.Record(f.Context(), auth.Entry{Time: time.Now(), Type: fleet.EventConfigReloaded, Reason: "for " + ana}))
		discarded := f.preview(fleet.ActionErase, anaOfAcme)

		plan := f.preview(fleet.ActionErase, anaOfAcme)
		done := f.finished(f.apply(plan))
		equal(f, "the fork's labels", f.session(fork.Key).Labels["owner"], fleet.Redacted)
		equal(f, "the title", f.session(given).Title, "From [erased]")
		equal(f, "the reload", f.auditedReasons(fleet.EventConfigReloaded), "for [erased]")
		installation, err := f.db.Installation(f.Context())
		f.ok(err)
		equal(f, "the cordon", installation.Cordons["cloud"].Reason, "abused by [erased]")
		equal(f, "the names in the plans", f.plan(discarded.ID).Erasure.User+done.Erasure.User, "")
		equal(f, "the top", f.top("acme"), "bo@example.com $0.02, given $1.02")
		for session, err := range f.db.MatchingSessions(f.Context(), fleet.AllTenants(), fleet.SessionFilter{Text: ana}) {
			f.Errorf("a search for the name finds %s (%v)", session.Key, err)
		}
		const remaining = "checkpoints (labels) of acme/copy: stored\n" +
			"checkpoints (user) of acme/copy: stored\n" +
			"checkpoints (user) of acme/given: stored\n" +
			"sandbox's labels (user) of acme/given: label"
		equal(f, "what the preview said would stay", listed(plan.Erasure.Expected.Remaining()), remaining)
		equal(f, "what remains", listed(done.Erasure.Mentions.Remaining()), remaining)
		f.says(f.receipt(done), "WITHOUT 1 session and 4 mentions")

		// What the receipt advises is enough, and a name with no session left can still be erased.
		f.finished(f.reclaim(given))
		again := f.preview(fleet.ActionErase, anaOfAcme)
		f.says(listed(again.Erasure.Expected), "checkpoints (user) of acme/copy: stored")
		f.ok(f.core.Checkpoints.Purge(f.Context(), given, byAdmin))
		f.ok(f.core.Checkpoints.Purge(f.Context(), fork.Key, byAdmin))
		can, err := f.core.Plans.Actions(f.Context(), again)
		f.ok(err)
		equal(f, "a plan with no session can be applied", can.Apply, true)
		f.says(f.receipt(f.finished(f.apply(again))), "Result:    finished")
	})
}

func TestAnErasureLeavesAnotherUsersLongerName(t *testing.T) {
	scenario(t, func(f *fixture) {
		hers, other := f.open("acme", "hers"), f.open("acme", "other")
		f.describe(hers, fleet.SessionDetails{User: new("dana")})
		f.describe(other, fleet.SessionDetails{User: new("Dana Smith"), Title: new("Dana Smith helps Dana")})
		f.finished(f.apply(f.preview(fleet.ActionErase, fleet.Selection{User: "dana"})))
		equal(f, "the other's", f.session(other).User+": "+f.session(other).Title, "Dana Smith: Dana Smith helps [erased]")
	})
}

func TestAReceiptSaysThatALaterSessionRemains(t *testing.T) {
	for name, sel := range map[string]fleet.Selection{"a user": {User: ana}, "a tenant": {Tenant: "acme"}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.ofAna("acme", "first")
				plan := f.preview(fleet.ActionErase, sel)
				later, _ := f.ofAna("acme", "later")
				plan = f.finished(f.apply(plan))
				equal(f, "the result", plan.Tally, fleet.Tally{Done: 1, LeftOut: 1})
				f.says(f.receipt(plan), "INCOMPLETE", "WITHOUT 1 session.", "acme/later: It was made")
				equal(f, "the later session", f.session(later).User+" "+f.read(later, "notes.txt"), ana+" hers")
				f.says(f.receipt(f.finished(f.apply(f.preview(fleet.ActionErase, sel)))), "Result:    finished")
			})
		})
	}
}

func TestAReceiptSaysWhereItCouldNotLookAgain(t *testing.T) {
	scenario(t, func(f *fixture) {
		edge := f.addEdge()
		f.ofAna("acme", "a")
		plan := f.preview(fleet.ActionErase, anaOfAcme)
		edge.Before(pt.OpList, pt.Fail(errDown))
		f.pass(time.Second)
		f.says(f.receipt(f.finished(f.apply(plan))), "INCOMPLETE", "Not checked", "Provider edge did not answer")
	})
}

func TestALongHistoryIsErasedWhole(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.ofAna("acme", "a")
		f.ok(f.db.Update(f.Context(), func(tx fleet.Tx) (err error) {
			for i := 0; i < 450 && err == nil; i++ {
				err = tx.Append(fleet.Event{Time: time.Now(), Type: fleet.EventFileWritten, Session: key, Path: "/workspace/hers"})
			}
			return err
		}))
		plan := f.finished(f.apply(f.preview(fleet.ActionErase, only(key))))
		left, err := f.db.Holdings(f.Context(), key)
		f.ok(err)
		equal(f, "what is left under its id", left.Events+left.AuditEntries, 0)
		equal(f, "what the receipt counts", plan.Erasure.Erased.Events > 450, true)
	})
}

func TestACancelledErasureListsTheNameAndLeavesIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.ofAna("acme", "a")
		colleague := f.open("acme", "bo")
		f.describe(colleague, fleet.SessionDetails{Title: new("For " + ana)})
		f.stall(pt.OpDelete)
		plan := f.cancel(f.apply(f.preview(fleet.ActionErase, anaOfAcme)))
		f.restart()
		f.faults.Heal()
		f.run()
		f.pass(time.Minute)
		equal(f, "the title", f.session(colleague).Title, "For "+ana)
		f.says(f.receipt(plan), "INCOMPLETE", "session (title) of tenant acme: 1 time. The erasure was cancelled.")
		equal(f, "the name in the plan", f.plan(plan.ID).Erasure.User, "")
	})
}

func TestATenantsErasureLosesNoNameInACrash(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.ofAna("acme", "a")
		_, slow := f.working("acme", "b")
		f.ok(f.core.Scans.Cordon(f.Context(), "cloud", "", because(ana+" and j."+ana)))
		f.faults.Before(pt.OpDelete, pt.NewGate().Hook.On(slow))
		plan := f.apply(f.preview(fleet.ActionErase, fleet.Selection{Tenant: "acme"}))
		equal(f, "before the crash", plan.Tally, fleet.Tally{Done: 1, Pending: 1})
		f.restart()
		f.faults.Heal()
		f.run()
		f.says(f.receipt(f.finished(plan)), "INCOMPLETE", "settings (value): 1 time. It is part of a longer")
		equal(f, "the audit", f.auditedReasons(fleet.EventProviderCordoned), "[erased] and j."+ana)
	})
}
