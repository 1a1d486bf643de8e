package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// suspend takes the suspect as fields of JSON, and returns the suspension's path.
func (a apiCaller) suspend(whom string) string {
	a.t.Helper()
	return "/suspensions/" + a.want(http.StatusCreated, "POST /suspensions", `{"reason": "mining", `+whom+`}`).text("id")
}

func (a apiCaller) expectSuspended(route, body string) {
	a.t.Helper()
	a.refused(http.StatusForbidden, "suspended", route, body).Without("mining")
}

func TestASuspensionFreezesAtOnceAndRefusesEveryWayIn(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo evidence > notes")
	saved := a.checkpoint()
	typing := a.start("cat", `"stdin": true`)
	a.start("for i in $(seq 3000); do echo $i > ticks; sleep 0.02; done", `"background": true`)
	waiting := make(chan *servertest.Reply)
	go func() {
		const wait = `{"command": "touch begun; sleep 60"}`
		waiting <- a.Admin.With("Content-Type", "application/json").Do(http.MethodPost, apiRoot+apiChat+"/exec", wait)
	}()
	a.sh("until [ -s ticks -a -e begun ]; do sleep 0.02; done")

	suspension := a.suspend(`"tenant": "acme", "session": "chat-1"`)
	apiEqual(t, "a repeat", a.suspend(`"tenant": "acme", "session": "chat-1"`), suspension)
	a.get(apiChat).has("state=paused", "suspension", "next.what=Nothing while it is suspended")
	(<-waiting).Want(http.StatusForbidden, `"suspended"`)
	ticks := a.call("GET "+apiChat+"/file?path=/workspace/ticks", "").Want(http.StatusOK).Body
	for route, body := range map[string]string{
		"PUT ":                               `{"user": "somebody-else"}`,
		"POST /resolve":                      "",
		"POST /resume":                       "",
		"POST /wake":                         "",
		"POST /exec":                         `{"command": "true"}`,
		"POST /commands":                     `{"command": "true"}`,
		"POST /cells":                        `{"code": "true", "language": "bash"}`,
		"PUT /file?path=/workspace/a":        "a",
		"DELETE /file?path=/workspace/notes": "",
		"PUT /turns/next":                    "",
		"POST /links":                        `{"port": 3000}`,
		"POST /fork":                         `{"id": "chat-2"}`,
		"POST /rewind":                       `{"checkpoint_id": "` + saved + `"}`,
		"POST /restore":                      `{"archive_id": "` + saved + `"}`,
		"DELETE /archives":                   "",
		"DELETE ?purge=true":                 "",
	} {
		var method, path string
		_, _ = fmt.Sscan(route, &method, &path) // The session's own path is empty.
		a.expectSuspended(method+" "+apiChat+path, body)
	}
	a.expectSuspended("POST "+typing+"/input", "typed")
	_, err := a.Core.Commands.Dial(t.Context(), fleet.SessionKey{Tenant: "acme", ID: "chat-1"}, 3000)
	apiEqual(t, "a visit to a port", errs.CodeOf(err), errs.CodeSuspended)
	support := a.as(auth.Support)
	support.call("GET "+apiChat+"/file?path=/workspace/ticks", "").Want(http.StatusOK, ticks)
	support.get("/suspensions").only("items").has("tenant=acme", "session=chat-1", "reason=mining", "by", "since")
	a.as(auth.Admin, "other").get("/suspensions").has("items=[]")
	a.as(auth.Admin, "other").refused(http.StatusNotFound, "not_found", "DELETE "+suspension, "")
	a.as(auth.Admin, "other").refused(http.StatusNotFound, "not_found", "POST /suspensions", `{"tenant": "acme", "reason": "a"}`)

	a.call("DELETE "+suspension, "").Want(http.StatusNoContent)
	a.refused(http.StatusNotFound, "not_found", "DELETE "+suspension, "")
	a.sh("rm ticks; until [ -s ticks ]; do sleep 0.02; done")
	a.get(typing).has("state=running")
	a.get("/audit?action=suspension.began").only("items").has("reason=mining")
}

func TestThePageSaysWhenASuspendedSandboxCouldNotBePaused(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	a := apiStart(t, servertest.Options{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	a.working(apiChat)
	a.faults.Before(providertest.OpPause, providertest.Fail(errors.New("the provider is down")))
	a.suspend(`"tenant": "acme"`)
	a.expectSuspended("POST "+apiChat+"/resolve", "")
	a.Admin.Get(chatPage).Want(http.StatusOK, "its sandbox is not paused").Without("Nothing runs")

	a.faults.Heal()
	ahead.Store(int64(time.Hour))
	apiMust(t, a.Core.ResumeUnfinished(t.Context()))
	a.get(apiChat).has("state=paused")
	a.Admin.Get(chatPage).Want(http.StatusOK, "Nothing runs").Without("is not paused")
}

func TestASuspendedUserOrTenantGetsNoNewSessionAndNothingOfTheirsIsReaped(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		var ahead atomic.Int64
		a := apiStart(t, servertest.Options{DB: d, Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
		const ada, ended, bob, other = apiChat, apiChat + "-ended", apiChat + "-bob", "/tenants/other/sessions/chat-1"
		for session, user := range map[string]string{ada: "Ada@example.com", ended: "ada@example.com", bob: "bob", other: "ada@example.com"} {
			a.want(http.StatusCreated, "PUT "+session, `{"user": "`+user+`"}`)
			a.ok("PUT "+session+"/file?path=/workspace/notes", "kept")
		}
		for body, want := range map[string]string{
			`{"tenant": "acme", "reason": ""}`:                                    "reason",
			`{"tenant": "acme", "user": " ", "reason": "a"}`:                      "blank",
			`{"tenant": "acme", "user": "a", "session": "chat-1", "reason": "a"}`: "not both",
		} {
			a.refused(http.StatusBadRequest, "invalid_request", "POST /suspensions", body, want)
		}
		a.refused(http.StatusNotFound, "session_not_found", "POST /suspensions", `{"tenant": "acme", "session": "mistyped", "reason": "a"}`)

		user := a.suspend(`"tenant": "acme", "user": "ADA@example.com"`)
		a.get(ada).has("state=paused")
		a.get(bob).has("state=running")
		a.get(other).has("state=running")
		a.expectSuspended("PUT "+apiChat+"-new", `{"user": "ada@example.com"}`)
		a.expectSuspended("PUT "+bob, `{"user": "ada@example.com"}`)
		a.refused(http.StatusNotFound, "session_not_found", "GET "+apiChat+"-new", "")
		a.ok("DELETE "+ended, "").has("state=ended")
		a.suspend(`"tenant": "other"`)
		a.get(other).has("state=paused")
		a.expectSuspended("PUT "+other+"-new", "")
		a.want(http.StatusCreated, "POST /plans", `{"action": "erase", "tenant": "other"}`).only("left_out").has("why=It is suspended. Lift that first.")

		cleanUp := func() {
			apiMust(t, a.Core.Policy.Enforce(t.Context()))
			apiMust(t, a.Core.ResumeUnfinished(t.Context()))
		}
		ahead.Store(int64(60 * 24 * time.Hour))
		cleanUp()
		a.get(bob).has("state=released")
		for _, kept := range []string{ada, ended, other} {
			a.call("GET "+kept+"/file?path=/workspace/notes", "").Want(http.StatusOK, "kept")
		}
		apiEqual(t, "the sandboxes", len(a.get("/sandboxes").list("items")), 3)

		a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim", "tenant": "other"}`), `{"reason": "enough"}`).only("items").has("result=done")
		a.call("DELETE "+user, "").Want(http.StatusNoContent)
		cleanUp()
		a.get("/sandboxes").has("items=[]")
	})
}
