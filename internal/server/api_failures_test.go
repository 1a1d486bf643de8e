package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const missingModule = `echo "ModuleNotFoundError: No module named 'seaborn'" >&2; exit 1`

// fails runs a line in a session named tenant/user.
func (a apiCaller) fails(name, line string) {
	a.t.Helper()
	tenant, user, _ := strings.Cut(name, "/")
	session := "/tenants/" + tenant + "/sessions/" + user
	a.call("PUT "+session, `{"user": "`+user+`@example.com"}`)
	a.ok("POST "+session+"/exec", fmt.Sprintf(`{"command": %q}`, line))
}

func (a apiCaller) failureTexts() []string {
	a.t.Helper()
	return slices.Sorted(slices.Values(a.get("/failures").each("items", "text")))
}

func TestWhatCountsAsAFailure(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/curl", "apt-get install curl")
	allow, err := outbound.ParseList("allow", []string{"mirror.invalid"})
	apiMust(t, err)
	a := commandsStart(t, servertest.Options{Profiles: []fleet.Profile{
		{Name: fleet.BaseProfile, Provider: "local", Outbound: outbound.Rules{Allow: allow}},
		{Name: "broken", Provider: "local", Setup: "exit 3"},
	}})
	a.fails("acme/quiet", "echo a | grep b")
	a.fails("acme/quiet", "test -e nothing")
	stopped := a.start("sleep 600", "")
	a.call("POST "+stopped+"/signal", `{"reason": "enough"}`)
	a.ended(stopped)
	apiEqual(t, "failures so far", len(a.failureTexts()), 0)

	a.ok("POST "+apiChat+"/exec", `{"command": "sleep 600", "timeout_s": 0.05}`)
	a.ok("POST "+apiChat+"/exec", `{"command": "echo \"Error: $TOKEN is wrong\" >&2; exit 1", "env": {"TOKEN": "opensesame"}}`)
	a.fails("acme/chat-1", "timeout 0.05 sleep 600")
	a.fails("acme/chat-1", "curl -s http://elsewhere.invalid/; true")
	a.fails("acme/chat-1", "ffmpeg2 -i a.mp4")
	a.cell("import not_installed", "")
	a.call("PUT /tenants/acme/sessions/set-up", `{"profile": "broken"}`)
	a.call("POST /tenants/acme/sessions/set-up/resolve", "")
	apiEqual(t, "the groups", strings.Join(a.failureTexts(), "\n"), strings.Join([]string{
		"Error: … is wrong",
		"Killed at its timeout",
		"ModuleNotFoundError: No module named 'not_installed'",
		"Refused host elsewhere.invalid",
		"The profile's setup or service ended with exit code 3",
		"ffmpeg2: command not found",
	}, "\n"))

	apiEqual(t, "the sessions that failed", strings.Join(a.get("/sessions?failed=true").each("items", "id"), " "), "set-up chat-1")
	a.turn("next", "true")
	a.get("/sessions?failed=true").only("items").has("id=set-up")
}

func TestErrorsAreContent(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{Auth: auth.Options{RequireReason: true}})
	for _, name := range []string{"acme/ana", "acme/bob", "globex/cy"} {
		a.fails(name, missingModule)
	}
	a.fails("globex/cy", "echo 'Error: theirs alone' >&2; exit 1")
	group := a.get("/failures?q=SEABORN").only("items").has("count=3", "users=3", "sessions=3", "tenants=2").text("id")
	theirs := a.get("/failures?q=theirs").only("items").text("id")

	own := a.as(auth.Support, "acme")
	own.get("/failures").only("items").has("id="+group, "users=2", "tenants=1", "spreading=false")
	apiEqual(t, "their steps", len(own.get("/failures/"+group).list("items")), 2)
	own.refused(http.StatusNotFound, "not_found", "GET /failures/"+theirs, "")
	own.get("/commands?q=theirs").has("items=[]")
	own.get("/commands?q=no+module&failed=true&limit=1").only("items").has("tenant=acme", "session=bob", "failure_id="+group)
	a.Person("sue", auth.Support, "acme").Get("/sessions/acme/ana").Want(http.StatusOK, "1 other user hit this today")
	a.Admin.Get("/sessions/acme/ana/ticket").Want(http.StatusOK, "2 other users hit this today", "/failures/"+group)
	a.Admin.Get("/sessions/globex/cy").Want(http.StatusOK, "Only this user")

	viewer := a.Person("vic", auth.Viewer)
	for _, path := range []string{"/", "/failures", "/failures/" + group, "/api/v1/failures", "/api/v1/failures/" + group} {
		viewer.Get(path).Want(http.StatusOK, group).Without("seaborn")
	}
	viewer.Get("/failures?q=seaborn").Want(http.StatusForbidden)
	viewer.Get("/sessions?q=module").Want(http.StatusOK).Without(group)

	sam := a.Person("sam", auth.Support)
	looks := func() []auth.Entry { return a.Audit(auth.Filter{Actor: "sam", Action: auth.ErrorsViewed}) }
	sam.Get("/").Want(http.StatusOK, "3 users of 2 tenants").Without("seaborn")
	sam.Get("/failures").Want(http.StatusOK, "Say why you are looking").Without("seaborn")
	sam.Get("/failures?q=module").Want(http.StatusOK).Without(group)
	sam.Get("/api/v1/failures").Want(http.StatusForbidden, "reason_required")
	apiEqual(t, "looks with no reason", len(looks()), 0)
	sam.Form("/failures/reason", "reason", "SUP-7").Want(http.StatusSeeOther)
	sam.Get("/").Want(http.StatusOK, "seaborn")
	sam.Get("/failures").Want(http.StatusOK, "seaborn")
	if looks := looks(); len(looks) != 1 || looks[0].Reason != "SUP-7" {
		t.Errorf("the audit has %+v", looks)
	}

	a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "erase", "user": "cy@example.com"}`), "")
	a.get("/failures").only("items").has("users=2", "tenants=1")
	a.get("/commands?q=theirs").has("items=[]")
}

func TestASpreadingFailureIsToldOnceAndCanBeMuted(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	a := commandsStart(t, servertest.Options{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	alarms := func() []string {
		a.get("/failures")
		return a.get("/events?type=failure.spreading").each("items", "tenant")
	}
	a.fails("acme/ana", missingModule)
	a.fails("acme/ana", missingModule)
	a.fails("globex/bob", missingModule)
	apiEqual(t, "alarms for two users", len(alarms()), 0)
	a.Admin.Get("/").Want(http.StatusOK, "Nothing needs attention")
	for _, name := range []string{"initech/cy", "acme/di", "acme/ed", "acme/fay"} {
		a.fails(name, missingModule)
		alarms()
	}
	apiEqual(t, "the tenants that were told", strings.Join(alarms(), ","), ",acme")
	a.call("GET /events?type=failure.spreading", "").Without("seaborn")
	a.Admin.Get("/").Want(http.StatusOK, "New and spreading: 6 users of 3 tenants")
	a.Admin.Get("/metrics").Want(http.StatusOK, "sandboard_spreading_failures 1")

	mute := "/failures/" + a.get("/failures").only("items").has("spreading=true").text("id") + "/mute"
	own := a.as(auth.Support, "acme")
	own.refused(http.StatusBadRequest, "invalid_request", "PUT "+mute, `{"reason": " "}`, "reason")
	own.call("PUT "+mute, `{"reason": "known"}`).Want(http.StatusNoContent)
	own.get("/failures").has("items=[]")
	own.get("/failures?muted=true").only("items").has("muted_for=known", "spreading=false")
	a.get("/failures").only("items").has("spreading=true")
	own.call("DELETE "+mute, "").Want(http.StatusNoContent)
	a.call("PUT "+mute, `{"reason": "for all"}`).Want(http.StatusNoContent)
	own.refused(http.StatusForbidden, "forbidden", "DELETE "+mute, "", "every tenant")
	a.Admin.Get("/metrics").Want(http.StatusOK, "sandboard_spreading_failures 0")
	a.call("DELETE "+mute, "").Want(http.StatusNoContent)

	ahead.Add(int64(26 * time.Hour))
	for _, name := range []string{"globex/gus", "globex/hal", "globex/ida"} {
		a.fails(name, missingModule)
	}
	a.get("/failures").only("items").has("users=3", "spreading=false")
}

func TestATenantThatKeepsNoOutputKeepsNoErrors(t *testing.T) {
	t.Parallel()
	policy := fleet.DefaultPolicy()
	policy.KeepOutput = 0
	a := commandsStart(t, servertest.Options{Policy: &policy})
	a.fails("acme/ana", missingModule)
	a.get("/failures").has("items=[]")
	a.get("/sessions?failed=true").only("items").has("id=ana")
}
