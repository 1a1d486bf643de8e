package web_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

func (f *fixture) reconfigure(edit func(*fleet.Settings)) {
	f.t.Helper()
	settings := f.Core.Config.InForce()
	edit(&settings)
	f.must(f.Core.Config.Replace(f.t.Context(), settings, fleet.Event{Type: fleet.EventConfigReloaded, Actor: servertest.Tester}))
}

func (f *fixture) pass(d time.Duration) {
	f.t.Helper()
	f.ahead.Add(int64(d))
	f.scan()
	f.must(f.Core.Policy.Enforce(f.t.Context()))
	f.must(f.Core.ResumeUnfinished(f.t.Context()))
}

func TestAReapedSessionTellsTheLimitOfItsTimeAndWhenItsFilesWent(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	f := start(t)
	page := templates.SessionPath(f.working("acme", "chat"))
	f.pass(8 * day)
	f.reconfigure(func(s *fleet.Settings) { s.Policy.ReapAfter = 90 * day })
	f.Admin.Get(page).Want(http.StatusOK, "the limit was 7 d", "?archive=")

	f.pass(31 * day)
	f.Admin.Get(page).Want(http.StatusOK, "No longer kept", "Its files were kept until").Without("None to save")
	_, plan, _ := strings.Cut(f.Admin.Get(page).Body, `href="/plans/`)
	plan, _, _ = strings.Cut(plan, `"`)
	for _, path := range []string{page, "/", "/events", "/plans/" + plan} {
		f.Admin.Get(path).Want(http.StatusOK).Without("?archive=")
	}
}

func withEdge(s *fleet.Settings) {
	s.Providers = append(s.Providers[:1:1], sandbox.NamedProvider{Name: "edge", Provider: providertest.NewMemory()})
}

func TestPlansCountSessionsAndEndTheirUndoAtAnErasure(t *testing.T) {
	t.Parallel()
	f := start(t)
	twice := f.Session("acme", "twice", "", "")
	f.stray(twice)
	f.stray(twice)
	f.Admin.Get(f.submit("/plans", "action", "recover")).Want(http.StatusOK, "Recover 1 session from 2 sandboxes")

	f.reconfigure(withEdge)
	keys := f.many("globex", 2)
	move := f.submit("/plans", "action", "move", "to", "edge", "tenant", "globex")
	f.apply(move, "drain")
	f.apply(f.submit("/plans", "action", "erase", "pick", "session", "session", keys[0].String()), "asked for")
	f.apply(f.submit(move+"/undo"), "back")
	f.Admin.Get(move).Want(http.StatusOK, "This plan was undone: 1 of 2 moved back", "The rest have been erased").Without(move + "/undo")
}

func TestAnOpenPageDrainsIntoAProviderThatAReloadBrings(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.working("acme", "chat")
	b := f.browse("/providers")
	f.reconfigure(withEdge)
	f.scan()
	b.Click(`[commandfor="drain-local"]`)
	b.ClickText("Cordon and preview")
	b.WaitText("h1", "to edge")
}

func TestAnInvitationReplacesTheLastAndNeverLocksItsMakerOut(t *testing.T) {
	t.Parallel()
	f := start(t)
	first, second := f.Invite("sam", auth.Support), f.Invite("sam", auth.Support)
	signIn := func(link string) int {
		_, token, _ := strings.Cut(link, "?token=")
		return f.Anonymous().Form(auth.SignInPath, "token", token).Status
	}
	if old, last := signIn(first), signIn(second); old == http.StatusSeeOther || last != http.StatusSeeOther {
		t.Errorf("the first link gave %d, and the second %d", old, last)
	}
	ada := f.Person("ada", auth.Admin)
	ada.Form("/access/invite", "name", "Ada", "role", "viewer", "tenants", "*").Want(http.StatusBadRequest, "would sign you out")
	ada.Get("/access").Want(http.StatusOK)
}

func TestTheMenusOfASessionsPageOnAPhone(t *testing.T) {
	t.Parallel()
	f := start(t)
	b := f.browse(templates.SessionPath(f.working("acme", "chat")))
	b.Click("#more summary")
	b.WaitText("#more", "Can be undone")
	b.CheckAccessible()
	b.Screenshots("session-menu")

	b.Resize(390)
	b.Reload()
	for range 10 {
		if b.Press(kb.Tab); browsertest.Eval[bool](b, `document.activeElement.matches("#account summary")`) {
			return
		}
	}
	t.Error("Tab never reaches the account menu")
}

func TestALinesLinkByKeyboardNoticesARotatedLog(t *testing.T) {
	t.Parallel()
	f := start(t)
	key := f.working("acme", "chat")
	f.Write(key, "job.log", "one\ntwo\nthree\n")
	b := f.browse("/")
	b.Open(f.URL + templates.SessionPath(key) + "/files?path=/workspace/job.log")
	browsertest.Eval[bool](b, `document.querySelector("#contents").focus(), true`)
	b.Press(kb.Enter + kb.ArrowDown + kb.Enter)
	b.WaitText(":target", "two")
	b.Wait(`location.search.includes("was=")`)
	b.Reload()
	expect(t, b, `document.querySelector("#line-changed").hidden`, true)
	f.Write(key, "job.log", "four\nfive\nsix\n")
	b.Reload()
	b.WaitText("#line-changed", "The file has changed")

	f.Write(key, "empty.log", "")
	b.Open(f.URL + templates.SessionPath(key) + "/files?path=/workspace/empty.log")
	b.ClickText("Follow")
	b.WaitText("#file-position", "Following")
	f.Write(key, "empty.log", strings.Repeat("a line\n", 8000)+"the last\n")
	b.WaitText("#lines", "the last")
	b.ClickText("Start")
	b.WaitText("#file-position", "Lines 1–")
}
