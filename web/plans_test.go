package web_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/web/templates"
)

func TestPreviewNamesOwnersAndCostAndChangesNothing(t *testing.T) {
	f := start(t)
	mine, other := f.working("acme", "mine"), f.working("globex", "other")
	for name, fields := range map[string][]string{
		"tenant":         {"tenant", "acme"},
		"ticked session": {"pick", "session", "session", mine.String()},
		"ticked sandbox": {"pick", "sandbox", "sandbox", string(f.session(mine).Sandbox)},
		"search":         {"pick", "matches", "q", " MINE@acme "},
	} {
		t.Log(name)
		f.Admin.Get(f.submit("/plans", append(fields, "action", "reclaim")...)).
			Want(http.StatusOK, "Reclaim 1 sandbox", "mine@acme.example", "Work on mine", "$365 a month", "nothing has changed yet").
			Without("globex", "to confirm")
	}
	f.Admin.Get(f.submit("/plans", "action", "reclaim", "provider", "local")).Want(http.StatusOK, "Reclaim 2 sandboxes", "acme, globex")
	if !f.session(mine).IsBound() || !f.session(other).IsBound() {
		t.Error("a preview took a sandbox")
	}
}

func TestNothingTickedNeverMeansEverything(t *testing.T) {
	f := start(t)
	f.working("acme", "mine")
	for _, pick := range []string{"session", "sandbox"} {
		f.Admin.Form("/plans", "action", "reclaim", "pick", pick).Want(http.StatusBadRequest, "No "+pick+" is ticked")
	}
	f.Admin.Get("/plans").Want(http.StatusOK, "No plans")
}

func TestLargePlanNeedsAReasonAndTypedWords(t *testing.T) {
	f := start(t)
	f.many("acme", fleet.LargePlan)
	plan := f.submit("/plans", "action", "reclaim", "tenant", "acme")
	f.Admin.Get(plan).Want(http.StatusOK, "<code>reclaim 10</code>")
	for _, typed := range []string{"", "yes", "reclaim 9"} {
		f.Admin.Form(plan, "reason", "ticket <7>", "archive", "true", "confirm", typed).
			Want(http.StatusBadRequest, "Nothing was applied", `value="ticket &lt;7&gt;"`)
	}
	f.Admin.Form(plan, "reason", " ", "archive", "true", "confirm", "reclaim 10").Want(http.StatusBadRequest, "reason")
	if state := f.plan(plan).State; state != fleet.PlanDraft {
		t.Fatalf("a refused plan is %s", state)
	}
	f.submit(plan, "reason", "ticket 7", "archive", "true", "confirm", " Reclaim  10 ")
	f.until("the plan is done", func() bool { return f.plan(plan).Tally.Done == 10 })
}

func TestPlanCanBeFollowedCancelledRetriedAndUndone(t *testing.T) {
	f := start(t)
	keys := f.many("acme", 6)
	b := f.browse("/plans")

	t.Log("a failed archive deletes nothing, and is retried")
	heal := f.faults.Before(providertest.OpExport, providertest.Fail(errors.New("the disk is on fire")).On(f.session(keys[0]).Sandbox))
	f.visit(b, f.submit("/plans", "action", "reclaim", "pick", "session", "session", keys[0].String(), "session", keys[1].String()))
	b.Type("[name=reason]", "ticket 7"+kb.Enter)
	b.WaitText("#facts", "1 of 2 done, 1 failed")
	b.WaitText("#items", "the disk is on fire")
	b.WaitText("#apply", "Retry failed")
	b.Screenshots("plan-failed")
	heal()
	b.ClickText("Retry failed")
	b.WaitText("#facts", "2 of 2 done")

	t.Log("undo brings the files back")
	b.ClickText("Undo…")
	b.WaitText("h1", "Restore 2 sandboxes")
	b.Type("[name=reason]", "wrong tenant"+kb.Enter)
	b.WaitText("#facts", "2 of 2 done")
	f.Admin.Get("/api/v1/tenants/acme/sessions/job-000/file?path=/workspace/notes.txt").Want(http.StatusOK, "notes of job-000")
	b.ClickText("an earlier plan")
	b.WaitText("#plan", "This plan was undone")

	t.Log("cancel spares what has not begun")
	gate := providertest.NewGate()
	defer gate.Open()
	f.faults.Before(providertest.OpExport, gate.Hook)
	f.visit(b, "/plans")
	b.ClickText("New plan…")
	b.Click("[value=reclaim]")
	b.Choose("dialog [name=tenant]", "acme")
	b.Screenshots("new-plan")
	b.ClickText("Preview")
	b.Type("[name=reason]", "ticket 8"+kb.Enter)
	b.WaitText("#facts", "0 of 6 done")
	b.ClickText("Cancel")
	b.WaitText("#plan-heading", "Cancelling")
	b.WaitText("#plan", "under way and will finish")
	gate.Open()
	b.WaitText("#plan-heading", "Cancelled")
	b.WaitText("#items", "The plan was cancelled.")
	tally := f.plan(b.URL()).Tally
	if tally.Skipped == 0 || tally.Pending > 0 {
		t.Errorf("after Cancel: %+v", tally)
	}
}

func TestBrakedDraftNeedsAttention(t *testing.T) {
	f := start(t)
	f.many("acme", 11)
	f.ahead.Store(int64(8 * 24 * time.Hour))
	f.scan()
	f.must(f.Core.Policy.Enforce(t.Context()))

	page := f.Admin.Get("/").Want(http.StatusOK, "Automatic cleanup stopped before deleting 11 sandboxes").Body
	plan := page[strings.Index(page, "/plans/p-"):]
	plan = plan[:strings.IndexByte(plan, '"')]
	f.Admin.Get(plan).Want(http.StatusOK, "Braked", "an unusual share of the fleet", "<code>reap 11</code>")
	f.submit(plan + "/cancel")
	f.Admin.Get("/").Want(http.StatusOK).Without("Automatic cleanup stopped before")
}

func TestHistoryLinksOnlyToPlansThatTheViewerMayOpen(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	own := f.reclaim(key, "just acme")
	f.Write(key, "again.txt", "again")
	f.working("globex", "other")
	shared := f.submit("/plans", "action", "reclaim")
	f.apply(shared, "everyone")

	f.Admin.Get(templates.SessionPath(key)).Want(http.StatusOK, own, shared)
	admin := f.As(auth.Admin, "acme")
	admin.Get(templates.SessionPath(key)).Want(http.StatusOK, own, "everyone").Without(shared)
	admin.Get("/events").Want(http.StatusOK, own).Without(shared)
	admin.Get(shared).Want(http.StatusNotFound)
}
