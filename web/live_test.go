package web_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

func TestRowsCountsAndHistoryAreLive(t *testing.T) {
	f := start(t)
	b := f.browse("/sessions")
	b.WaitText("#results", "No sessions yet")
	mark(b)
	key := f.working("acme", "first")
	b.WaitText(row(key), "Running")
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), key, byTester)))
	b.WaitText(row(key), "Paused")
	expectNoReload(t, b)

	f.visit(b, "/")
	b.WaitText("#overview", "Nothing needs attention")
	f.stray(key)
	f.scan()
	b.WaitText("#attention", "1 duplicate sandbox")
	b.WaitText("#figures", "$365")

	f.visit(b, templates.SessionPath(key))
	f.Write(key, "report.csv", "a,b")
	b.WaitText("#history", "Write report.csv")
	b.WaitText("#session-header", "Running")

	f.visit(b, "/events?tenant=acme")
	f.working("globex", "elsewhere")
	f.working("acme", "second")
	b.WaitText("#events", "second@acme.example")
	if text := b.Text("#events"); strings.Contains(text, "globex") {
		t.Errorf("a live update dropped the filter:\n%s", text)
	}
}

func TestPageCatchesUpAfterARestartAndAHiddenTab(t *testing.T) {
	f := start(t)
	b := f.browse("/sessions")
	mark(b)

	f.Stop()
	b.WaitText("#connection", "Reconnecting")
	missed := f.working("acme", "while-down")
	f.Restart()
	b.WaitLive()
	b.WaitText(row(missed), "Running")

	// Headless Chromium never hides a tab, so the page is told as a browser would tell it.
	const hide = `Object.defineProperty(document, "hidden", {value: %t, configurable: true}), document.dispatchEvent(new Event("visibilitychange"))`
	browsertest.Eval[bool](b, fmt.Sprintf(hide, true))
	b.WaitGone(`#connection[data-state="live"]`)
	missed = f.working("acme", "while-hidden")
	browsertest.Eval[bool](b, fmt.Sprintf(hide, false))
	b.WaitLive()
	b.WaitText(row(missed), "Running")
	expectNoReload(t, b)
}

func TestEventsLeaveWorkInProgressAlone(t *testing.T) {
	f := start(t)
	var keys []fleet.SessionKey
	for i := range 30 {
		keys = append(keys, f.Session("acme", fmt.Sprintf("job-%03d", i), "", ""))
	}
	b := f.browse("/sessions")
	top := func(key fleet.SessionKey) string {
		return fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().top", row(key))
	}

	t.Log("rows stay under the pointer, and take their places once it leaves")
	b.Hover(row(keys[25]))
	before := browsertest.Eval[float64](b, top(keys[25]))
	arrival := f.Session("acme", "job-new", "", "")
	b.WaitFor(row(arrival))
	b.WaitText("#held", "1 new")
	expect(t, b, top(keys[25]), before)
	b.Hover("h1")
	b.WaitFor(row(arrival) + ":first-child")
	b.WaitGone("#held")

	t.Log("ticks, text, caret and scroll survive")
	b.Type("main [name=q]", "job")
	b.Wait(`location.search === "?q=job"`)
	b.Click(row(keys[20]) + " [data-tick]")
	b.Click(row(keys[22]) + " [data-tick]")
	b.Type("main [name=q]", "job-"+kb.ArrowLeft+kb.ArrowLeft)
	b.Wait(`location.search === "?q=job-"`)
	browsertest.Eval[bool](b, "scrollTo(0, 300), true")
	before = browsertest.Eval[float64](b, top(keys[20]))
	f.Write(keys[20], "a.txt", "a")
	b.WaitFor(row(f.Session("acme", "job-newer", "", "")))
	b.WaitText(row(keys[20]), "Running")
	expect(t, b, `[...document.querySelectorAll("[data-tick]:checked")].map(e => e.value).join()`, "acme/job-022,acme/job-020")
	expect(t, b, `document.querySelector("[data-tick-count]").textContent`, "2")
	expect(t, b, `(e => [e.name, e.value, e.selectionStart].join())(document.activeElement)`, "q,job-,2")
	expect(t, b, "scrollY", 300)
	expect(t, b, top(keys[20]), before)

	t.Log("so does an open dialog, while the page behind it goes on")
	f.visit(b, templates.SessionPath(keys[20]))
	b.ClickText("Hold…")
	b.Type("#hold [name=reason]", "half typ")
	f.Write(keys[20], "b.txt", "b")
	b.WaitText("#history", "Write b.txt")
	expect(t, b, `document.activeElement.matches("dialog:modal input") && document.activeElement.value`, "half typ")

	t.Log("and the form of a plan")
	f.visit(b, f.submit("/plans", "action", "reclaim", "tenant", "acme"))
	b.Type("[name=reason]", "half typ")
	b.Click("[name=archive]")
	browsertest.Eval[bool](b, `document.querySelector("#facts dt").textContent = "stale", true`)
	f.Session("acme", "one-more", "", "")
	b.WaitText("#facts", "Sandboxes")
	expect(t, b, `(f => [f.reason.value, f.archive.checked].join())(document.forms.apply)`, "half typ,false")
}

func TestSelectAllMeansTheRowsThatWereShown(t *testing.T) {
	f := start(t)
	keys := f.many("acme", 25)
	b := f.browse("/sessions?tenant=acme&limit=10")
	b.Click("[data-tick-all]")
	late := f.working("acme", "late")
	b.WaitText(row(late), "Running")
	b.WaitText("#results-head", "Reclaim all 26 matches")
	b.ClickText("Reclaim ticked…")

	b.WaitText("h1", "Reclaim 10 sandboxes")
	b.Type("[name=reason]", "ticket 7")
	b.Type("[name=confirm]", "reclaim 10"+kb.Enter)
	b.WaitText("#facts", "10 of 10 done")
	for i, key := range append(keys, late) {
		if shown := i >= 15 && key != late; f.session(key).IsBound() == shown {
			t.Errorf("%s: shown and ticked %t, but state %s", key, shown, f.session(key).State())
		}
	}

	f.visit(b, "/sessions?tenant=acme&limit=10")
	b.ClickText("Reclaim all 26 matches…")
	b.WaitText("h1", "Reclaim 16 sandboxes")
}

func TestUpdatesKeepToTheFilterAndThePage(t *testing.T) {
	f := start(t)
	keys := f.many("acme", 3)
	b := f.browse("/sessions?limit=2")
	rows := func(want string) {
		t.Helper()
		b.Wait(fmt.Sprintf(`[...document.querySelectorAll("#session-rows > tr")].map(e => e.id.split("/")[1]).join(" ") === %q`, want))
	}

	t.Log("rows arrive without the page being fetched")
	countFetches(b)
	f.Session("globex", "other-1", "", "")
	rows("other-1 job-002")
	expect(t, b, "fetched", 0)

	t.Log("another filter gets its own rows, and the status stays put")
	browsertest.Eval[bool](b, `document.getElementById("connection").marked = true`)
	b.Choose("[name=tenant]", "acme")
	rows("job-002 job-001")
	f.Session("acme", "job-new", "", "")
	f.Session("globex", "other-2", "", "")
	rows("job-new job-002")
	expect(t, b, `(e => e.marked && e.textContent)(document.getElementById("connection"))`, "Live")

	t.Log("a later page stays that page")
	b.ClickText("Next page")
	rows("job-001 job-000")
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), keys[0], byTester)))
	b.WaitText(row(keys[0]), "Paused")
	rows("job-001 job-000")
}
