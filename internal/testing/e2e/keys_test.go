package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const showsItsEnv = `test "$API_KEY" = a-sample-key && echo has it`

func (a api) expectEnv(name string) {
	a.t.Helper()
	if out, _ := a.shell(name, showsItsEnv); out != "has it\n" {
		a.t.Errorf("%s has lost its env: %q", name, out)
	}
}

func TestTheKeyIsRotatedUnderWorkAndTheStoreAloneStillOpens(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	const chat = "acme/chat"
	in := install(t, "")
	in.env["SANDBOARD_DEPLOYMENT"] = "rotated"
	server := in.start()
	server.begin(chat, `{"env": {"API_KEY": "a-sample-key"}}`, "a.txt", "kept")
	server.call("POST", sessionPath(chat)+"/checkpoints", "{}")
	before, err := os.ReadFile(in.path("sandboard/secret.key"))
	must(t, err)

	desk, rotated := server.desk(), make(chan string, 1)
	go func() {
		out, _ := desk.run("rotate-key", "--reason", "A leak")
		rotated <- out
	}()
	for len(rotated) == 0 {
		server.expectEnv(chat)
	}
	if said := <-rotated; !strings.Contains(said, "moved to the new key: 1") {
		t.Fatalf("the rotation said %q", said)
	}
	server.kill()
	server = in.start()
	server.expectEnv(chat)
	if said := server.desk().succeeds("rotate-key", "--finish", "--reason", "A leak"); !strings.Contains(said, "The old key is gone") {
		t.Errorf("finishing said %q", said)
	}
	if audit := server.call("GET", "/audit?action=key.retired", ""); !strings.Contains(audit, "A leak") {
		t.Errorf("the audit has %s", audit)
	}
	server.stop()

	keys, _ := filepath.Glob(in.path("sandboard/secret.key*"))
	if after, _ := os.ReadFile(keys[0]); len(keys) != 1 || string(after) == string(before) {
		t.Errorf("the old key is still in one of %q", keys)
	}
	databases, _ := filepath.Glob(in.path("sandboard/sandboard.db*"))
	for _, file := range databases {
		must(t, os.Remove(file))
	}
	server = in.start()
	server.call("PUT", sessionPath(chat), "")
	server.expectEnv(chat)
}

// e2bCall returns the status, and the sandbox in the answer if there is one.
func (p *process) e2bCall(method, path, body string, header http.Header) (status int, box e2bSandbox) {
	request, err := http.NewRequestWithContext(p.t.Context(), method, p.e2bURL()+path, strings.NewReader(body))
	must(p.t, err)
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	must(p.t, err)
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&box) // Other answers have none.
	return response.StatusCode, box
}

type e2bSandbox struct{ SandboxID, EnvdAccessToken string }

func TestAKeyInVariablesIsRotatedOneRestartAtATime(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	before, after := strings.Repeat("old", 12), strings.Repeat("new", 12)
	in := install(t, "")
	var server *process
	restart := func(first, second string) {
		if server != nil {
			server.stop()
		}
		in.env["SANDBOARD_SECRET_KEY"], in.env["SANDBOARD_SECOND_SECRET_KEY"] = first, second
		server = in.start("--e2b-listen", "127.0.0.1:0")
	}
	restart(before, "")
	server.desk().refuses("SANDBOARD_SECOND_SECRET_KEY", "rotate-key", "--reason", "Yearly")
	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	const create = `{"templateID": "base", "timeout": 600, "metadata": {"sandboard.session": "chat"}, "envVars": {"API_KEY": "a-sample-key"}}`
	connect := func() e2bSandbox {
		_, box := server.e2bCall("POST", "/sandboxes", create, http.Header{"X-Api-Key": {key}})
		return box
	}
	reads := func(box e2bSandbox) bool {
		status, _ := server.e2bCall("GET", "/files?path=/home/user/a.txt", "", http.Header{"E2b-Sandbox-Id": {box.SandboxID}, "X-Access-Token": {box.EnvdAccessToken}})
		return status == http.StatusOK
	}
	early := connect()
	server.call("PUT", filePath("acme/chat", "a.txt"), "a")

	for _, keys := range [][2]string{{before, after}, {after, before}} {
		restart(keys[0], keys[1])
		server.expectEnv("acme/chat")
		if !reads(early) {
			t.Errorf("with %s first, a client from before is shut out", keys[0][:3])
		}
	}
	if said := server.desk().succeeds("rotate-key", "--reason", "Yearly", "--finish"); !strings.Contains(said, "key: 1\nRestart each replica without") {
		t.Errorf("finishing said %q", said)
	}
	restart(after, "")
	server.expectEnv("acme/chat")
	if reads(early) || !reads(connect()) {
		t.Error("the old key's token still works, or the new key's does not")
	}
}
