package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// person is an admin at a browser.
type person struct {
	*browsertest.Browser
	t   *testing.T
	url string
}

func signIn(t *testing.T, server *process) *person {
	t.Helper()
	p := &person{Browser: browsertest.New(t), t: t}
	p.ExpectError("htmx:ws:error") // Servers are stopped under it.
	p.follow(server)
	return p
}

// follow opens the link that a server printed.
func (p *person) follow(server *process) {
	p.t.Helper()
	p.url = server.url
	p.Open(server.link)
	p.WaitLive()
}

func (p *person) visit(path string) {
	p.t.Helper()
	if status := p.Open(p.url + path); status != 200 {
		p.t.Fatalf("%s answers %d: %s", path, status, p.Text("body"))
	}
}

// apply gives the plan on the page a reason, and watches it finish.
func (p *person) apply(reason string, items int) {
	p.t.Helper()
	p.WaitFor("#apply")
	p.Type(`#apply [name="reason"]`, reason)
	p.Click("#apply button")
	p.WaitText("#facts", fmt.Sprintf("%d of %d done", items, items))
}

func (p *person) reclaim(tenant, reason string, items int) {
	p.t.Helper()
	p.visit("/plans")
	p.ClickText("New plan")
	p.Click(`dialog [name="action"][value="reclaim"]`)
	p.Choose(`dialog [name="tenant"]`, tenant)
	p.ClickText("Preview")
	p.apply(reason, items)
}

func row(name string) string { return fmt.Sprintf(`[id="session-%s"]`, name) }

func TestTheMainJobOnTheDefaults(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	mainJob(t, install(t, ""), "local")
}

func TestTheMainJobOnEveryProviderAtOnce(t *testing.T) {
	t.Parallel()
	in := install(t, everyProvider(t, dockertest.Start(t)))
	if out := in.succeeds("check"); strings.Count(out, " ok ") != 5+3*9 {
		t.Errorf("check printed:\n%s", out)
	}
	mainJob(t, in, "local", "box", "cloud")
}

func everyProvider(t *testing.T, engine *dockertest.Engine) string {
	return "providers:\n  - {name: local, type: local}\n" + dockerEntry("box", engine) + startCloud(t).provider()
}

// mainJob has one session on each provider, named for it.
func mainJob(t *testing.T, in *installation, providers ...string) {
	const orders = "region,orders\nNorth,12\nSouth,97\nEast,40\n"
	in.env["SANDBOARD_DEPLOYMENT"] = "story"
	server := in.start()
	admin := signIn(t, server)
	sandboxes := map[string]string{}

	// The product's backend works, and its sessions appear without a reload.
	admin.visit("/sessions")
	admin.WaitLive()
	for _, provider := range providers {
		name, details := "acme/"+provider, fmt.Sprintf(`{"user": "%s@example.com", "title": "Orders on %[1]s", "provider": %[1]q}`, provider)
		sandboxes[name] = server.begin(name, details, "orders.csv", orders)
		ran := ask[struct{ Stdout string }](server.api, "POST", sessionPath(name)+"/exec",
			`{"command": "tail -n +2 orders.csv | sort -t, -k2 -nr | head -n 1 | sed 's/,/ leads with /' | tee best.txt"}`)
		if ran.Stdout != "South leads with 97\n" {
			t.Fatalf("on %s the command printed %q", provider, ran.Stdout)
		}
		admin.WaitText(row(name), "Running")
	}
	server.call("PUT", sessionPath("acme/other"), `{"user": "someone.else@example.com"}`)

	// Support goes from an email to the file.
	for _, provider := range providers {
		admin.visit("/sessions")
		admin.WaitFor(row("acme/other"))
		admin.Type(`[name="q"]`, provider+"@example.com")
		admin.WaitGone(row("acme/other"))
		admin.ClickText("Orders on " + provider)
		admin.WaitFor("#history")
		admin.ClickText("Files")
		admin.WaitText("main", "orders.csv")
		admin.ClickText("best.txt")
		admin.WaitText("main", "South leads with 97")
	}

	expectAll := func() {
		t.Helper()
		for name, id := range sandboxes {
			server.expectSandbox(name, id)
			server.expectFile(name, "orders.csv", orders)
			if user := server.session(name).User; user != idOf(name)+"@example.com" {
				t.Errorf("%s belongs to %q", name, user)
			}
		}
	}
	server.kill()
	server = in.start()
	expectAll()

	// The database is lost. Nothing is reaped, and the labels bring every session back.
	server.kill()
	server = in.start("--database", "second.db")
	admin.follow(server)
	admin.visit("/sandboxes?class=unrecorded")
	admin.Wait(fmt.Sprintf(`document.querySelectorAll("#sandbox-rows tr").length === %d`, len(providers)))
	admin.ClickText("Recover all")
	admin.apply("The database was lost", len(providers))
	expectAll()

	// A server on yet another database makes sandboxes for sessions that this one has ended.
	// They take turns: side by side, each would take the other's mark for a sign that its
	// own database was restored, and call off its creates.
	for _, provider := range providers {
		server.call("PUT", sessionPath("acme/ended-"+provider), fmt.Sprintf(`{"provider": %q}`, provider))
		server.call("DELETE", sessionPath("acme/ended-"+provider), "")
	}
	server.stop()
	// The store would tell it of those ends, as it did not before it kept them.
	must(t, os.RemoveAll(in.path("sandboard/archives/decisions")))
	other := in.start("--database", "third.db")
	for _, provider := range providers {
		other.begin("acme/ended-"+provider, fmt.Sprintf(`{"provider": %q}`, provider), "left.txt", "left behind")
	}
	other.stop()
	server = in.start("--database", "second.db")
	admin.follow(server)
	server.scan()
	admin.visit("/sandboxes?class=orphan")
	admin.Wait(fmt.Sprintf(`document.querySelectorAll("#sandbox-rows tr").length === %d`, len(providers)))
	admin.ClickText("Reap all")
	admin.WaitText("#item-rows", "grace period")

	server.stop()
	configured, _ := os.ReadFile(in.path("sandboard.yaml")) // The defaults need no file.
	must(t, os.WriteFile(in.path("hasty.yaml"), append(configured, "policy: {orphan_grace: 0s, auto_reap: false}\n"...), 0o600))
	server = in.start("--database", "second.db", "--config", "hasty.yaml")
	admin.follow(server)
	// Another database has used the archive storage since, so this one deletes nothing unasked.
	admin.visit("/")
	admin.WaitText("#review", "Deletions are held")
	admin.Screenshots("review")
	admin.ClickText("Release…")
	admin.Type(`dialog[open] [name="reason"]`, "The other was a mistake")
	admin.ClickText("Release")
	admin.WaitGone("#review")
	admin.visit("/sandboxes?class=orphan")
	admin.ClickText("Reap all")
	admin.WaitText("#plan-heading", "nothing has changed yet")
	if n := count(server.scan(), ofClass("orphan")); n != len(providers) {
		t.Errorf("%d orphans are left after the preview", n)
	}
	admin.apply("Leaked", len(providers))
	if fleet := server.scan(); len(fleet) != len(providers) || count(fleet, ofClass("bound")) != len(fleet) {
		t.Errorf("after the reap the providers hold %+v", fleet)
	}
	expectAll()
}

// Checkpoints are in S3 here. The file pages are read on the way: live, and then from the archives.
func TestReclaimingATenantCanBeUndone(t *testing.T) {
	t.Parallel()
	providers := []string{"local", "box", "cloud"}
	engine, s3 := dockertest.Start(t), s3test.Start(t)
	server := install(t, bucket(s3, s3.Endpoint)+everyProvider(t, engine)).start()
	sam := server.invited(t, "sam", "support")
	noise := make([]byte, 300_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	for _, provider := range providers {
		server.begin("trial/"+provider, fmt.Sprintf(`{"provider": %q}`, provider), "notes.txt", "Do not lose this.")
		server.call("PUT", filePath("trial/"+provider, "model/weights.bin"), string(noise))
		server.fillWorkspace("trial/" + provider)
		pages := filePages{sam, server.api, "trial/" + provider}
		pages.expectAll(false)
		pages.expectFollowing()
	}
	bystander := server.begin("acme/chat", "{}", "notes.txt", "another tenant")

	admin := signIn(t, server)
	admin.sitOutAnOutage(server.api, engine, "trial/box")
	admin.reclaim("trial", "Trial ended, ticket 1042", len(providers))
	reclaim := strings.TrimPrefix(admin.URL(), server.url)
	if fleet := server.scan(); len(fleet) != 1 || fleet[0].ID != bystander {
		t.Fatalf("after the reclaim the providers hold %+v", fleet)
	}

	for _, provider := range providers {
		admin.visit("/sessions/trial/" + provider)
		if history := admin.Text("#history"); !strings.Contains(history, "admin") || !strings.Contains(history, "Trial ended, ticket 1042") {
			t.Errorf("the history does not say who and why:\n%s", history)
		}
		admin.ClickText("Files")
		admin.WaitText("main", "model")
		admin.ClickText("notes.txt")
		admin.WaitText("main", "Do not lose this.")
		filePages{sam, server.api, "trial/" + provider}.expectAll(true)
	}
	if fleet := server.scan(); len(fleet) != 1 {
		t.Errorf("looking made a sandbox: %+v", fleet)
	}

	admin.visit(reclaim)
	admin.ClickText("Undo")
	admin.apply("They signed after all", len(providers))
	for _, provider := range providers {
		server.expectState("trial/"+provider, "running")
		server.expectFile("trial/"+provider, "notes.txt", "Do not lose this.")
		server.expectFile("trial/"+provider, "model/weights.bin", string(noise))
	}
	server.expectSandbox("acme/chat", bystander)
}

// sitOutAnOutage stops Docker under a session, which must keep its sandbox and its files.
func (p *person) sitOutAnOutage(server api, engine *dockertest.Engine, name string) {
	p.t.Helper()
	id := server.session(name).Sandbox.ID
	server.call("POST", sessionPath(name)+"/checkpoints", "")
	p.visit("/sessions/" + name)
	p.WaitLive()
	engine.Stop(p.t)
	server.scan()
	p.WaitText("#summary", "Provider box is unreachable")
	if _, err := server.try(p.t.Context(), "PUT", filePath(name, "late.txt"), "late"); !strings.Contains(fmt.Sprint(err), "provider_unavailable") {
		p.t.Errorf("a write in the outage gave %v", err)
	}
	server.expectSandbox(name, id)
	p.Open(p.url + "/sessions/" + name + "/files")
	p.WaitText("main", "Provider box does not answer")
	p.Screenshots("files-in-an-outage")
	p.ClickText("Open them as of")
	p.WaitText("#listing", "notes.txt")
	p.visit("/")
	p.WaitText("#attention", "Provider box does not answer")

	// Its containers come back stopped, as after a reboot.
	engine.Restart(p.t)
	server.scan()
	p.Wait(`!document.querySelector("main").innerText.includes("does not answer")`)
	p.visit("/sessions/" + name + "/files?path=/workspace/notes.txt")
	p.WaitText("#preview", "Do not lose this.")
	if _, outcome := server.shell(name, "test -f notes.txt && test ! -e late.txt"); outcome != "resumed" {
		p.t.Errorf("after the outage the outcome is %s", outcome)
	}
	server.expectSandbox(name, id)
}

func TestAFirstVisitOnASlowNetworkIsLive(t *testing.T) {
	t.Parallel()
	server := install(t, "").start()
	var network tripwire
	network.set(func(step string) bool {
		if strings.HasSuffix(step, "/hx-ws.min.js") {
			time.Sleep(500 * time.Millisecond) // Time for htmx to start without its extension.
		}
		return true
	})
	b := browsertest.New(t)
	b.Open(strings.Replace(server.link, server.url, network.before(t, server.url), 1))
	b.WaitLive()
}
