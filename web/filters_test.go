package web_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

// holdAnswers keeps the page waiting for the server until the function is called.
func holdAnswers(b *browsertest.Browser) (release func()) {
	browsertest.Eval[bool](b, `(real => {
		const gate = new Promise(open => window.release = () => (window.fetch = real, open()));
		window.waiting = 0;
		window.fetch = async (...all) => (waiting++, await gate, real(...all));
		return true;
	})(fetch)`)
	return func() { browsertest.Eval[bool](b, "release(), true") }
}

func TestAListAnswersOnlyWhatIsInItsBox(t *testing.T) {
	f := start(t)
	ada, bob := f.working("acme", "ada"), f.working("globex", "bob")
	f.Write(ada, "other.txt", "the other file")
	b := f.browse("/sessions?q=ada@")
	b.ExpectError("Failed to fetch")

	t.Log("a search that cannot be made is an error, and is made once it can be")
	f.Stop()
	b.Type("main [name=q]", "bob@")
	b.WaitText("[role=alert]", "the server cannot be reached")
	b.WaitGone("#results")
	b.Screenshots("search-failed")
	f.Restart()
	b.WaitFor(row(bob))
	b.WaitGone("[role=alert], " + row(ada))
	b.WaitLive()
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), bob, byTester)))
	b.WaitText(row(bob), "Paused")

	t.Log("keys that come before the results wait for them")
	for _, test := range []struct{ page, box, typed, selector, opens string }{
		{"/sessions", "main [name=q]", "ada@", "#session-user", "ada@acme.example"},
		{"/sessions/acme/ada/files", "[name=filter]", "other", "#preview", "the other file"},
		{"/sessions/acme/ada/files?path=/workspace/notes.txt", "[name=filter]", "other", "#preview", "the other file"},
		{"/sessions/acme/ada/files?q=notes", "main [name=q]", "other", "#preview", "the other file"},
	} {
		b.Open(f.URL + test.page)
		mark(b)
		release := holdAnswers(b)
		b.Type(test.box, test.typed+kb.ArrowDown+kb.Enter)
		b.Wait(`waiting > 0 && getComputedStyle(document.querySelector("main [inert]")).opacity === "0"`)
		expectNoReload(t, b)
		release()
		b.WaitText(test.selector, test.opens)
	}

	t.Log("a filter that is refused says why, until it is corrected")
	b.Open(f.URL + "/audit?tenant=globex")
	b.Type("[name=session]", "acme/ada")
	b.WaitText("[role=alert]", "is not one of tenant")
	b.WaitGone("#results")
	b.Choose("[name=tenant]", "")
	b.WaitText("#entries", "acme/ada")
	b.WaitGone("[role=alert]")

	t.Log("on a phone, / brings out the search box")
	b.Resize(browsertest.Narrow)
	f.visit(b, "/")
	b.Press("/ada" + kb.Enter)
	b.WaitText("#results-head", "1 match")
}

func TestARowThatLeavesItsListKeepsItsPlaceAndShowsItsState(t *testing.T) {
	f := start(t)
	keys := f.many("acme", 3)
	b := f.browse("/sessions?state=running")
	end := func(key fleet.SessionKey) { f.must(errorOf(f.Core.Sessions.End(t.Context(), key, false, byTester))) }
	const ticks = `[...document.querySelectorAll("[data-tick]")].map(e => e.value.at(-1) + (e.checked ? "x" : "")).join()`
	b.Click(row(keys[2]) + " [data-tick]")
	b.Click(row(keys[1]) + " [data-tick]")
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), keys[2], byTester)))
	b.WaitText(row(keys[2]), "Paused")
	end(keys[2]) // This changes nothing in the list, so the socket is silent.
	b.WaitText(row(keys[2]), "Ended")
	expect(t, b, ticks, "2x,1x,0")

	end(keys[1])
	end(keys[0])
	b.WaitText(row(keys[1]), "Ended")
	b.WaitText(row(keys[0]), "Ended")
	b.WaitGone(".spare")
	expect(t, b, ticks, "2x,1x,0")
	b.ClickText("Clear")
	b.WaitText("#results", "No session matches")

	t.Log("a list whose rows cannot be asked for stops telling their state")
	mine := f.working("acme", "mine")
	stray := f.stray(f.working("acme", "doubled"))
	f.stray(mine)
	f.scan()
	f.visit(b, "/sandboxes?class=duplicate")
	b.Click("[data-tick-all]")
	f.must(f.local.Delete(t.Context(), stray))
	f.scan()
	b.WaitText(`[id$="`+string(stray)+`"]`, "Not listed")
}
