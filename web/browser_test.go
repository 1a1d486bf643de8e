package web_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/server/ui"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

// shortDemo has a tour of two stops, and one trouble that the test supplies.
type shortDemo struct{ cause func() string }

func (*shortDemo) Tour() []ui.TourStep {
	return []ui.TourStep{{Title: "Find", Text: "Search here.", Path: "/sessions?q=mine"}, {Title: "Follow", Text: "All is live.", Path: "/events"}}
}

func (*shortDemo) Troubles() []ui.Trouble {
	return []ui.Trouble{{ID: "leak", Label: "Leak a sandbox", Text: "A duplicate appears."}}
}

func (d *shortDemo) Cause(context.Context, string) (string, error) { return d.cause(), nil }
func (*shortDemo) SupportTenant() fleet.Tenant                     { return "acme" }

func (d *shortDemo) use(opts *servertest.Options) { opts.Demo = d }

func TestEveryPageIsAccessible(t *testing.T) {
	f := start(t, new(shortDemo).use, watching(true))
	b := f.browse("/")
	check := func(name string) {
		t.Helper()
		b.CheckAccessible()
		b.Screenshots(name)
	}
	check("welcome")

	// Long names show whether a page can be made to scroll sideways.
	long := strings.Repeat("w", 100)
	key := f.Session("tenant-"+long, "session-"+long, long+"@example.com", "Title "+long)
	f.Write(key, long+".txt", "text")
	done := f.reclaim(key, "Reason "+long)
	f.Write(key, "again.txt", "text")
	f.needCommands()
	_, _, err := f.Core.Commands.Exec(t.Context(), key, sandbox.Command{Line: "echo " + long + "; false"}, servertest.Tester)
	f.must(err)
	before, err := f.Core.Checkpoints.Take(t.Context(), key, "Name "+long, fleet.Cause{Actor: servertest.Tester})
	f.must(err)
	f.Write(key, "again.txt", "text\n"+long+long+"\n")
	f.Write(key, long+"/"+long+".bin", "\x00")
	after, err := f.Core.Checkpoints.Take(t.Context(), key, "", fleet.Cause{Actor: servertest.Tester})
	f.must(err)
	f.stray(key)
	f.orphan("acme", "over")
	f.plant(sandbox.Labels{"org": "acme", "chat": "theirs"})
	f.lose(f.working("acme", "lost"))
	f.working("acme", "mine")
	session := templates.SessionPath(key)
	f.submit(session+"/hold", "days", "7", "reason", long)
	draft := f.submit("/plans", "action", "reclaim")
	f.faults.Before(providertest.OpList, providertest.Fail(errors.New("no answer from "+long)))
	f.scan()

	for _, page := range []struct{ name, path string }{
		{"overview", "/"}, {"sandboxes", "/sandboxes"}, {"plans", "/plans"}, {"draft", draft}, {"done", done},
		{"commands", session + "/commands"}, {"long-checkpoints", session + "/checkpoints"}, {"versions", session + "/versions?path=/workspace/again.txt"},
		{"unified", session + "/diff?to=" + string(after.ID)}, {"split", session + "/diff?view=split&to=" + string(after.ID)}, {"no-diff", session + "/diff"},
		{"rewind", session + "/rewind?checkpoint=" + string(before.ID)}, {"as-of", session + "/files?archive=" + string(before.ID)},
		{"token", "/access/token"}, {"missing", "/sessions/acme/" + long}, {"events", "/events?tour=2"},
	} {
		b.Open(f.URL + page.path)
		check(page.name)
	}
	f.faults.Heal()
	f.visit(b, "/providers?tour=end")
	b.ClickText("Run check")
	b.WaitFor("#check")
	check("providers")
	f.visit(b, "/sessions")
	b.Click("[data-tick]")
	b.ClickText("Cause trouble")
	check("sessions")
	f.visit(b, session)
	check("session")
	b.ClickText("End session…")
	check("dialog")
}

func TestKeyboardCopyingAndBack(t *testing.T) {
	f := start(t)
	f.working("acme", "mine-1")
	f.working("acme", "mine-2")
	f.Session("acme", "other", "", "")
	b := f.browse("/")
	b.Press("/mine" + kb.Enter)
	b.WaitText("#results-head", "2 matches")
	b.Press("/" + kb.ArrowDown + kb.ArrowDown + "x")
	expect(t, b, `document.querySelector("[data-tick]:checked").value`, "acme/mine-1")
	b.Press("xk/mine-2")
	b.WaitText("#results-head", "1 match")
	b.Press(kb.ArrowDown + kb.Enter)
	b.WaitText("h1", "Work on mine-2")

	browsertest.Eval[bool](b, `navigator.clipboard.writeText = async (text) => { window.copied = text }, true`)
	b.Click(".crumbs .copy")
	b.WaitText("#toast", "Copied")
	expect(t, b, "copied", "mine-2")
	b.ClickText("Copy for ticket")
	b.Wait(`copied.startsWith("Session: acme/mine-2\n") && copied.includes("was created on local")`)
	b.WaitText("#facts", "Paused if idle, in 1")

	b.ClickText("End session…")
	expect(t, b, "document.activeElement.name", "reason")
	b.Press(kb.Escape)
	b.WaitGone("dialog")

	b.Back()
	b.WaitText("#results-head", "1 match")
	b.Wait(`location.search === "?q=mine-2" && document.querySelector("main [name=q]").value === "mine-2"`)
	b.WaitLive()
}

func TestPagesWorkWithoutScripts(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	f.working("globex", "other")
	b := f.browse("/")
	b.DisableScripts()
	b.Open(f.URL + "/sessions")
	b.Type("main [name=q]", "mine@")
	b.ClickText("Apply")
	b.WaitText("#results-head", "1 match")
	b.Click("[data-tick]")
	b.ClickText("Reclaim ticked…")
	b.Type("[name=reason]", "ticket 7"+kb.Enter)
	f.until("the sandbox is reclaimed", func() bool { return !f.session(key).IsBound() })
	b.ClickText("Work on mine")
	b.ClickText("End session…")
	b.Type("#end [name=reason]", "asked to"+kb.Enter)
	b.WaitText("#session-header", "Ended")
}

func TestDemoBar(t *testing.T) {
	demo := &shortDemo{}
	f := start(t, demo.use)
	key := f.working("acme", "mine")
	demo.cause = func() string {
		f.stray(key)
		f.scan()
		return "/sandboxes?class=duplicate"
	}
	b := f.browse("/")
	b.WaitText("#demo", "sample data")
	b.ClickText("Take the tour")
	b.ClickText("1. Find")
	b.ClickText("Work on mine")
	b.WaitText("h1", "Work on mine")
	b.WaitText("#tour", "1 of 2")
	b.ClickText("Next stop")
	b.WaitText("h1", "Events")
	b.ClickText("End the tour")
	b.WaitGone("#tour")

	b.ClickText("Cause trouble")
	b.ClickText("Leak a sandbox")
	b.WaitText("#sandboxes", "Its session uses another sandbox")
	b.ClickText("Role: admin")
	b.Click("[value=support]")
	b.WaitText("#demo", "Role: support")
	if n := b.Count("#demo-trouble, #demo-tour, #tour"); n > 0 {
		t.Errorf("support is offered %d parts of the demo that name other tenants", n)
	}
}
