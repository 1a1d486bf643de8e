package e2bapi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestTheOfficialInterpreterClient(t *testing.T) {
	t.Parallel()
	t.Run("local, with IPython", func(t *testing.T) {
		t.Parallel()
		testenv.DataPython(t)
		f := start(t, servertest.Options{Background: true})
		f.runNode(t, "cells.js")
		f.runNode(t, "charts.js")
	})
	t.Run("docker, with no package", func(t *testing.T) {
		t.Parallel()
		f := start(t, servertest.Options{
			Providers:  named(onDocker(t, docker.Options{Image: pythonImage, User: "agent"})),
			Profiles:   []fleet.Profile{{Name: "rooted", Provider: "main", Shape: sandbox.Shape{Root: true}}},
			Background: true,
		})
		f.runNode(t, "cells.js")
		t.Run("root", func(t *testing.T) { f.runNode(t, "root.js") })
	})
}

func (b box) interpreter() *servertest.Client {
	return b.envd.With("E2b-Sandbox-Port", "49999").With("Content-Type", "application/json")
}

// ownServer stands for E2B's own, in an image that has it. It writes a file, and answers with its request.
const ownServer = `
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        open("/workspace/from-r.txt", "w").write(request["code"])
        self.send_response(200)
        self.end_headers()
        for line in {"type": "stdout", "text": "ran "}, {"type": "result", "text": request["language"], "is_main_result": True}:
            self.wfile.write(json.dumps(line).encode() + b"\n")
server = http.server.HTTPServer(("127.0.0.1", 49999), Handler)
open("/tmp/listening", "w")
server.serve_forever()
`

func TestAnImagesOwnServerGetsOtherLanguagesAndNoStranger(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	f := start(t, servertest.Options{Background: true})
	b := f.create("{}")
	const cell = `{"code": "x <- 1", "language": "R"}`
	b.interpreter().Do(http.MethodPost, "/execute", cell).Want(http.StatusBadRequest, "cells in r are not supported")
	b.write("/tmp/server.py", ownServer)
	b.begin("python3 /tmp/server.py")
	b.wantOutput("until [ -e /tmp/listening ]; do sleep 0.02; done", "")

	b.interpreter().Do(http.MethodPost, "/execute", cell).Want(http.StatusOK, `"text":"ran "`, `"text":"r"`, "end_of_execution")
	f.Admin.Get(own(b.ID)+"/steps").Want(http.StatusOK, `"kind":"cell"`, `"text":"x `)
	testenv.Eventually(t, time.Minute, "the cell's file to be saved", func() bool {
		versions := f.Admin.Get(own(b.ID) + "/versions?path=/workspace/from-r.txt")
		return len(servertest.Decode[struct{ Items []struct{} }](versions).Items) > 0
	})

	stranger := b.interpreter().With("X-Access-Token", "")
	for _, path := range []string{"/execute", "/contexts", "/other", "/files/../execute"} {
		stranger.Do(http.MethodPost, path, cell).Want(http.StatusUnauthorized)
	}
	stranger.With("E2b-Traffic-Access-Token", b.Token).Get("/contexts").Want(http.StatusOK, `"language":"python"`)
	f.Admin.Do(http.MethodPost, own(b.ID)+"/links", `{"port": 49999}`).Want(http.StatusBadRequest, "runs code")
}

func TestOneKeyServesSeveralTenants(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	_, key := f.E2BKey("acme", "globex")
	shared := f.withKey(key)
	in := func(tenant string) string {
		return fmt.Sprintf(`{"metadata": {"sandboard.tenant": %q, "sandboard.session": "chat"}}`, tenant)
	}
	shared.Do(http.MethodPost, "/sandboxes", "{}").Want(http.StatusBadRequest, "sandboard.tenant")
	shared.Do(http.MethodPost, "/sandboxes", in("initech")).Want(http.StatusForbidden, "initech")
	f.control.Do(http.MethodPost, "/sandboxes", in("globex")).Want(http.StatusForbidden, "globex")
	acme := f.boxOf(shared.Do(http.MethodPost, "/sandboxes", in("acme")).Want(http.StatusCreated))
	globex := f.boxOf(shared.Do(http.MethodPost, "/sandboxes", in("globex")).Want(http.StatusCreated))
	acme.write("a.txt", "acme's")
	globex.wantOutput("ls /workspace", "")

	shared.Get("/v2/sandboxes").Want(http.StatusOK, acme.ID, globex.ID)
	f.control.Get("/v2/sandboxes").Want(http.StatusOK, acme.ID).Without(globex.ID)
	f.Admin.Get("/api/v1/tenants/globex/sessions/chat").Want(http.StatusOK)

	shared.Do(http.MethodPost, acme.path()+"/snapshots", `{"name": "prepared"}`).Want(http.StatusCreated)
	shared.Do(http.MethodPost, "/sandboxes", `{"templateID": "prepared", "metadata": {"sandboard.tenant": "globex"}}`).Want(http.StatusNotFound)
	shared.Do(http.MethodDelete, "/templates/prepared", "").Want(http.StatusBadRequest, "by its id")
}

func TestATimeoutsPauseCanKeepNoMemory(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	const sleepers = `cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -c 'sleep 9[0]7'; true`
	for body, want := range map[string]string{
		`{"timeout": 60, "autoPause": true}`:                           "1\n",
		`{"timeout": 60, "autoPause": true, "autoPauseMemory": false}`: "0\n",
	} {
		b := f.create(body)
		b.wantOutput("sleep 907 >/dev/null 2>&1 & until grep -q sleep /proc/$!/comm; do :; done", "")
		f.pass(61 * time.Second)
		f.control.Do(http.MethodPost, b.path()+"/connect", "").Want(http.StatusCreated)
		b.wantOutput(sleepers, want)
		f.control.Do(http.MethodPost, b.path()+"/pause", "").Want(http.StatusNoContent)
		f.control.Do(http.MethodPost, b.path()+"/connect", `{"memory": false}`).Want(http.StatusCreated)
		b.wantOutput(sleepers+"; whoami; touch x; chown user:user x", "0\nuser\n")
	}
}
