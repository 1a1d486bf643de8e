package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	in := install(t, "")
	if got := in.succeeds("--version"); got != "Sandboard v0.0.0-e2e\n" {
		t.Errorf("--version printed %q", got)
	}
	help := in.succeeds("--help")
	for _, name := range []string{"LISTEN", "DATA", "DATABASE", "CONFIG", "DEPLOYMENT", "PUBLIC_URL", "ADMIN_TOKEN"} {
		if !strings.Contains(help, "SANDBOARD_"+name) {
			t.Errorf("--help does not name SANDBOARD_%s:\n%s", name, help)
		}
	}
}

func TestABadStartNamesItsCause(t *testing.T) {
	t.Parallel()
	const e2b = `providers: [{name: cloud, type: e2b, api_key: k, api_url: "http://127.0.0.1:0", gateway_url: "http://127.0.0.1:0"`
	for config, want := range map[string]string{
		"policy: {scan_evry: 1s}":                "scan_evry",
		"policy: {pause_after: soon}":            "policy.pause_after",
		`default_provider: "${NOT_SET}"`:         "NOT_SET",
		e2b + "}]":                               "template",
		e2b + ", template: b, timeout: 0s}]":     "timeout",
		"providers: [{name: box, type: docker}]": "image",
		"access: {oidc: {client_id: x}}":         "access.oidc.issuer",
		"archives: {s3: {bucket: b}}":            "endpoint",
	} {
		in := install(t, config)
		in.refuses(want)
		if _, err := os.Stat(in.path("sandboard/sandboard.db")); err == nil && !strings.HasPrefix(config, "access") {
			t.Errorf("%s: a database was made all the same", config)
		}
	}
	in := install(t, "")
	in.refuses("--lisen", "--lisen", "127.0.0.1:0")
	in.refuses(`"demo"`, "dmeo")
	in.refuses("missing.yaml", "--config", "missing.yaml")
	in.refuses("--listen", "--listen", "8080")
	in.refuses("public-url", "--public-url", "example.com")
	in.refuses("deployment", "--data", "other", "--deployment", "a b")
	in.refuses("none.db", "backup", "copy.db", "--database", "none.db")
	in.refuses("none.db", "sign-in-link", "--database", "none.db")
}

func TestEmptyVariablesMeanTheDefaultsAndTildeMeansHome(t *testing.T) {
	t.Parallel()
	in := install(t, "")
	for _, name := range []string{"CONFIG", "DATABASE", "DEPLOYMENT", "PUBLIC_URL", "LINK", "LOG_FORMAT", "LOG_LEVEL"} {
		in.env["SANDBOARD_"+name] = ""
	}
	server := in.start("--data=~/kept")
	// One signal that arrives twice is still a clean stop.
	must(t, server.cmd.Process.Signal(syscall.SIGTERM))
	server.stop()
	if _, err := os.Stat(in.path("kept/sandboard.db")); err != nil {
		t.Error(err)
	}
}

func TestASecondServerAndAnotherDeploymentNameAreRefused(t *testing.T) {
	t.Parallel()
	in := install(t, "")
	first := in.start("--deployment", "blue", "--log-format", "json", "--log-level", "info")
	in.refuses("another")
	first.begin("acme/one", "{}", "a.txt", "still served")
	first.stop()
	in.refuses("blue", "--deployment", "green")

	var line struct{ Msg, Deployment string }
	for text := range strings.Lines(first.output.String()) {
		if json.Unmarshal([]byte(text), &line) == nil && line.Msg == "serving" {
			break
		}
	}
	if line.Deployment != "blue" || strings.Contains(first.output.String(), adminToken) {
		t.Errorf("the log should name the deployment in JSON, and no token:\n%s", first.output.String())
	}
}

func TestABackupTakenUnderLoadCanBeRestored(t *testing.T) {
	t.Parallel()
	in := install(t, "")
	server := in.start()
	before := server.begin("globex/before", `{"user": "ann@example.com"}`, "a.txt", "older than the backup")
	load := startLoad(t, server)
	load.progress(10)
	in.succeeds("backup", "copy.db")
	load.stop()
	after := server.begin("globex/after", "{}", "b.txt", "newer than the backup")
	in.refuses("copy.db", "backup", "copy.db")
	server.kill()

	// These are the steps of docs/operations.md.
	old, err := filepath.Glob(in.path("sandboard/sandboard.db*"))
	must(t, err)
	for _, file := range old {
		must(t, os.Remove(file))
	}
	must(t, os.Rename(in.path("copy.db"), in.path("sandboard/sandboard.db")))
	server = in.start()
	server.expectSandbox("globex/before", before)
	server.expectFile("globex/before", "a.txt", "older than the backup")
	server.expectDone(server.apply(`{"action": "recover", "tenant": "globex"}`), 1)
	server.expectSandbox("globex/after", after)
	server.expectFile("globex/after", "b.txt", "newer than the backup")
}

func TestMovingToPostgreSQLKeepsEverything(t *testing.T) {
	t.Parallel()
	target := dbtest.PostgresURL(t)
	in := install(t, "")
	server := in.start()
	kept := server.begin("acme/kept", `{"user": "ann@example.com"}`, "a.txt", "live")
	server.begin("acme/ended", "{}", "b.txt", "archived")
	server.call("DELETE", sessionPath("acme/ended"), "")
	events := list[event](server.api, "/events", nil)
	in.refuses("another", "move", target)
	server.stop()

	in.succeeds("move", target)
	in.refuses("empty", "move", target)
	server = in.start("--database", target)
	server.expectSandbox("acme/kept", kept)
	server.expectFile("acme/kept", "a.txt", "live")
	if found := ask[struct{ Items []session }](server.api, "GET", "/sessions?q=ann@exam", "").Items; len(found) != 1 {
		t.Errorf("a search finds %+v", found)
	}
	if got := server.archived("acme/ended", "b.txt"); !slices.Equal(got, []string{"archived"}) {
		t.Errorf("the archive holds %q", got)
	}
	server.call("PUT", sessionPath("acme/new"), "{}")
	moved := list[event](server.api, "/events", nil)
	if last := moved[len(moved)-1]; !slices.Equal(moved[:len(events)], events) || last.Session != "new" || last.Seq != int64(len(moved)) {
		t.Errorf("events before: %+v\nafter: %+v", events, moved)
	}
}

func TestABackupOfPostgreSQLIsRestoredByAMove(t *testing.T) {
	t.Parallel()
	in, lost, fresh := install(t, ""), dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	server := in.start("--database", lost)
	id := server.begin("acme/chat", "{}", "a.txt", "kept")
	in.succeeds("backup", "copy.db", "--database", lost)
	server.kill()

	in.succeeds("move", "--database", "copy.db", fresh)
	server = in.start("--database", fresh)
	server.expectSandbox("acme/chat", id)
	server.expectFile("acme/chat", "a.txt", "kept")
}

func TestCheckReportsEachStepAndKeepsTheKeySecret(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, `{"message": "bad key `+r.Header.Get("X-API-Key")+`"}`, http.StatusUnauthorized)
	}))
	defer refusing.Close()
	in := install(t, `providers:
  - {name: here, type: local}
  - {name: cloud, type: e2b, template: base, api_key: "${KEY}", api_url: "${URL}", gateway_url: "${URL}"}`)
	in.env["KEY"], in.env["URL"] = "e2b_0123456789abcdef", refusing.URL

	if out := in.succeeds("check", "here"); strings.Count(out, " ok ") != 9 || strings.Contains(out, "cloud") {
		t.Errorf("check here printed:\n%s", out)
	}
	if out := in.refuses("failed on cloud", "check"); !strings.Contains(out, "401") || !strings.Contains(out, "remedy:") || strings.Contains(out, in.env["KEY"]) {
		t.Errorf("check printed:\n%s", out)
	}
	in.refuses(`"nowhere" is not configured`, "check", "nowhere")

	// A provider that is down does not stop the start, and a check leaves nothing behind.
	if left := in.start().scan(); len(left) > 0 {
		t.Errorf("the checks left %+v", left)
	}
}
