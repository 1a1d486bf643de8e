package web_test

import (
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/web/templates"
)

func TestSessionActions(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	page := templates.SessionPath(key)
	f.Admin.Get(page).Want(http.StatusOK, "Paused if idle", "pause_after: 15m", "A file was written", "Write notes.txt")

	for _, step := range []struct {
		action string
		fields []string
		state  fleet.SessionState
		shows  string
	}{
		{"pause", nil, fleet.SessionPaused, "Archived and reaped if idle"},
		{"resume", nil, fleet.SessionRunning, "It was resumed"},
		{"pause", nil, fleet.SessionPaused, "Wake…"},
		{"wake", []string{"minutes", "10"}, fleet.SessionRunning, "Paused again"},
		{"hold", []string{"days", "3", "reason", "legal case"}, fleet.SessionRunning, "Lift hold"},
		{"lift-hold", nil, fleet.SessionRunning, "The hold was lifted"},
		{"end", []string{"reason", "asked to"}, fleet.SessionEnded, "The session ended"},
	} {
		if to := f.submit(page+"/"+step.action, step.fields...); to != page {
			t.Errorf("%s leads to %s", step.action, to)
		}
		if state := f.session(key).State(); state != step.state {
			t.Errorf("after %s the session is %s, want %s", step.action, state, step.state)
		}
		f.Admin.Get(page).Want(http.StatusOK, step.shows)
	}
}

func TestSessionSaysWhereItsFilesWent(t *testing.T) {
	f := start(t)
	key, lost := f.working("acme", "mine"), f.working("acme", "lost")
	page := templates.SessionPath(key)
	f.lose(lost)
	f.reclaim(key, "trial ended")
	f.Admin.Get(templates.SessionPath(lost)).Want(http.StatusOK, "Its sandbox vanished at the provider", "There is no checkpoint of its files")
	f.Admin.Get(page).Want(http.StatusOK, "Its sandbox was reclaimed", "By admin", "trial ended", "Open the archived files")

	archives, err := f.DB.CheckpointsOf(t.Context(), key)
	f.must(err)
	f.Admin.Get(page+"/archives").Want(http.StatusOK, "1 file, 13 B", "in 30 d", string(archives[0].ID))
	f.submit(page+"/restore", "archive", string(archives[0].ID))
	f.Admin.Get("/api/v1/tenants/acme/sessions/mine/file?path=/workspace/notes.txt").Want(http.StatusOK, "notes of mine")
	f.submit(page+"/purge", "reason", "erasure request")
	f.Admin.Get(page+"/archives").Want(http.StatusOK, "No checkpoints")
}

func TestTicketIsPlainTextThatATitleCannotForge(t *testing.T) {
	f := start(t)
	key := f.Session("acme", "mine", "ada@acme.example", "<b>Report</b>")
	f.Write(key, "a.txt", "a")
	f.reclaim(key, "trial ended\nState: running")
	page := templates.SessionPath(key)
	reply := f.As(auth.Support, "acme").Get(page+"/ticket").Want(http.StatusOK,
		"Session: acme/mine\n", "Title: <b>Report</b>\n", "User: ada@acme.example\n", "\nState: released", "Newest archive: ",
		"Link: "+f.URL+page, "trial ended State: running").Without("\nState: running")
	if kind := reply.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/plain") {
		t.Errorf("the ticket is %s", kind)
	}
	f.Admin.Get(page).Want(http.StatusOK, "&lt;b&gt;Report").Without("<b>Report")
}

func TestCommandsAreListedWithoutTheirEnvironment(t *testing.T) {
	f := start(t)
	f.needCommands()
	key := f.working("acme", "mine")
	f.Admin.Do(http.MethodPost, "/api/v1/tenants/acme/sessions/mine/exec", `{"command": "echo '<i>' $KEY; exit 3", "env": {"KEY": "hunter2"}}`).
		Want(http.StatusOK, "hunter2")
	page := templates.SessionPath(key)
	f.As(auth.Support, "acme").Get(page+"/commands").Want(http.StatusOK, "&lt;i&gt;", "Exit 3").Without("hunter2")
	viewer := f.As(auth.Viewer, "acme")
	viewer.Get(page + "/commands").Want(http.StatusForbidden)
	viewer.Get(page).Want(http.StatusOK, "A command", "Exit 3").Without("$KEY", page+"/commands")
}

func TestWatchedSessionOffersNoChange(t *testing.T) {
	for _, allowReclaim := range []bool{false, true} {
		f := start(t, watching(allowReclaim))
		f.plant(sandbox.Labels{"org": "acme", "chat": "theirs", "who": "ada@acme.example"})
		f.scan()
		f.Admin.Get("/sessions?q=ada@").Want(http.StatusOK, "theirs", "Watched")
		page := f.Admin.Get("/sessions/acme/theirs").Want(http.StatusOK, "Another program owns this session").
			Without("/pause", "Hold…", "End session")
		if offered := strings.Contains(page.Body, "Reclaim…"); offered != allowReclaim {
			t.Errorf("allow_reclaim is %t, but Reclaim is offered: %t", allowReclaim, offered)
		}
	}
}

func TestLookingChangesNothing(t *testing.T) {
	f := start(t)
	running, paused := f.working("acme", "running"), f.working("acme", "paused")
	fresh := f.Session("acme", "fresh", "", "")
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), paused, byTester)))
	f.scan()
	f.ahead.Store(int64(time.Hour))
	f.faults.ResetCalls()
	for _, key := range []fleet.SessionKey{running, paused, fresh} {
		for _, path := range pagesOf(key) {
			f.Admin.Get(path).Want(http.StatusOK)
		}
	}
	if calls := f.faults.Calls(providertest.AnyOp); calls > 0 {
		t.Errorf("the pages called the provider %d times, so one that is down would slow them", calls)
	}
	f.must(f.Core.Policy.Enforce(t.Context()))
	if state := f.session(running).State(); state != fleet.SessionPaused {
		t.Errorf("an idle session that was only looked at is %s", state)
	}
}

// pagesOf lists the pages that every role may open, with one session's.
func pagesOf(key fleet.SessionKey) []string {
	session := templates.SessionPath(key)
	return []string{"/", "/sessions", "/sandboxes", "/plans", "/events", "/providers", session, session + "/archives"}
}

func TestRolesGetOnlyTheirButtonsAndTenants(t *testing.T) {
	f := start(t, func(opts *servertest.Options) {
		policy := fleet.DefaultPolicy()
		policy.Tenants = map[fleet.Tenant]fleet.Rules{"globex": policy.Rules}
		opts.Policy = &policy
	})
	key := f.working("acme", "mine")
	plan := f.reclaim(key, "tidying")
	f.Write(key, "again.txt", "again")
	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), key, byTester)))
	f.stray(key)
	f.reclaim(f.working("globex", "other"), "globex left")
	f.orphan("globex", "over")
	foreign := f.plant(sandbox.Labels{"owner": "someone else"})
	f.scan()

	all := func(client *servertest.Client) (html string) {
		for _, path := range append(pagesOf(key), plan) {
			html += client.Get(path).Want(http.StatusOK).Body
		}
		return html
	}
	admins := []string{"Scan now", "Reap…", "Reclaim…", "Resume", "Hold…", "End session", "Restore…", "Purge all…", "Undo…", "New plan…", "data-tick"}
	owners := []string{"Run check", "globex", string(foreign), `href="/access"`}
	everything := append(append([]string{"Wake…"}, admins...), owners...)
	for name, role := range map[string]struct {
		client *servertest.Client
		sees   int
	}{
		"viewer":          {f.As(auth.Viewer, "acme"), 0},
		"support":         {f.As(auth.Support, "acme"), 1},
		"admin of tenant": {f.As(auth.Admin, "acme"), 1 + len(admins)},
		"admin of all":    {f.Admin, len(everything)},
	} {
		html := all(role.client)
		for i, text := range everything {
			if has, want := strings.Contains(html, text), i < role.sees; has != want {
				t.Errorf("%s sees %q: %t, want %t", name, text, has, want)
			}
		}
	}
}

func TestEveryTabOfASessionNamesItsUser(t *testing.T) {
	f := start(t, requiringReasons)
	f.needCommands()
	key := f.working("acme", "mine")
	saved, err := f.Core.Checkpoints.Take(t.Context(), key, "", byTester)
	f.must(err)
	run, _, err := f.Core.Commands.Start(t.Context(), key, sandbox.Command{Line: "true"}, servertest.Tester)
	f.must(err)
	header, session := regexp.MustCompile(`(?s)id="session-header".*?<nav class="tabs"`), templates.SessionPath(key)
	for _, who := range []*servertest.Client{f.Admin, f.Person("not yet asked why", auth.Admin)} {
		for _, tab := range []string{
			"", "/files", "/files?path=/workspace/notes.txt", "/files?q=notes", "/files/zip", "/commands", "/commands/" + string(run.ID), "/checkpoints",
			"/diff", "/versions?path=/workspace/notes.txt", "/rewind?checkpoint=" + string(saved.ID), "/terminal",
		} {
			if page := who.Get(session + tab).Body; !strings.HasPrefix(page, "PK") && !strings.Contains(header.FindString(page), ">mine@acme.example<") {
				t.Errorf("%q does not name the user: %.500s", tab, header.FindString(page))
			}
		}
	}
}

func TestAnIdleReapSaysWhyUntilWhenAndWhatWasLeftOut(t *testing.T) {
	f := start(t, func(opts *servertest.Options) {
		var err error
		if opts.Archiver, err = archive.New(archive.Options{Dir: t.TempDir(), Exclude: []string{"node_modules"}}); err != nil {
			t.Fatal(err)
		}
	})
	key := f.working("acme", "mine")
	f.Write(key, "app/node_modules/left/index.js", "installed")
	f.ahead.Store(int64(9 * 24 * time.Hour))
	f.scan()
	f.must(f.Core.Policy.Enforce(t.Context()))
	f.until("it is reaped", func() bool { return strings.Contains(f.Admin.Get("/events").Body, "it was idle") })
	archives, err := f.DB.CheckpointsOf(t.Context(), key)
	f.must(err)

	page, support := templates.SessionPath(key), f.As(auth.Support)
	why, until := "It had been idle for 9 d, and the limit was 7 d (reap_after).", "It is kept until "+templates.Exact(archives[0].Created.Add(30*24*time.Hour))
	support.Get(page+"/ticket").Want(http.StatusOK, "reaped for idleness", why, until, "Left out of it: app/node_modules\n")
	support.Get(page).Want(http.StatusOK, why, until)
	const leftOut = "app/node_modules was not saved: it is excluded by the pattern node_modules"
	support.Get(page+"/files").Want(http.StatusOK, "Left out: ", ">app/node_modules<")
	support.Get(page+"/files?path=/workspace/app/node_modules").Want(http.StatusNotFound, leftOut).Without("is empty")
	support.Get(page+"/files?path=/workspace/app").Want(http.StatusOK, leftOut).Without("is empty")
	support.Get(page+"/files?path=/workspace/app/node_modules/left/index.js").Want(http.StatusNotFound, leftOut).Without("is empty", "moved or removed")
}

func TestWorkThatIsNotSavedIsToldInPlainWords(t *testing.T) {
	store := t.TempDir()
	f := start(t, func(opts *servertest.Options) {
		var err error
		if opts.Archiver, err = archive.New(archive.Options{Dir: store}); err != nil {
			t.Fatal(err)
		}
	})
	key := f.working("acme", "mine")
	f.must(errors.Join(os.RemoveAll(store), os.WriteFile(store, nil, 0o600)))
	if _, err := f.Core.Checkpoints.Take(t.Context(), key, "", byTester); err == nil {
		t.Fatal("a store that is a file took a checkpoint")
	}
	page := f.Admin.Get(templates.SessionPath(key)+"/checkpoints").Want(http.StatusOK, "The latest work is not saved", "It is still in the sandbox").Body
	if said, folded, _ := strings.Cut(page, `<details class="sub cause">`); strings.Contains(said, "not a directory") || !strings.Contains(folded, "not a directory") {
		t.Errorf("the store's own error must be there, and folded away: %s", page)
	}
}
