package server_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestProbesNeedNoSignInAndReadinessNeedsTheDatabase(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.faults.Before(providertest.AnyOp, providertest.Fail(errors.New("down")))
	a.ok("POST /scans", "")
	anyone := a.Anonymous()
	for _, path := range []string{"/healthz", "/readyz"} {
		anyone.Get(path).Want(http.StatusOK, "ok")
		anyone.Do(http.MethodHead, path, "").Want(http.StatusOK)
	}
	anyone.Get("/metrics").Want(http.StatusUnauthorized)
	anyone.Get(apiRoot + "/openapi.json").Want(http.StatusUnauthorized)

	apiMust(t, a.DB.Close())
	anyone.Get("/healthz").Want(http.StatusOK)
	anyone.Get("/readyz").Want(http.StatusServiceUnavailable, "database")
	a.refused(http.StatusInternalServerError, "internal", "GET /sessions", "", "log").Without("sql")
}

func TestProbesAreNotReadyDuringAShutdown(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.Server.Close()
	reply := httptest.NewRecorder()
	a.Server.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	apiEqual(t, "status", reply.Code, http.StatusServiceUnavailable)
}

func TestMetricsCountOnlyTheCallersTenants(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	a.working("/tenants/globex/sessions/secret-project")
	a.plant("globex", "secret-project")
	a.ok("POST /scans", "")
	a.call("GET /secret-project", "")
	a.follow("")
	testenv.Eventually(t, time.Minute, "the socket to open", func() bool { return a.Live.OpenSockets() == 1 })

	all := a.Admin.Get("/metrics").Want(http.StatusOK,
		`sandboard_sessions{provider="local",state="running"} 2`+"\n",
		`sandboard_sessions{provider="local",state="lost"} 0`+"\n",
		`sandboard_sandboxes{class="duplicate",provider="local",state="running"} 1`+"\n",
		`sandboard_leak_cost_per_hour{provider="local"} 0.5`+"\n",
		`sandboard_provider_up{provider="local"} 1`+"\n",
		`sandboard_http_requests_total{method="PUT",route="/api/v1/tenants/:tenant/sessions/:id",status="201"} 2`+"\n",
		"sandboard_open_sockets 1\n", "go_goroutines",
	).Without("globex", "secret-project")
	problems, err := promlint.New(strings.NewReader(all.Body)).Lint()
	apiMust(t, err)
	for _, problem := range problems {
		if strings.HasPrefix(problem.Metric, "sandboard_") {
			t.Errorf("%s: %s", problem.Metric, problem.Text)
		}
	}

	a.As(auth.Viewer, "acme").Get("/metrics").Want(http.StatusOK,
		`sandboard_sessions{provider="local",state="running"} 1`+"\n",
		`sandboard_leak_cost_per_hour{provider="local"} 0`+"\n",
	).Without("duplicate", "sandboard_http", "sandboard_open_sockets", "go_goroutines")

	a.faults.Before(providertest.OpList, providertest.Fail(errors.New("down")))
	a.ok("POST /scans", "")
	a.Admin.Get("/metrics").Want(http.StatusOK,
		`sandboard_provider_up{provider="local"} 0`+"\n",
		`sandboard_sandboxes{class="bound",provider="local",state="running"} 2`+"\n",
	)
}
