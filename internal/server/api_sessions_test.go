package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestAPIPutChangesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, `{"user": "ada@example.com", "title": "Q3", "labels": {"a": "1"}}`)
	a.ok("PUT "+apiChat, "").has("user=ada@example.com", "title=Q3", "labels.a=1")
	a.ok("PUT "+apiChat, `{"title": "", "labels": {"b": "2"}}`).has("user=ada@example.com", "title=", "labels=map[b:2]")
	a.ok("PUT "+apiChat, `{"labels": {}}`).has("labels=map[]", "sandbox=<nil>")
	apiEqual(t, "calls to the provider", a.faults.Calls(providertest.AnyOp), 0)
}

func TestAPIIDsMayBeEscapedOrNot(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	for _, id := range []string{"a.b_c:d@e+f=g-h", "A.B_C:D@E+F=G-H", ".a", strings.Repeat("x", 128)} {
		a.want(http.StatusCreated, "PUT /tenants/"+id+"/sessions/"+id, "").has("tenant="+id, "id="+id)
		a.get("/tenants/"+url.QueryEscape(id)+"/sessions/"+url.QueryEscape(id)).has("tenant="+id, "id="+id)
	}
}

func TestAPITellsEachOutcome(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	resolve := func(want string) sandbox.ID {
		t.Helper()
		return sandbox.ID(a.ok("POST "+apiChat+"/resolve", "").has("outcome=" + want).text("sandbox.id"))
	}
	lose := func(id sandbox.ID) {
		apiMust(t, a.Provider.Delete(t.Context(), id))
		a.ok("POST /scans", "")
	}
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	planted := a.plant("acme", "chat-1")
	first := resolve("recovered")
	apiEqual(t, "the sandbox", string(first), planted)
	resolve("reused")
	a.ok("POST "+apiChat+"/pause", "")
	resolve("resumed")

	lose(first)
	a.get(apiChat).has("state=lost", "sandbox=<nil>")
	a.ok("PUT "+apiChat+"/file?path=/workspace/a.txt", "kept").has("outcome=replaced")
	a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim"}`), "")
	a.ok("POST "+apiChat+"/restore", `{"archive_id": "`+a.all(apiChat+"/archives", "id")[0]+`"}`)
	lose(sandbox.ID(a.get(apiChat).text("sandbox.id")))
	resolve("restored")
	a.call("GET "+apiChat+"/file?path=/workspace/a.txt", "").Want(http.StatusOK, "kept")
}

func TestAPILookingNeverProvisionsOrWakes(t *testing.T) {
	t.Parallel()
	memory := providertest.NewMemory()
	memory.Caps.ReadsWhilePaused = false
	faults := providertest.NewFaulty(memory)
	a := apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "cloud", Provider: faults.Provider}}})
	const file = "?path=/workspace/report.txt"
	looks := []string{"GET " + apiChat + "/file" + file, "GET " + apiChat + "/stat" + file, "GET " + apiChat + "/files", "DELETE " + apiChat + "/file" + file}

	a.want(http.StatusCreated, "PUT "+apiChat, "")
	for _, route := range append(looks, "POST "+apiChat+"/pause", "POST "+apiChat+"/resume") {
		a.refused(http.StatusNotFound, "no_live_sandbox", route, "", "no live sandbox for session chat-1")
	}
	apiEqual(t, "creates", faults.Calls(providertest.OpCreate), 0)

	a.ok("PUT "+apiChat+"/file"+file, "the report")
	active := a.ok("POST "+apiChat+"/pause", "").text("last_active")
	for _, route := range looks {
		a.refused(http.StatusConflict, "sandbox_paused", route, "")
	}
	archive := a.get(apiChat + "/archives").only("items").text("id")
	a.call(looks[0]+"&archive="+archive, "").Want(http.StatusOK, "the report")
	a.get(apiChat).has("state=paused", "last_active="+active)
	apiEqual(t, "resumes", faults.Calls(providertest.OpResume), 0)
}

func TestAPIEndedSessionStaysEnded(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	for range 2 {
		a.ok("DELETE "+apiChat+"?reason=chat+closed", "").has("state=ended", "sandbox=<nil>")
	}
	for _, route := range []string{"PUT " + apiChat, "POST " + apiChat + "/resolve", "PUT " + apiChat + "/file?path=/workspace/a"} {
		a.refused(http.StatusGone, "session_ended", route, "", "new id")
	}
	apiEqual(t, "sandboxes", a.all("/sandboxes", "id"), nil)
	apiEqual(t, "reasons", a.all("/events?type=session.ended", "reason"), []string{"chat closed"})
	a.get(apiChat + "/archives").only("items")
	a.ok("DELETE "+apiChat+"?purge=true", "")
	apiEqual(t, "archives after a purge", a.all(apiChat+"/archives", "id"), nil)
}

func TestAPIProviderOutageIsRetryable(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	a.faults.Before(providertest.OpList, providertest.Fail(errors.New("overloaded")))
	reply := a.refused(http.StatusServiceUnavailable, "provider_unavailable", "POST "+apiChat+"/resolve", "", "list owned remote sandboxes: overloaded")
	apiEqual(t, "Retry-After", reply.Header.Get("Retry-After"), "5")
	apiEqual(t, "creates", a.faults.Calls(providertest.OpCreate), 0)

	a.ok("POST /scans", "").only("items").has("down=true", "last_error")
	a.as(auth.Admin, "acme").call("GET /providers", "").Want(http.StatusOK, `"down":true`).Without("overloaded")
	a.faults.Heal()
	a.ok("POST "+apiChat+"/resolve", "").has("outcome=created")
}

func TestAPIExecReportsTimeoutsAndCuts(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	const exec = "POST " + apiChat + "/exec"
	a.ok(exec, `{"command": "sleep 600", "timeout_s": 0.2}`).has("timed_out=true", "exit_code=137", "outcome=created")
	flood := a.ok(exec, `{"command": "yes | head -c 3000000"}`).has("truncated=true", "exit_code=0")
	apiEqual(t, "bytes kept", len(flood.text("stdout")), sandbox.MaxOutput)
	a.ok(exec, `{"command": "printf 'a\\377<b>'", "cwd": null, "env": {"KEY": "hunter2"}, "timeout_s": null}`).has("stdout=a\uFFFD<b>")
	a.call("GET "+apiChat+"/commands", "").Want(http.StatusOK, "sleep 600").Without("hunter2")
	apiEqual(t, "exit codes, newest first", a.all(apiChat+"/commands?limit=2", "exit_code"), []string{"0", "0", "137"})
}

func TestAPISearchPagesAndKeepsToTenants(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	var ids []string
	for i := range 7 {
		ids = append(ids, fmt.Sprint("chat-", i))
		a.Session("acme", ids[i], fmt.Sprintf("user%d@example.com", i), "")
	}
	a.Session("globex", "theirs", "user1@example.com", `100% "done"`)
	slices.Reverse(ids)
	apiEqual(t, "all, newest first", a.all("/sessions?tenant=acme&limit=3", "id"), ids)
	apiEqual(t, "by part of a user", a.all("/sessions?q=USER1", "id"), []string{"theirs", "chat-1"})
	apiEqual(t, "by text that SQL would read", a.all("/sessions?q="+url.QueryEscape(`0% "d`), "id"), []string{"theirs"})
	apiEqual(t, "by bytes that are not text", a.all("/sessions?q=%FF%00%FE&tenant=%FF", "id"), nil)
	viewer := a.as(auth.Viewer, "acme")
	apiEqual(t, "a viewer's", viewer.all("/sessions?q=user1", "id"), []string{"chat-1"})
	apiEqual(t, "a viewer's, of another tenant", viewer.all("/sessions?tenant=globex", "id"), nil)
}
