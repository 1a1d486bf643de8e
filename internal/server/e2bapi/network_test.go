package e2bapi_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/sampleweb"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// reaching is a default profile that allows all of the sample web.
func reaching(t testing.TB, web *sampleweb.Web) []fleet.Profile {
	allow, err := outbound.ParseList("allow", []string{web.Plain.String(), web.Secure.String()})
	must(t, err)
	return []fleet.Profile{{Name: fleet.BaseProfile, Provider: "main", Outbound: outbound.Rules{Allow: allow}}}
}

func TestTheSDKsNetworkSettings(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/curl", "apt-get install curl")
	testenv.Program(t, "/usr/bin/node", "apt-get install nodejs")
	web := sampleweb.Start(t)
	f := start(t, servertest.Options{Profiles: reaching(t, web), Background: true})
	f.Core.Proxy.Network.Roots = web.Roots
	f.runNode(t, "network.js", web.Plain.String(), web.Secure.String())
}

func TestARefusedCreateLeavesNoSession(t *testing.T) {
	t.Parallel()
	policy := fleet.DefaultPolicy()
	policy.MaxLive = 3
	f := start(t, servertest.Options{Policy: &policy})
	var creates sync.WaitGroup
	for range 30 {
		creates.Go(func() { f.control.Do(http.MethodPost, "/sandboxes", `{"metadata": {"sandboard.user": "ada"}}`) })
	}
	creates.Wait()
	live := servertest.Decode[[]box](f.control.Get("/sandboxes"))
	f.Admin.Get("/").Want(http.StatusOK, "is being refused new sandboxes")

	b := f.boxOf(f.control.Get(live[0].path()))
	f.Admin.With("Content-Type", "application/json").
		Do(http.MethodPost, "/api/v1/suspensions", `{"tenant": "acme", "user": "ada", "reason": "mining"}`).Want(http.StatusCreated)
	f.control.Do(http.MethodPost, "/sandboxes", `{"metadata": {"sandboard.user": "ada"}}`).Want(http.StatusForbidden, "suspended")
	for _, call := range []string{"/connect", "/timeout", "/fork"} {
		f.control.Do(http.MethodPost, b.path()+call, `{"timeout": 60}`).Want(http.StatusForbidden, "suspended")
	}
	b.run("true").Want(http.StatusForbidden, "suspended")
	f.Anonymous().At(f.E2BURL).With("E2b-Sandbox-Id", b.ID).With("E2b-Sandbox-Port", "3000").Get("/").Want(http.StatusForbidden, "suspended")

	sessions := servertest.Decode[struct{ Items []struct{} }](f.Admin.Get("/api/v1/sessions"))
	if len(live) != 3 || len(sessions.Items) != 3 {
		t.Errorf("there are %d sandboxes and %d sessions, want 3 of each", len(live), len(sessions.Items))
	}
}
