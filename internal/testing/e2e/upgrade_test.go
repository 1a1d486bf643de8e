package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// firstRelease is the commit of the oldest release whose data must still open.
const firstRelease = "18fb23d"

// releasedBinary builds a release from the repository's history, once for each machine.
func releasedBinary(t *testing.T, commit string) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	program := filepath.Join(cache, "sandboard-tests", "dashboard-"+commit)
	if _, err := os.Stat(program); err == nil {
		return program
	}
	git := testenv.Program(t, "git", "apt-get install git")
	if exec.Command(git, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		t.Skipf("this copy of the source has no commit %s: clone it with its history", commit)
	}
	source, fresh := t.TempDir(), program+"."+rand.Text()
	for _, args := range [][]string{
		{git, "-C", "../../..", "archive", "--output", filepath.Join(source, "source.tar"), commit},
		{"tar", "-C", source, "-xf", filepath.Join(source, "source.tar")},
		{"go", "build", "-C", source, "-buildvcs=false", "-ldflags", "-s -w", "-o", fresh, "./cmd/dashboard"},
	} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	must(t, os.Rename(fresh, program))
	return program
}

func TestTheFirstReleasesDataAndContainersWorkWithEveryNewFeature(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	const running, paused, local, reclaimed, ended = "acme/running", "acme/paused", "acme/local", "acme/reclaimed", "acme/ended"
	config := "providers:\n" + dockerProvider(t, "box") + "  - {name: local, type: local, cost_per_hour: 3600}\n"
	in := install(t, config)
	in.program = releasedBinary(t, firstRelease)
	old, sandboxes := in.start(), map[string]string{}
	for _, name := range []string{running, paused, local, reclaimed, ended} {
		details := fmt.Sprintf(`{"user": "%s@example.com", "provider": %q}`, idOf(name), map[bool]string{true: "local", false: "box"}[name == local])
		sandboxes[name] = old.begin(name, details, "report.md", "# As it was\n")
	}
	old.shell(running, "echo installed > /tmp/outside")
	old.call("POST", sessionPath(paused)+"/pause", "")
	old.call("DELETE", sessionPath(ended), "")
	reclaim := old.apply(fmt.Sprintf(`{"action": "reclaim", "sandbox_ids": [%q]}`, sandboxes[reclaimed]))
	old.expectDone(reclaim, 1)
	old.stop()

	in.program = ""
	server := in.start("--e2b-listen", "127.0.0.1:0")
	admin := signIn(t, server)
	for _, name := range []string{running, paused, local} {
		server.useNewFeatures(name, admin)
		server.expectSandbox(name, sandboxes[name])
	}
	if out, _ := server.shell(running, "cat /tmp/outside"); out != "installed\n" {
		t.Errorf("what was outside the workspace is now %q", out)
	}
	server.useE2B(t, running)

	// Zips, and the plan that made one.
	if saved := server.archived(ended, "report.md"); !slices.Equal(saved, []string{"# As it was\n"}) {
		t.Errorf("the old archive holds %q", saved)
	}
	server.expectDone(server.applyUndo(reclaim), 1)
	server.expectFile(reclaimed, "report.md", "# As it was\n")
	in.succeeds("export", "--tenant", "acme", "--session", idOf(ended), "ended.zip")
	in.succeeds("verify")

	var received transcript
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) }))
	defer receiver.Close()
	config += fmt.Sprintf("profiles: [{name: tuned, provider: local, env: {MODE: tuned}}]\nwebhooks: [{url: %q, secret: whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1}]\n", receiver.URL)
	must(t, os.WriteFile(in.path("sandboard.yaml"), []byte(config), 0o600))
	server.call("POST", "/config/reload", "")
	server.expectDone(server.apply(`{"action": "move", "tenant": "acme", "session": "paused", "profile": "tuned"}`), 1)
	if out, outcome := server.shell(paused, "cat report.md; echo $MODE"); out != "# As it was\ntuned\n" || outcome != "moved" {
		t.Errorf("after the move: %q, %s", out, outcome)
	}
	testenv.Eventually(t, patience, "the webhook", func() bool { return strings.Contains(received.String(), "session.moved") })

	for _, day := range list[struct {
		Provider string
		Cost     float64
		Seconds  float64 `json:"running_seconds"`
		Stored   int64   `json:"stored_bytes"`
	}](server.api, "/usage", nil) {
		if day.Seconds == 0 || day.Stored == 0 || day.Provider == "local" && day.Cost == 0 {
			t.Errorf("the usage is %+v", day)
		}
	}
	server.expectDone(server.apply(`{"action": "erase", "tenant": "acme"}`), len(sandboxes)+3) // And three forks.
	zips, _ := filepath.Glob(in.path("sandboard/archives/*.zip"))
	if left := server.scan(); len(left)+len(zips) > 0 || len(list[session](server.api, "/sessions", nil)) > 0 {
		t.Errorf("the erasure left %+v and %v", left, zips)
	}
}

// useNewFeatures leaves the session's files as it found them, and makes a fork.
func (p *process) useNewFeatures(name string, admin *person) {
	t, s := p.t, sessionPath(name)
	p.call("PUT", s, `{"env": {"WORD": "ruined-by-env"}}`)
	p.call("POST", s+"/resolve", "")
	before := ask[struct{ ID string }](p.api, "POST", s+"/checkpoints", "{}").ID
	command := s + "/commands/" + ask[struct{ ID string }](p.api, "POST", s+"/commands", `{"command": "echo $WORD > report.md; echo printed"}`).ID
	if output := p.call("GET", command+"/output", ""); !regexp.MustCompile(`(?s)printed.*"exit_code":0`).MatchString(output) {
		t.Errorf("%s: the command gave %s", name, output)
	}
	if diff := p.call("GET", s+"/diff?path=/workspace/report.md&from="+before, ""); !strings.Contains(diff, "+ruined-by-env") {
		t.Errorf("%s: the diff is %s", name, diff)
	}
	p.call("POST", s+"/rewind", `{"checkpoint_id": "`+before+`"}`)
	p.call("POST", s+"/fork", `{"id": "fork-of-`+idOf(name)+`"}`)
	p.expectFile(name, "report.md", "# As it was\n")

	if resources := p.call("GET", s+"/resources", ""); !regexp.MustCompile(`"memory_bytes":[1-9]`).MatchString(resources) {
		t.Errorf("%s: its resources are %s", name, resources)
	}
	admin.visit("/sessions/" + name + "/terminal")
	admin.Type("input[name=reason]", "After the upgrade")
	admin.ClickText("Open terminal")
	admin.WaitText("#terminal-status", "Connected")
	admin.Press("cat report.md; exit\r")
	admin.WaitText("#terminal", "# As it was")
	admin.WaitText("#terminal-status", "The shell has exited")
	admin.visit("/sessions/" + name + "/files?path=/workspace/report.md")
	admin.WaitText("main", "As it was")

	p.call("POST", s+"/commands", `{"command": "busybox httpd -f -p 127.0.0.1:3000", "background": true}`)
	link := ask[struct{ URL string }](p.api, "POST", s+"/links", `{"port": 3000}`).URL
	testenv.Eventually(t, patience, "the port's page", func() bool {
		page, _ := exec.Command("curl", "-s", strings.TrimSuffix(link, "/")+"/report.md").Output()
		return string(page) == "# As it was\n"
	})
}

// useE2B reaches an existing session through the official client.
func (p *process) useE2B(t *testing.T, name string) {
	key := ask[struct{ Token string }](p.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	address := regexp.MustCompile(`The E2B protocol is at (\S+)\n`).FindStringSubmatch(p.output.String())[1]
	out, err := testenv.Node(t, testenv.E2BEnv(address, key), "existing.js", idOf(name)).CombinedOutput()
	if err != nil || strings.TrimSpace(string(out)) != "# As it was" {
		p.t.Errorf("the E2B client printed %q: %v", out, err)
	}
}
