package server_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const apiPatience = time.Minute

var chatPage = strings.Replace(strings.Replace(apiChat, "/sessions/", "/", 1), "/tenants/", "/sessions/", 1)

func onE2B(t *testing.T, opts e2btest.Options, background bool) (apiCaller, *e2btest.Server) {
	cloud := e2btest.Start(t, opts)
	provider, err := e2b.New(cloud.ProviderOptions())
	apiMust(t, err)
	return apiStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "cloud", Provider: provider}}, Background: background}), cloud
}

func TestAPauseThatRollsBackOnE2BIsSeenAndTheNewerArchiveRestored(t *testing.T) {
	t.Parallel()
	a, cloud := onE2B(t, e2btest.Options{Snapshots: true}, false)
	id := a.working(apiChat)
	a.ok("POST "+apiChat+"/pause", "")
	a.ok("PUT "+apiReport, "second version").has("outcome=resumed", "generation=1")
	cloud.FailNextPause(id)
	a.refused(http.StatusNotFound, "no_live_sandbox", "POST "+apiChat+"/pause", "")
	a.Admin.Get(chatPage).Want(http.StatusOK, "took its sandbox back to older files")
	a.ok("POST "+apiChat+"/resolve", "").has("outcome=restored", "generation=2")
	a.call("GET "+apiReport, "").Want(http.StatusOK, "second version")
}

func TestABusySessionOnE2BIsSavedAndGoesOnPastThePlansCap(t *testing.T) {
	t.Parallel()
	a, cloud := onE2B(t, e2btest.Options{MaxLife: 40 * time.Second}, true)
	id := a.working(apiChat)
	firstRun := cloud.Sandbox(id).StartedAt
	go func() {
		testenv.Within(apiPatience, func() bool { return cloud.Sandbox(id).StartedAt.After(firstRun) })
		a.Admin.Do(http.MethodPut, "/api/v1"+apiChat+"/file?path=/workspace/resumed", "")
	}()
	a.ok("POST "+apiChat+"/exec", `{"command": "echo before; until [ -e resumed ]; do sleep 0.1; done; echo after; exit 3", "timeout_s": 90}`).
		has("exit_code=3", "stdout=before\nafter\n")
	a.get(apiChat + "/archives").list("items")[0].has("files=1")
}

func TestAGatewayThatFailsAloneShowsOnTheOverview(t *testing.T) {
	t.Parallel()
	a, cloud := onE2B(t, e2btest.Options{}, false)
	const other = "/tenants/acme/sessions/other"
	a.working(apiChat)
	a.working(other)
	cloud.Inject(e2btest.Fault{Route: e2btest.Envd, Status: http.StatusBadGateway})
	a.refused(http.StatusServiceUnavailable, "provider_unavailable", "PUT "+apiReport, "x")
	a.ok("POST /scans", "").only("items").has("healthy=true") // One sandbox's own code could cause that.
	a.refused(http.StatusServiceUnavailable, "provider_unavailable", "PUT "+other+"/file?path=/workspace/a", "x")
	a.ok("POST /scans", "").only("items").has("down=false", "healthy=false")
	a.Admin.Get("/").Want(http.StatusOK, "Calls to provider cloud fail").Without("Every provider answers", "Healthy")
	cloud.Heal()
	a.ok("POST /scans", "")
	a.Admin.Get("/").Want(http.StatusOK, "Every provider answers", "Healthy")

	cloud.SetQuirks(e2btest.Quirks{ListLag: time.Hour})
	cloud.Inject(e2btest.Fault{Route: e2btest.Get, Status: http.StatusForbidden})
	a.ok("POST /scans", "")
	a.Admin.Get("/").Want(http.StatusOK, "answers only in part").Without("Every provider answers")
}

func TestAnEndedSessionNamesWhoEndedItAndItsHold(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	a := apiStart(t, servertest.Options{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	a.working(apiChat)
	ahead.Store(int64(8 * 24 * time.Hour))
	a.ok("POST /scans", "")
	apiMust(t, a.Core.Policy.Enforce(t.Context()))
	a.ok("DELETE "+apiChat+"?reason=Customer+left", "")
	a.Admin.Get(chatPage).Want(http.StatusOK, "By admin: <q>Customer left</q>").Without("By policy:")

	const held = "/tenants/acme/sessions/held"
	id := a.working(held)
	a.ok("PUT "+held+"/hold", `{"reason": "Dispute", "until": "`+a.Core.Now().Add(time.Hour).Format(time.RFC3339)+`"}`)
	a.ok("DELETE "+held, "")
	a.Admin.Get("/sandboxes?q="+id).Want(http.StatusOK, "It is on hold until").Without("It is reaped")
	if why := a.want(http.StatusCreated, "POST /plans", `{"action": "reap"}`).only("left_out").text("why"); !strings.Contains(why, "on hold until") {
		t.Errorf("a reap leaves it out because: %s", why)
	}
}

func TestAPlansPageCountsWhatWasRestored(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	const other = "/tenants/acme/sessions/other"
	a.working(apiChat)
	a.working(other)
	plan := a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim"}`), `{"reason": "mistake"}`).text("id")
	undo := a.want(http.StatusCreated, "POST /plans/"+plan+"/undo", "")
	a.ok("POST "+other+"/resolve", "")
	a.apply(undo, `{"reason": "undo"}`)
	a.Admin.Get("/plans/"+plan).Want(http.StatusOK, "1 of 2 restored", "Undo…").Without("was undone")
	a.apply(a.want(http.StatusCreated, "POST /plans/"+plan+"/undo", ""), `{"reason": "the rest"}`)
	a.Admin.Get("/plans/"+plan).Want(http.StatusOK, "was undone", "2 of 2 restored").Without("Undo…")
}
