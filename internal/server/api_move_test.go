package server_test

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func dockerBox(t testing.TB) sandbox.Provider {
	box, err := docker.New(docker.Options{Host: dockertest.Start(t).Host, Image: dockertest.Image, Guest: guesttest.Binaries(t)})
	apiMust(t, err)
	t.Cleanup(func() { box.Close() })
	return box
}

func (a apiCaller) run(session, line string) apiObject {
	a.t.Helper()
	return a.ok("POST "+session+"/exec", fmt.Sprintf(`{"command": %q}`, line)).has("exit_code=0")
}

func (a apiCaller) moveChat(options string) apiObject {
	a.t.Helper()
	return a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "move", "tenant": "acme", "session": "chat-1", `+options+`}`), "")
}

func TestAMoveBetweenRealProviders(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	archiver, err := archive.New(archive.Options{Dir: t.TempDir(), Exclude: []string{"node_modules"}})
	apiMust(t, err)
	a := apiStart(t, servertest.Options{
		Archiver: archiver, Background: true,
		Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{})}, {Name: "box", Provider: dockerBox(t)}},
		Profiles: []fleet.Profile{
			{Name: "ready", Provider: "box", Env: map[string]string{"A": "1"}, Setup: "echo installing; cat plain >> /tmp/runs; echo $A$B >> /tmp/runs"},
			{Name: "broken", Provider: "box", Setup: "echo no such package; exit 3"},
		},
	})
	a.want(http.StatusCreated, "PUT "+apiChat, `{"provider": "local", "env": {"B": "2"}}`)
	a.run(apiChat, `echo text > plain; mkdir -p empty locked node_modules/x "a b"; echo 1 > locked/ro; echo 2 > "a b/é"; ln -s /etc/passwd link; `+
		`chmod 444 locked/ro; chmod 555 locked; chmod 777 plain; truncate -s 64M holes; head -c 40000000 /dev/urandom > big`)
	const describe = `find . -name node_modules -prune -o ! -name . -print | sort | while read -r f; do stat -c '%n %F %a' "$f"; [ -L "$f" ] || [ -d "$f" ] || md5sum "$f"; done`
	before := a.run(apiChat, describe).text("stdout")
	server := a.want(http.StatusCreated, "POST "+apiChat+"/commands", `{"command": "sleep 600", "background": true}`).text("id")

	for body, says := range map[string]string{
		`{"action": "move"}`:                                    "needs to",
		`{"action": "move", "to": "nowhere"}`:                   "not configured",
		`{"action": "move", "to": "local", "profile": "ready"}`: `is for provider "box"`,
		`{"action": "reclaim", "to": "box"}`:                    "only for a move",
	} {
		a.refused(http.StatusBadRequest, "invalid_request", "POST /plans", body, says)
	}

	// A setup that fails is the plan's trouble, and never a caller's.
	failed := a.moveChat(`"profile": "broken"`).only("items").has("result=failed")
	if detail := failed.text("detail"); !strings.Contains(detail, "exit code 3") {
		t.Errorf("the item says %q", detail)
	}
	a.get(apiChat + "/commands/" + server).has("state=running")

	moved := a.moveChat(`"profile": "ready"`).has("to=box", "profile=ready", "tally.done=1")
	if detail := moved.only("items").text("detail"); !strings.Contains(detail, "/workspace/node_modules") {
		t.Errorf("the item does not name what was left out: %q", detail)
	}
	a.run(apiChat, describe).has("outcome=moved", "sandbox.provider=box", "stdout="+before)
	a.run(apiChat, "cat /tmp/runs").has("outcome=reused", "stdout=text\n12\n")
	a.get(apiChat + "/commands/" + server).has("state=killed")
	a.call("GET "+apiChat+"/commands", "").Want(http.StatusOK, "echo installing", "no such package")
	a.ok("PUT "+apiChat, `{"provider": "local"}`).has("sandbox.provider=box")

	// A download that began before the way back outlives the sandbox that it began in.
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, a.URL+apiRoot+apiChat+"/file?path=/workspace/big", nil)
	request.Header.Set("Authorization", "Bearer "+servertest.AdminToken)
	download, err := http.DefaultClient.Do(request)
	apiMust(t, err)
	defer download.Body.Close()
	a.apply(a.want(http.StatusCreated, "POST /plans/"+moved.text("id")+"/undo", ""), "").has("tally.done=1")
	content, err := io.ReadAll(download.Body)
	if sum := fmt.Sprintf("%x", md5.Sum(content)); err != nil || !strings.Contains(before, sum+"  ./big") { //nolint:gosec // It is what busybox has.
		t.Errorf("the download ended after %d bytes: %v", len(content), err)
	}
	a.run(apiChat, describe).has("outcome=moved", "sandbox.provider=local", "stdout="+before)
	a.ok("POST /scans", "")
	apiEqual(t, "sandboxes", a.all("/sandboxes", "provider"), []string{"local"})
}

// BenchmarkMove moves 1 GiB under a write every 20 ms, and compares the longest wait of a write with the time of the copy.
func BenchmarkMove(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	work := largeWorkspace{files: 6000, bigMiB: 1000}
	if testing.Short() {
		work.bigMiB = 100
	}
	policy := fleet.DefaultPolicy()
	app := servertest.Start(b, servertest.Options{Policy: &policy, Background: true,
		Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(b, local.Options{})}, {Name: "docker", Provider: dockerBox(b)}}})
	key := app.Session("acme", "chat-1", "", "")
	res, err := app.Core.Sessions.Resolve(b.Context(), key, servertest.Tester)
	apiMust(b, err)
	apiMust(b, app.Provider.Workspace(res.Sandbox.ID).Import(b.Context(), work.tree))
	// As in use, the workspace has a checkpoint already, which makes the copy shorter and the target harder.
	app.Admin.Do(http.MethodPost, apiRoot+apiChat+"/checkpoints", "").Want(http.StatusCreated)

	for b.Loop() {
		for _, to := range []string{"docker", "local"} {
			plan := apiRoot + "/plans/" + servertest.Decode[struct{ ID string }](app.Admin.Do(http.MethodPost, apiRoot+"/plans", `{"action": "move", "to": "`+to+`"}`)).ID
			app.Admin.Do(http.MethodPost, plan+"/apply", `{"reason": "a benchmark"}`).Want(http.StatusAccepted)
			began, longest := time.Now(), 0.0
			for n, moved := 0, false; !moved; n++ {
				if time.Sleep(20 * time.Millisecond); time.Since(began) > 10*time.Minute {
					b.Fatal(app.Admin.Get(plan).Body)
				}
				longest = max(longest, secondsFor(func() {
					reply := app.Admin.Do(http.MethodPut, fmt.Sprintf("%s/file?path=/workspace/%s-%d", apiRoot+apiChat, to, n), strings.Repeat(fmt.Sprint(n), 1000))
					moved = strings.Contains(reply.Want(http.StatusOK).Body, `"moved"`)
				}))
			}
			copying := time.Since(began).Seconds() - longest
			b.ReportMetric(copying, "s-copy-to-"+to)
			b.ReportMetric(longest, "s-held-to-"+to)
			b.ReportMetric(longest/copying, "held/copy-to-"+to)
			testenv.Eventually(b, time.Minute, "the plan's end", func() bool { return strings.Contains(app.Admin.Get(plan).Body, `"state":"done"`) })
		}
	}
}
