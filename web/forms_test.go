package web_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

func requiringReasons(opts *servertest.Options) { opts.Auth.RequireReason = true }

// formValues lists what a form would send, without the fields that are not typed.
func formValues(form string) string {
	return fmt.Sprintf(`[...document.getElementById(%q).elements].filter(e => e.name && e.type !== "hidden")
		.map(e => [e.name, e.value, e.checked]).join("; ")`, form)
}

func TestEveryFormComesBackWithItsErrorAtTheField(t *testing.T) {
	f := start(t, requiringReasons)
	f.needCommands()
	key := f.working("acme", "mine")
	f.many("globex", fleet.LargePlan)
	saved, err := f.Core.Checkpoints.Take(t.Context(), key, "", byTester)
	f.must(err)
	f.Write(key, "notes.txt", "changed")
	run, _, err := f.Core.Commands.Start(t.Context(), key, sandbox.Command{Line: "sleep 300", Background: true}, servertest.Tester)
	f.must(err)
	session, b := templates.SessionPath(key), f.browse("/")
	blank := map[string]string{"reason": "   "}
	for _, test := range []struct {
		page, opens, form string
		types             map[string]string
		ticks             string
		field, says       string
	}{
		{session + "/files?path=/workspace/notes.txt", "", "give-reason", blank, "", "reason", "Reason is required"},
		{session, "Hold…", "hold-form", map[string]string{"days": "30", "reason": " "}, "", "reason", "Reason is required"},
		{session, "Stop…", "stop-" + string(run.ID) + "-form", blank, "signal", "reason", "Reason is required"},
		{session + "/terminal", "", "open-terminal", blank, "", "reason", "Reason is required"},
		{session + "/diff?to=" + string(saved.ID), "Fork…", "fork-form", map[string]string{"id": "mine", "reason": "a copy"}, "", "id", "exists already"},
		{f.submit("/plans", "action", "reclaim", "tenant", "globex"), "", "apply", map[string]string{"reason": "<T-7>", "confirm": "yes"}, "archive", "confirm", `type "reclaim 10"`},
		{"/access/invite", "", "grant", map[string]string{"name": "lee", "tenants": "a/b"}, "", "tenants", "may hold only"},
		{"/access/token", "", "grant", map[string]string{"name": "policy", "tenants": "acme"}, "format", "name", "is reserved"},
	} {
		form := "#" + test.form
		b.Open(f.URL + test.page)
		address := b.URL()
		if test.opens != "" {
			b.ClickText(test.opens)
		}
		for name, text := range test.types {
			b.Type(form+" [name="+name+"]", text)
		}
		if test.ticks != "" {
			b.Click(form + " [name=" + test.ticks + "]")
		}
		sent := browsertest.Eval[string](b, formValues(test.form))
		b.Click(form + " .primary")
		b.WaitText(fmt.Sprintf("%s [name=%s][aria-invalid]:focus ~ #refusal", form, test.field), test.says)
		expect(t, b, formValues(test.form), sent)
		expect(t, b, `document.querySelector("dialog:modal") !== null`, test.opens != "")
		expect(t, b, "decodeURIComponent(location.href)", browsertest.Eval[string](b, fmt.Sprintf("decodeURIComponent(%q)", address)))
		b.Screenshots("refused-" + strings.Split(test.form, "-")[0])

		switch test.form {
		case "give-reason":
			b.Type("[name=reason]", "T-1"+kb.Enter)
			b.WaitText("#preview", "changed")
		case "apply":
			// The page is still live, and an update leaves the refusal alone.
			b.CheckAccessible()
			browsertest.Eval[bool](b, `document.querySelector("#facts dt").textContent = "stale", true`)
			f.Session("acme", "one-more", "", "")
			b.WaitText("#facts", "Sandboxes")
			b.WaitText("#refusal", test.says)
		}
	}

	t.Log("an error of no field's tops its form, and one whose form has gone tops the page")
	f.visit(b, session+"/checkpoints")
	b.ClickText("Save now…")
	f.must(errorOf(f.Core.Sessions.End(t.Context(), key, false, byTester)))
	b.Type("#take [name=name]", "late"+kb.Enter)
	b.WaitText("#refusal", "ended")
	f.visit(b, "/plans")
	b.ClickText("New plan…")
	b.Click("[value=reap]")
	b.Choose("dialog [name=tenant]", "globex")
	browsertest.Eval[bool](b, `document.querySelector("dialog [name=provider]").selectedOptions[0].value = "gone", true`)
	b.ClickText("Preview")
	b.WaitText("dialog:modal #refusal", `"gone" is not configured`)
	expect(t, b, `(f => [f.elements.action.value, f.tenant.value].join())(document.forms["new-plan-form"])`, "reap,globex")

	t.Log("none of it needs scripts")
	b.DisableScripts()
	b.Open(f.URL + "/sessions/globex/job-000")
	b.ClickText("Hold…")
	b.Type("#hold [name=reason]", " "+kb.Enter)
	b.WaitText("#hold #refusal", "Reason is required")
	b.Screenshots("refused-without-scripts")
	b.Type("#hold [name=reason]", "legal case"+kb.Enter)
	b.WaitText("#summary", "On hold until")
}

var formTag = regexp.MustCompile(`(?s)<form [^>]*method="post".*?</form>`)

// A form that does not say where it came from could only answer with an error page.
func TestEveryFormThatIsFilledInCanComeBack(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	saved, err := f.Core.Checkpoints.Take(t.Context(), key, "", byTester)
	f.must(err)
	session, visible, forms := templates.SessionPath(key), regexp.MustCompile(`<select|<textarea|<input (?:[^t]|type="[^h])`), 0
	for _, path := range append(pagesOf(key), "/tenants", "/tenants/acme", "/access", "/access/token", "/access/invite", f.submit("/plans", "action", "reclaim"),
		session+"/terminal", session+"/diff?to="+string(saved.ID), session+"/rewind?checkpoint="+string(saved.ID), session+"/versions?path=/workspace/notes.txt") {
		for _, form := range formTag.FindAllString(f.Admin.Get(path).Want(http.StatusOK).Body, -1) {
			if !visible.MatchString(form) {
				continue
			}
			if forms++; !strings.Contains(form, templates.FormPage) {
				t.Errorf("%s has a form that does not use templates.Form: %.200s", path, form)
			}
		}
	}
	if forms < 12 {
		t.Errorf("only %d forms were found", forms)
	}
}

func TestReloadingAResultRepeatsNothing(t *testing.T) {
	f := start(t)
	b := f.browse("/")
	for _, scripts := range []bool{true, false} {
		if !scripts {
			b.DisableScripts()
		}
		for page, kind := range map[string]auth.Kind{"/access/token": auth.KindToken, "/access/invite": auth.KindLink} {
			name := fmt.Sprint("made-", scripts)
			b.Open(f.URL + page)
			b.Type("[name=name]", name)
			b.Type("[name=tenants]", "*"+kb.Enter)
			b.WaitFor("#secret")
			b.Reload()
			b.WaitText("h1", "Access")
			made, err := f.Auth.Credentials(t.Context(), kind)
			f.must(err)
			if want := map[bool]int{true: 1, false: 2}[scripts]; len(made) != want {
				t.Errorf("with scripts %t there are %d of kind %s, want %d", scripts, len(made), kind, want)
			}
		}
		f.faults.ResetCalls()
		b.Open(f.URL + "/providers")
		b.ClickText("Run check")
		b.WaitFor("#check")
		b.Reload()
		b.WaitGone("#check")
		if creates := f.faults.Calls(providertest.OpCreate); creates != 1 {
			t.Errorf("with scripts %t the check ran %d times", scripts, creates)
		}
	}
	b.WaitText("#toast", "has not been repeated")
}
