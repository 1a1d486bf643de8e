package web_test

import (
	"errors"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/web/templates"
)

var (
	sessionRow = regexp.MustCompile(`<tr id="session-\w+/([^"]+)"`)
	nextPage   = regexp.MustCompile(`rel="next" href="([^"]+)"`)
)

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func TestSessionListFiltersSortsAndPages(t *testing.T) {
	f := start(t)
	one := f.working("acme", "one")
	f.Session("acme", "two", "Ada@example.com", "100% <done>")
	f.Session("globex", "three", "", "Cafe\u0301  at 9\u202fAM")
	for query, want := range map[string]string{
		"":                                    "three two one",
		"sort=oldest&limit=1":                 "one two three",
		"tenant=acme&limit=1":                 "two one",
		"limit=-1":                            "three two one",
		"state=Running":                       "one",
		"provider=local&state=new":            "three two",
		"q=+ada@EXAMPLE.com+":                 "two",
		"q=100%25+%3Cdone":                    "two",
		"q=" + string(f.session(one).Sandbox): "one",
		"q=caf%C3%A9+at+9+am":                 "three",
		"q=++at+9%E2%80%AF":                   "three",
		"session=globex/three&session=acme/gone&session=acme/one": "three one",
		"q=%22+OR+1": "",
	} {
		var ids []string
		for next := []string{"/sessions?" + query}; len(next) > 0; {
			page := f.Admin.Get(next[0]).Want(http.StatusOK).Without("<done").Body
			ids, next = append(ids, captures(sessionRow, page)...), captures(nextPage, page)
		}
		if !slices.Equal(ids, strings.Fields(want)) {
			t.Errorf("%q lists %v, want %s", query, ids, want)
		}
	}
}

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	page := templates.SessionPath(key)
	for path, want := range map[string]string{
		"/sessions?state=asleep": "State must be one of",
		"/sessions?session=mine": "must be 1 to 128",
		"/sessions?sort=up":      "Sort must be one of",
		"/sessions?cursor=x":     "Cursor is not one",
		"/sandboxes?class=%3Cb":  "Class must be one of",
		"/events?type=x":         "Type must be one of",
		"/plans?state=x":         "State must be one of",
		page + "?kind=x":         "Kind must be one of",
	} {
		f.Admin.Get(path).Want(http.StatusBadRequest, want)
	}
	f.As(auth.Viewer, "globex").Get("/sessions?session=acme/mine").Want(http.StatusOK).Without("Work on mine")
	f.Admin.Get("/sessions/acme/nobody").Want(http.StatusNotFound, "Search sessions")
	f.Admin.Get("/plans/p-0").Want(http.StatusNotFound)
	f.Admin.Form("/plans", "action", "explode").Want(http.StatusBadRequest, "Action must be")
	f.Admin.Form(page+"/hold", "days", "99999999999", "reason", "x").Want(http.StatusBadRequest, "Days must be a whole number")
	f.Admin.Form(page+"/hold", "days", "1").Want(http.StatusBadRequest, "Reason")
	f.Admin.Form(page+"/wake", "minutes", "1.5").Want(http.StatusBadRequest, "Minutes must be a whole number")
	if session := f.session(key); session.State() != fleet.SessionRunning || session.Hold.Active(f.Core.Now()) {
		t.Errorf("bad input changed the session: %+v", session)
	}
}

func TestSandboxesAreShownByClassWithWhy(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	sandboxes := map[fleet.Class]struct {
		id  sandbox.ID
		why string
	}{
		fleet.ClassBound:       {f.session(key).Sandbox, "current sandbox"},
		fleet.ClassDuplicate:   {f.stray(key), "uses another sandbox"},
		fleet.ClassRecoverable: {f.stray(f.Session("acme", "unbound", "", "")), "has no sandbox"},
		fleet.ClassOrphan:      {f.orphan("acme", "over"), "It is reaped"},
		fleet.ClassUnrecorded:  {f.stray(fleet.SessionKey{Tenant: "acme", ID: "unknown"}), "never heard of"},
		fleet.ClassForeign:     {f.plant(sandbox.Labels{"owner": "someone else"}), "does not carry"},
	}
	if to := f.submit("/scans", "next", "/sandboxes?class=leaked"); to != "/sandboxes?class=leaked" {
		t.Errorf("Scan now leads to %s", to)
	}
	leaked := f.Admin.Get("/sandboxes?class=leaked").Want(http.StatusOK).Body
	for class, sandbox := range sandboxes {
		page := f.Admin.Get("/sandboxes?class="+string(class)).Want(http.StatusOK, string(sandbox.id), sandbox.why)
		if rows := strings.Count(page.Body, `<tr id="sandbox-`); rows != 1 {
			t.Errorf("class %s has %d rows", class, rows)
		}
		if strings.Contains(leaked, string(sandbox.id)) != class.Leaked() {
			t.Errorf("class %s is on the wrong side of the Leaked tab", class)
		}
	}
	f.Admin.Get("/").Want(http.StatusOK, "1 duplicate sandbox", "1 orphaned sandbox", "1 unrecorded sandbox", "lost its binding", "$1,460")
}

func TestProviderThatIsDownIsUnknownNotEmpty(t *testing.T) {
	f := start(t)
	key := f.working("acme", "mine")
	f.scan()
	f.Admin.Get("/providers").Want(http.StatusOK, "Healthy", "$0.50 an hour")
	f.faults.Before(providertest.AnyOp, providertest.Fail(errors.New("refused for globex")))
	f.scan()
	f.Admin.Get("/").Want(http.StatusOK, "Provider local does not answer", "Unknown, last seen 1")
	f.Admin.Get("/sandboxes").Want(http.StatusOK, "shown as last seen", string(f.session(key).Sandbox))
	f.Admin.Get(templates.SessionPath(key)).Want(http.StatusOK, "Provider local is unreachable")
	f.Admin.Get("/providers").Want(http.StatusOK, "Unreachable", "refused for globex")
	f.As(auth.Admin, "acme").Get("/providers").Want(http.StatusOK, "Unreachable").Without("globex")
}

func TestCheckReportsEachStep(t *testing.T) {
	f := start(t)
	f.faults.Before(providertest.OpPause, providertest.Fail(errors.New("no memory to spare")))
	f.Admin.Form("/providers", "check", "local").Want(http.StatusOK, "Create", "Passed", "Failed", "No memory to spare", "Delete")
	f.Admin.Form("/providers", "check", "elsewhere").Want(http.StatusNotFound, "is not configured")
}
