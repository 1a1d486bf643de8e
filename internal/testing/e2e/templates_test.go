package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

type profile struct {
	Name, Image string
	WarmReady   int `json:"warm_ready"`
	Outdated    int
}

func (a api) profile(name string) profile {
	a.t.Helper()
	all := list[profile](a, "/profiles", nil)
	at := slices.IndexFunc(all, func(p profile) bool { return p.Name == name })
	if at < 0 {
		a.t.Fatalf("there is no profile %s among %v", name, all)
	}
	return all[at]
}

func (a api) awaitWarm(name string, n int) {
	a.t.Helper()
	testenv.Eventually(a.t, patience, "the pool of "+name, func() bool { return a.profile(name).WarmReady == n })
}

func (a api) expectWarmStart(name string) {
	a.t.Helper()
	if history := a.call("GET", "/events?tenant=acme&session="+idOf(name), ""); !strings.Contains(history, "warm pool") {
		a.t.Errorf("%s did not get a warm sandbox: %s", name, history)
	}
}

func TestAWebAppOutlivesAReapARenewalAndItsDatabase(t *testing.T) {
	t.Parallel()
	const template, ana, bob = "acme/shop:default", "acme/ana", "acme/bob"
	in := install(t, "policy: {template_warm: 2, scan_every: 1s}\nproviders:\n"+dockerProvider(t, "box"))
	server := in.start("--e2b-listen", "127.0.0.1:0", "--deployment", "shops")
	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "backend", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	backend := func(args ...string) string {
		t.Helper()
		script := testenv.Node(t, append(testenv.E2BEnv(server.e2bURL(), key), "SANDBOARD_URL="+server.url), "shop.js", args...)
		script.Stderr = t.Output()
		out, err := script.Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	backend("build", "one")
	server.awaitWarm(template, 2)
	link := backend("open", "ana")
	backend("open", "bob")
	server.expectWarmStart(ana)
	server.expectWarmStart(bob)

	admin := signIn(t, server)
	seeTheShop := func(version string) {
		t.Helper()
		admin.Open(link)
		admin.WaitText("h1", "The shop of ana")
		admin.Open(link + "version.txt")
		admin.WaitText("body", version)
	}
	admin.ExpectError("status of 503") // That is the page that says "Starting".
	seeTheShop("one")

	reaped := server.session(ana).Sandbox.ID
	reap := func(after string) {
		config, err := os.ReadFile(in.path("sandboard.yaml"))
		must(t, err)
		_, providers, _ := strings.Cut(string(config), "\n")
		must(t, os.WriteFile(in.path("sandboard.yaml"), fmt.Appendf(nil, "policy: {template_warm: 2, %s}\n%s", after, providers), 0o600))
		server.call("POST", "/config/reload", "{}")
	}
	reap("scan_every: 1s, pause_after: 0s, reap_after: 1s")
	testenv.Eventually(t, patience, "the reap", func() bool { return server.session(ana).Sandbox == nil && server.session(bob).Sandbox == nil })
	reap("scan_every: 30s")
	seeTheShop("one")
	if server.session(ana).Sandbox.ID == reaped {
		t.Error("the sandbox was not replaced")
	}
	if failures := list[event](server.api, "/events", url.Values{"type": {"service.failed"}}); len(failures) > 0 {
		t.Errorf("the reap counts as the service's failure: %+v", failures)
	}

	backend("build", "two")
	if got := server.profile(template); got.Outdated != 1 {
		t.Errorf("after a new build: %+v", got)
	}
	admin.visit("/sessions/" + ana)
	admin.WaitText("main", "Outdated")
	admin.Screenshots("session-outdated")
	server.awaitWarm(template, 2)
	admin.visit("/providers")
	admin.WaitText("#profiles", "1 outdated")
	admin.CheckAccessible()
	admin.Screenshots("profiles")
	admin.ClickText("Renew…")
	admin.WaitText("main", "its files are copied to a new sandbox")
	admin.Screenshots("renew")
	admin.apply("The new version", 1)
	if got := server.profile(template); got.Outdated != 0 {
		t.Errorf("after the renewal: %+v", got)
	}
	seeTheShop("two")

	// These two are known only by the marks that their warm sandboxes were given.
	server.awaitWarm(template, 2)
	held := map[string]string{ana: server.session(ana).Sandbox.ID}
	for _, name := range []string{"acme/cy", "acme/di"} {
		backend("open", idOf(name))
		server.expectWarmStart(name)
		held[name] = server.session(name).Sandbox.ID
	}
	// The store's copy of the template must open under the new key alone.
	server.call("POST", "/secret-key/rotate", `{"reason": "A test"}`)
	server.call("POST", "/secret-key/retire", `{"reason": "A test"}`)
	server.kill()
	databases, err := filepath.Glob(in.path("sandboard/sandboard.db*"))
	must(t, err)
	for _, file := range databases {
		must(t, os.Remove(file))
	}

	server = in.start("--deployment", "shops")
	testenv.Eventually(t, patience, "the store to be read", func() bool {
		return !ask[struct {
			Unread bool `json:"store_unread"`
		}](server.api, "GET", "/review", "").Unread
	})
	recovery := server.apply(`{"action": "recover"}`)
	testenv.Eventually(t, patience, "the recovery", func() bool { return ask[plan](server.api, "GET", "/plans/"+recovery, "").State == "done" })
	for name, id := range held {
		server.expectSandbox(name, id)
	}
	for _, name := range []string{ana, bob, "acme/cy", "acme/di"} {
		if page, _ := server.shell(name, "wget -qO- 127.0.0.1:3000 127.0.0.1:3000/version.txt"); !strings.HasSuffix(page, "of "+idOf(name)+"</h1>two\n") {
			t.Errorf("the app of %s says %q", name, page)
		}
	}
}

func TestABuildGoesOnAfterItsServerIsKilled(t *testing.T) {
	t.Parallel()
	engine := dockertest.Start(t)
	in := install(t, "providers:\n"+dockerEntry("box", engine))
	server := in.start("--e2b-listen", "127.0.0.1:0")
	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "backend", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	e2b := func(method, path, body string) []byte {
		req, err := http.NewRequestWithContext(t.Context(), method, server.e2bURL()+path, strings.NewReader(body))
		must(t, err)
		req.Header.Set("X-API-Key", key)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		must(t, err)
		return answer
	}
	var build struct{ BuildID string }
	must(t, json.Unmarshal(e2b("POST", "/v3/templates", `{"name": "app"}`), &build))
	path := "/templates/app/builds/" + build.BuildID
	await := func(text string) {
		t.Helper()
		testenv.Eventually(t, patience, "the build to say "+text, func() bool { return bytes.Contains(e2b("GET", path+"/status", ""), []byte(text)) })
	}
	e2b("POST", "/v2"+path, `{"steps": [{"type": "RUN", "args": ["echo one > a"]}, {"type": "RUN", "args": ["echo beg$0; sleep 4; echo two >> a"]}]}`)
	await("beg/bin")
	server.kill()

	server = in.start("--e2b-listen", "127.0.0.1:0")
	await(`"status":"ready"`)
	await("CACHED RUN echo one")
	server.call("PUT", sessionPath("acme/chat"), `{"profile": "app"}`)
	if out, _ := server.shell("acme/chat", "cat a"); out != "one\ntwo\n" {
		t.Errorf("the steps left %q", out)
	}
	testenv.Eventually(t, patience, "the build's containers to go", func() bool {
		return !strings.Contains(strings.Join(engine.Contents(t), " "), "-waiting")
	})
}

func takesWarmPods(t *testing.T, cluster *kubetest.Cluster) {
	const chat = "acme/warm"
	ns := cluster.Namespace(t)
	const profiles = "profiles: [{name: base, warm: 1, setup: 'echo early > /tmp/set-up'}]\n"
	server := install(t, profiles+"providers:\n"+ns.Provider("cluster")).start("--deployment", "warm")
	server.awaitWarm("base", 1)
	if found := server.scan(); len(found) > 0 {
		t.Errorf("the waiting Pod is in the fleet: %+v", found)
	}
	id := server.begin(chat, "{}", "mine.txt", "mine")
	server.expectWarmStart(chat)
	if out, _ := server.shell(chat, "cat /tmp/set-up"); out != "early\n" {
		t.Errorf("the setup left %q", out)
	}
	server.call("POST", sessionPath(chat)+"/pause", "{}")
	server.shell(chat, "true")

	server.kill()
	server = install(t, "providers:\n"+ns.Provider("cluster")).start("--deployment", "warm")
	server.expectDone(server.apply(`{"action": "recover"}`), 1)
	server.expectSandbox(chat, id)
	server.expectFile(chat, "mine.txt", "mine")
}
