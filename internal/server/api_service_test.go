package server_test

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// configure writes the file that a reload reads.
func configure(t *testing.T, path, text string) string {
	t.Helper()
	path = cmp.Or(path, filepath.Join(t.TempDir(), "sandboard.yaml"))
	apiMust(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const reloadable = "providers:\n  - {name: local, type: local, cost_per_hour: 0.5}\n"

func TestAReloadIsAllOrNothingAndDropsNoConnection(t *testing.T) {
	t.Parallel()
	path := configure(t, "", reloadable)
	a := apiStart(t, servertest.Options{ConfigFile: path})
	a.working(apiChat)
	socket, _ := a.Admin.Dial(apiRoot + "/events/ws")
	support := a.Person("sam", auth.Support)
	const download = "/sessions/acme/chat-1/files/download?path=/workspace/report.txt"

	const more = "  - {name: second, type: local}\npolicy: {max_live: 7}\naccess: {require_reason: true, trusted_proxies: [192.0.2.1]"
	for text, want := range map[string]string{
		reloadable + more + ", oidc: {issuer: nonsense}}":    "access.oidc",
		reloadable + more + "}\nwebhooks: [{url: nonsense}]": "webhooks[0].url",
		"providers:\n" + more + "}":                          `provider "local" cannot be removed`,
		"":                                                   "is empty",
	} {
		configure(t, path, text)
		if reply := a.call("POST /config/reload", ""); reply.Status/100 != 4 || !strings.Contains(strings.ReplaceAll(reply.Body, `\"`, `"`), want) {
			t.Errorf("%s\ngave %d %s", text, reply.Status, reply.Body)
		}
		apiEqual(t, "providers", a.all("/providers", "name"), []string{"local"})
		apiEqual(t, "max_live", a.Core.Policy.InForce().MaxLive, 0)
		support.Get(download).Want(http.StatusOK)
	}
	a.Admin.Get("/providers").Want(http.StatusOK, "The reload changed nothing")

	configure(t, path, reloadable+more+"}")
	a.ok("POST /config/reload", `{"reason": "more room"}`).has("needs_restart=[access.trusted_proxies changed]")
	apiEqual(t, "providers", a.all("/providers", "name"), []string{"local", "second"})
	if reply := support.Get(download); reply.Status == http.StatusOK {
		t.Error("a file was given with no reason")
	}
	a.Admin.Get("/").Want(http.StatusOK, "Some settings wait for a restart")
	a.get("/audit?action=config.reloaded").only("items").has("reason=more room")
	a.call("GET /audit?action=config.reloaded", "").Want(http.StatusOK, "providers.second was added", "policy.max_live: the default to 7")
	for event := (struct{ Type string }{}); event.Type != "config.reloaded"; {
		apiMust(t, socket.ReadJSON(&event))
	}
}

func TestOtherTenantsNeverSeeALimitedProvider(t *testing.T) {
	t.Parallel()
	own := providertest.NewFaulty(providertest.NewMemory())
	a := apiStart(t, servertest.Options{
		Providers: []sandbox.NamedProvider{{Name: "local", Provider: providertest.NewMemory()}, {Name: "zebra-cloud", Provider: own.Provider, Tenants: []string{"zebra"}}},
		Profiles:  []fleet.Profile{{Name: "zebra-gpu", Provider: "zebra-cloud", Tenants: fleet.TenantLimit{"zebra"}}},
	})
	a.working(apiChat)
	a.want(http.StatusCreated, "PUT /tenants/zebra/sessions/z", `{"profile": "zebra-gpu"}`)
	a.ok("POST /tenants/zebra/sessions/z/resolve", "")
	own.Before(providertest.OpList, providertest.Fail(errors.New("zebra's key has expired")))
	a.want(http.StatusConflict, "PUT /providers/local/cordon", `{"to": "zebra-cloud", "reason": "on to zebra-cloud"}`)
	// An earlier release accepted such a cordon, and its database still holds it.
	apiMust(t, a.DB.Update(t.Context(), func(tx fleet.Tx) error {
		in, err := tx.Installation()
		in.Cordons = fleet.Cordons{"local": {Since: time.Now(), By: "admin", To: "zebra-cloud", Reason: "on to zebra-cloud"}}
		return errors.Join(err, tx.PutInstallation(in))
	}))
	a.Person("root", auth.Admin).Get("/").Want(http.StatusOK, "Provider local is cordoned, and zebra-cloud cannot take over")
	plan := a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim", "tenant": "acme"}`).text("id")

	acme := a.Person("ada", auth.Admin, "acme")
	for _, path := range []string{
		"/", "/providers", "/plans", "/plans/" + plan, "/sessions", "/sessions/acme/chat-1", "/sandboxes", "/events", "/audit", "/tenants", "/tenants/acme",
		"/usage/export", "/metrics", apiRoot + "/providers", apiRoot + "/events", apiRoot + "/usage", apiRoot + "/usage?tenant=zebra",
	} {
		acme.Get(path).Want(http.StatusOK).Without("zebra")
	}
	acme.Do(http.MethodPost, apiRoot+"/scans", "").Want(http.StatusOK).Without("zebra")
	for _, body := range []string{`"action": "reap", "provider": "zebra-cloud"`, `"action": "move", "to": "zebra-cloud"`, `"action": "move", "profile": "zebra-gpu"`} {
		acme.Do(http.MethodPost, apiRoot+"/plans", "{"+body+"}").Want(http.StatusBadRequest, "is not configured")
	}
	_, key := a.E2BKey("acme")
	a.Anonymous().At(a.E2BURL).With("X-API-Key", key).Get("/templates").Want(http.StatusOK).Without("zebra")
	a.Person("zoe", auth.Viewer, "zebra").Get("/providers").Want(http.StatusOK, "zebra-cloud", "zebra-gpu").Without("has expired")
}

func TestAnAppFollowsItsOwnTenantsEvents(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	socket, _ := a.As(auth.App, "acme").Dial(apiRoot + "/events/ws")
	a.Session("zebra", "z", "", "")
	a.Session("acme", "chat-1", "", "")
	var event struct{ Type, Tenant string }
	apiMust(t, socket.ReadJSON(&event))
	apiEqual(t, "the first event", event.Type+" in "+event.Tenant, "session.created in acme")
}

func TestUsageIsTheSameInTheAPITheExportAndThePages(t *testing.T) {
	t.Parallel()
	var passed atomic.Int64
	a := apiStart(t, servertest.Options{Now: func() time.Time {
		return time.Date(2026, 3, 1, 22, 0, 0, 0, time.UTC).Add(time.Duration(passed.Load()))
	}})
	a.working(apiChat)
	passed.Store(int64(time.Hour))
	a.working("/tenants/-1+1/sessions/chat-1")
	passed.Store(int64(5 * time.Hour))

	a.get("/usage?tenant=acme&until=2026-03-01").has("known_since=2026-03-01").only("items").has("day=2026-03-01", "provider=local", "running_seconds=7200", "cost=1", "stored_bytes=0")
	a.get("/usage?tenant=acme&until=2026-03-02T00:00:00Z").only("items").has("day=2026-03-01")
	apiEqual(t, "each page's seconds", a.all("/usage?limit=1&since=1970-01-01", "running_seconds"), []string{"3600", "7200", "10800", "10800"})
	a.refused(http.StatusBadRequest, "invalid_request", "GET /usage?since=2026-03-02&until=2026-03-01", "", "since")
	a.refused(http.StatusBadRequest, "invalid_request", "GET /usage?since=01/03/2026", "", "since")
	a.call("GET /usage/export", "").Want(http.StatusOK, "2026-03-02,acme,local,10800,0,1.5,0,0,0,0\r\n", ",'-1+1,")

	list := a.Admin.Get("/tenants").Want(http.StatusOK, "$4.50", "$2.50", "$2.00", "known from 1 Mar 2026").Body
	if strings.Index(list, `id="tenant-acme"`) > strings.Index(list, `id="tenant--1+1"`) {
		t.Error("the costliest is not first")
	}
	a.Admin.Get("/tenants/acme?since=2026-03-02").Want(http.StatusOK, "$1.50", "3.0 h").Without("$2.50")
	a.Admin.Get("/tenants/acme?until=2026-02-01").Want(http.StatusOK, "Nothing was counted")
	a.Admin.Get("/tenants?since=2026-03-09").Want(http.StatusBadRequest, `value="2026-03-09"`, "must not be after")
	a.Admin.Get("/tenants/nobody").Want(http.StatusNotFound)
}

func TestTheAlertRulesAreValidAndUseOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	promtool := testenv.Program(t, "promtool", "apt-get install prometheus")
	const dir = "../../deploy/prometheus/"
	for _, args := range [][]string{{"check", "rules", dir + "alerts.yaml"}, {"test", "rules", dir + "alerts_test.yaml"}} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
	rules, err := os.ReadFile(dir + "alerts.yaml")
	apiMust(t, err)
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	metrics := a.As(auth.Viewer).Get("/metrics")
	for _, name := range regexp.MustCompile(`sandboard_\w+`).FindAllString(string(rules), -1) {
		metrics.Want(http.StatusOK, "# TYPE "+name+" ")
	}
}
