package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/sampleweb"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const pipImage = "sandboard.invalid/pip:test"

func TestAStrangersCodeIsContained(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	engine := dockertest.Start(t)
	engine.Import(t, pipImage, dockertest.PipLayer(t))
	containsStrangers(t, "  - {name: local, type: local}\n"+dockerEntry("box", engine), map[string]string{"local": "", "box": pipImage})
}

func containsStrangersInPods(t *testing.T, cluster *kubetest.Cluster) {
	cluster.Import(t, pipImage, dockertest.PipLayer(t))
	containsStrangers(t, cluster.Namespace(t).Provider("cluster", "memory: 256MiB", "internet: false"), map[string]string{"cluster": pipImage})
}

func (a api) expectSuspended(method, path, body string) {
	a.t.Helper()
	if _, err := a.try(a.t.Context(), method, path, body); err == nil || !strings.Contains(err.Error(), `"suspended"`) {
		a.t.Errorf("%s %s: got %v, want it refused as suspended", method, path, err)
	}
}

// containsStrangers takes the image of each provider.
func containsStrangers(t *testing.T, providers string, images map[string]string) {
	const key = "sample-key-0123456789-one"
	web := sampleweb.Start(t)
	config := "providers:\n" + providers + "profiles:\n"
	for provider, image := range images {
		const profile = `  - {name: %s, provider: %[1]s, image: %q, outbound: {allow: ["%s", "%s"],
      credentials: [{host: "%[4]s", header: Authorization, value: "Bearer ${API_KEY}"}]}}` + "\n"
		config += fmt.Sprintf(profile, provider, image, web.Plain, web.Secure)
	}
	in := install(t, config)
	in.env["API_KEY"], in.env["SSL_CERT_FILE"] = key, in.path("roots.pem")
	must(t, os.WriteFile(in.path("roots.pem"), web.RootsPEM, 0o600))
	server := in.start()
	admin := signIn(t, server)
	support := browsertest.New(t)
	support.Open(ask[struct{ Link string }](server.api, "POST", "/invitations", `{"name": "sam", "role": "support"}`).Link)
	support.ClickText("Accept and sign in")

	const pip = "python3 -m pip install -q --retries 0 --target lib "
	callAPI := fmt.Sprintf(`python3 -c 'import urllib.request as r; print(r.urlopen("https://%s/key").read().decode())'`, web.Secure)
	expectSaid := func(chat, line, want string) {
		if said, _ := server.shell(chat, line); said != want {
			t.Errorf("%s: %s printed %q, want %q", chat, line, said, want)
		}
	}
	for provider := range images {
		agent, miner := "acme/agent-"+provider, "acme/miner-"+provider
		for _, chat := range []string{agent, miner} {
			server.begin(chat, fmt.Sprintf(`{"profile": %q, "user": "%s@example.com", "title": "Sample chat"}`, provider, idOf(chat)), "notes", "good")
			t.Cleanup(func() { server.end(chat) })
		}
		mirror := fmt.Sprintf("--trusted-host %s --index-url http://%[1]s/simple ", web.Plain)
		expectSaid(agent, pip+mirror+"greeting && python3 lib/greeting.py", "hello from the mirror\n")
		expectSaid(agent, callAPI, "a key that ends in \"one\"\n")
		expectSaid(agent, "(env; cat /proc/*/environ; grep -r '' /tmp /workspace) 2>/dev/null | grep -ac 'sample-key-[0]'; true", "0\n")
		server.call("POST", sessionPath(agent)+"/exec", `{"command": "`+pip+`--index-url https://wheels.example.test/simple seaborn"}`)

		support.Open(server.url + "/sessions/" + agent)
		support.WaitText("#story .refused", "It was refused wheels.example.test, as the profile does not allow it")
		support.WaitText("#outbound", web.Secure.String())
		support.CheckAccessible()
		support.Screenshots("refused-host")

		server.call("POST", sessionPath(miner)+"/commands", `{"command": "for i in $(seq 3000); do echo $i >> shares; sleep 0.1; done", "background": true}`)
		server.shell(miner, "until [ -s shares ]; do sleep 0.05; done")
		admin.visit("/sessions/" + miner)
		admin.ClickText("Suspend…")
		admin.Click(`dialog[open] [value="user"]`)
		admin.Type(`dialog[open] [name="reason"]`, "Mining, ticket SUP-7")
		admin.Screenshots("suspend")
		admin.Click("dialog[open] button.danger")
		admin.WaitText("#suspension", "User "+idOf(miner)+"@example.com is suspended")
		admin.WaitText("#session-state", "Paused")
		admin.CheckAccessible()
		admin.Screenshots("suspended")
	}

	server.kill()
	server = in.start()
	admin.follow(server)
	admin.ClickText(" in force")
	admin.WaitText("#suspensions", "Mining, ticket SUP-7")
	admin.CheckAccessible()
	admin.Screenshots("suspensions")
	for provider := range images {
		miner := "acme/miner-" + provider
		server.expectSuspended("POST", sessionPath(miner)+"/exec", `{"command": "true"}`)
		server.expectState(miner, "paused")
		expectSaid("acme/agent-"+provider, callAPI, "a key that ends in \"one\"\n")
	}
	for range images {
		admin.visit("/suspensions")
		admin.ClickText("Lift…")
		admin.Click("dialog[open] .primary")
		admin.WaitText("#toast", "The suspension is lifted")
	}
	admin.WaitText("#suspensions", "Nobody is suspended")
	admin.Screenshots("suspensions-empty")
}

func TestAnyReplicaCarriesAConnectionAndHonoursASuspension(t *testing.T) {
	t.Parallel()
	web := sampleweb.Start(t)
	profile := fmt.Sprintf("profiles: [{name: base, outbound: {allow: [%q]}}]\n", web.Plain)
	_, replicas := startReplicas(t, "providers:\n"+dockerEntry("box", dockertest.Start(t))+profile)
	first, second := replicas[0], replicas[1]
	const chat = "acme/chat"
	fetchThrough := func(replica *process) {
		if said, _ := replica.shell(chat, fmt.Sprintf("wget -qO- http://%s/zeros/1000 | wc -c", web.Plain)); said != "1000\n" {
			t.Errorf("the download printed %q", said)
		}
	}
	first.call("PUT", sessionPath(chat), "")
	fetchThrough(first)
	fetchThrough(second)

	suspension := ask[struct{ ID string }](first.api, "POST", "/suspensions", `{"tenant": "acme", "reason": "Mining"}`)
	second.expectSuspended("POST", sessionPath(chat)+"/exec", `{"command": "true"}`)
	second.call("DELETE", "/suspensions/"+suspension.ID, "")
	fetchThrough(first)

	first.kill()
	fetchThrough(second)
}
