package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/auth/oidctest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

// oidcApp is two tenants behind a real identity provider.
func oidcApp(t *testing.T) tenantPair {
	listener := servertest.Listen(t)
	idp := oidctest.Start(t, "http://"+listener.Addr().String()+"/signin/oidc/callback",
		oidctest.Account{Email: "sam@example.com", Groups: []string{"support-acme"}},
		oidctest.Account{Email: "ada@example.com", Groups: []string{"platform"}},
		oidctest.Account{Email: "guest@example.com", Groups: []string{"visitors"}})
	return twoTenants(t, servertest.Options{Listener: listener, Auth: auth.Options{RequireReason: true, OIDC: idp.Config(
		auth.GroupRule{Group: "support-acme", Role: auth.Support, Tenants: []string{"acme"}},
		auth.GroupRule{Group: "platform", Role: auth.Admin, Tenants: []string{"*"}},
	)}})
}

func oidcLogIn(b *browsertest.Browser, email string) {
	b.ClickText("Continue with single sign-on")
	b.Type("#username", email)
	b.Type("#password", oidctest.Password)
	b.ClickText("Login")
}

func accessLook(b *browsertest.Browser, name string) {
	b.CheckAccessible()
	b.Screenshots(name)
}

func TestSupportSignsInAndAnAdminFindsTheViewInTheAudit(t *testing.T) {
	b, app := browsertest.New(t), oidcApp(t)
	b.Open(app.URL + "/sessions")
	oidcLogIn(b, "guest@example.com")
	b.WaitText(".callout", "in no group that may use Sandboard")
	accessLook(b, "signin-refused")

	// A link to a line outlasts the trip to the identity provider, and the question that follows.
	app.Write(fleet.SessionKey{Tenant: "acme", ID: "chat-1"}, "job.log", numberedLines(3000))
	b.Open(app.URL + ownSession + "/files?path=/workspace/job.log#L1500")
	oidcLogIn(b, "sam@example.com")
	b.Type(`#give-reason [name=reason]`, " \r")
	b.WaitFor("#refusal")
	b.Type(`#give-reason [name=reason]`, "Ticket 4820\r")
	wantLineInView(b, 1500)
	b.WaitText("#reason-in-force", "Ticket 4820")
	b.ClickText("Change…")
	b.Type("#change-reason [name=reason]", "Ticket 4821\r")
	b.WaitText("#reason-in-force", "Ticket 4821")
	wantLineInView(b, 1500)
	accessLook(b, "reason-in-force")
	b.Open(app.URL + "/sessions?q=dana")
	b.WaitText("main", "Quarterly report for acme")
	if text := b.Text("body"); strings.Contains(text, hiddenMark) || strings.Contains(text, "Reclaim") || strings.Contains(text, "Audit") {
		t.Errorf("support is shown too much:\n%s", text)
	}
	b.ClickText("Quarterly report for acme")
	b.Click(`a[href$="/chat-1/files"]`)
	b.ClickText("notes.txt")
	b.WaitText("main", guardedContent)

	if status := b.Open(app.URL + "/sessions/zebra/zebra-chat-1"); status != http.StatusNotFound {
		t.Errorf("another tenant's session: status %d", status)
	}
	const reclaim = `fetch("/plans", {method: "POST", body: new URLSearchParams("action=reclaim&tenant=acme")}).then(r => r.status)`
	if status := browsertest.Eval[int](b, reclaim); status != http.StatusForbidden {
		t.Errorf("reclaim: status %d", status)
	}
	b.Click("#account summary")
	b.ClickText("Sign out")
	b.WaitText(".callout", "You are signed out")

	oidcLogIn(b, "ada@example.com")
	b.WaitFor("#account")
	b.Open(app.URL + ownSession)
	b.WaitText("#lookers", "Ticket 4821")
	b.ClickThrough("Records", "Audit")
	b.WaitText("#entries", "access.refused")
	accessLook(b, "audit")
	b.Type("[name=actor]", "sam@example.com")
	b.Type("[name=session]", "acme/chat-1")
	b.Choose("[name=action]", "looks")
	b.Wait(`location.search.includes("looks") && [...document.querySelectorAll("#entries > li")].map(e => e.innerText.match(/\w+\.(log|txt)|Ticket \d+/g).join(" ")).join() ===
		"notes.txt Ticket 4821,job.log Ticket 4821,job.log Ticket 4820,job.log Ticket 4820"`)
	b.WaitText("#entries", "/workspace/notes.txt")
	for format, want := range map[string]string{
		"csv":   ",sam@example.com,file.viewed,acme,chat-1,/workspace/notes.txt,Ticket 4821,127.0.0.1,",
		"jsonl": `"reason":"Ticket 4821"`,
	} {
		export := browsertest.Eval[string](b, `fetch(document.querySelector('a[href*="format=`+format+`"]').href).then(r => r.text())`)
		if strings.Count(export, "sam@example.com") != 4 || !strings.Contains(export, want) {
			t.Errorf("the export is %s", export)
		}
	}
	b.ClickThrough("Records", "Access")
	b.WaitText("#sso", "support-acme")
	b.Screenshots("access-sso")

	// An export after the sign-in has ended leads to the sign-in and back, and saves no page as a file.
	b.Open(app.URL + "/audit?action=looks")
	downloads := b.Downloads()
	app.Admin.Form("/access/remove", "name", "ada@example.com").Want(http.StatusSeeOther)
	b.ClickText("Export CSV")
	b.WaitText(".callout", "Your sign-in has ended")
	b.Screenshots("signin-ended")
	oidcLogIn(b, "ada@example.com")
	b.Wait(`location.pathname + location.search === "/audit?action=looks"`)
	b.ClickText("Export CSV")
	wantDownloaded(t, downloads, "audit-*.csv")
}

func TestAdminInvitesAndRevokesInTheBrowser(t *testing.T) {
	b, app := browsertest.New(t), notesOnly(t, servertest.Options{})
	b.Open(app.AdminLink())
	b.ClickThrough("Records", "Access")
	b.ClickText("New token")
	b.Type("[name=name]", "Chat backend")
	b.Type("[name=tenants]", "acme, *\r")
	b.WaitText("[name=tenants] ~ #refusal", "both * and names")
	accessLook(b, "access-token-form")
	b.Choose("[name=days]", "90")
	b.Type("[name=tenants]", "acme, globex\r")
	token := b.Text("#secret")
	accessLook(b, "access-token")
	app.Bearer(token).Get(ownSessionAPI).Want(http.StatusOK)

	b.ClickText("Done")
	b.ClickText("Invite someone")
	b.Type("[name=name]", "sam@example.com")
	b.Click("[value=support]")
	b.Type("[name=tenants]", "Acme\r")
	b.WaitText("#unknown-tenants", "Did you mean “acme”?")
	b.Screenshots("access-unknown-tenant")
	b.ClickText("Correct it")
	b.Type("[name=tenants]", "acme\r")
	link := b.Text("#secret")
	b.Screenshots("access-link")
	b.ClickText("Done")
	b.WaitText("#people", "Link not used yet")
	accessLook(b, "access")
	if strings.Contains(browsertest.Eval[string](b, "document.documentElement.outerHTML"), token) {
		t.Error("the token is shown a second time")
	}

	b.ClickText("Revoke")
	b.WaitText("dialog", "Chat backend")
	b.Screenshots("access-revoke")
	b.ClickText("Revoke")
	b.WaitText("#tokens", "No tokens")
	app.Bearer(token).Get(ownSessionAPI).Want(http.StatusUnauthorized)

	b.Open(link)
	b.WaitText("#replaces", "signed in as admin")
	accessLook(b, "invitation")
	b.ClickText("Accept and sign in")
	b.WaitFor(`#account summary[title="sam@example.com"]`)
	b.WaitLive()
	app.Admin.Form("/access/remove", "name", "sam@example.com").Want(http.StatusSeeOther)
	b.WaitText("h1", "Sign in") // The open page finds out by itself.
	b.Screenshots("signin")
}
