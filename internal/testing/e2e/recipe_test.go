package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const pythonImage = "sandboard.invalid/python:test"

// script runs a shell script with this commit's binary on its PATH.
func (in *installation) script(path string, args ...string) string {
	in.t.Helper()
	path, err := filepath.Abs(path)
	must(in.t, err)
	cmd := exec.CommandContext(in.t.Context(), path, args...)
	cmd.Dir = in.home
	cmd.Env = append(in.command(in.t.Context()).Env, "PATH="+buildDir+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		in.t.Fatalf("%s: %v\n%s", path, err, out)
	}
	return string(out)
}

// startOnTheRecipe changes only its paths and ports, and the image, which a test may not pull.
func startOnTheRecipe(t *testing.T) (*installation, *process) {
	engine := dockertest.Start(t)
	engine.Import(t, pythonImage, dockertest.PythonLayer(t))
	in := install(t, recipe(t, "sandboard.yaml", "unix:///var/run/docker.sock", engine.Host, "python:3.13-slim", pythonImage))
	variables := recipe(t, "sandboard.env", ":8080", ":0", ":8081", ":0", "/var/lib/", in.home+"/", "/etc/sandboard", in.home)
	for _, pair := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(variables, -1) {
		in.env[pair[1]] = pair[2]
	}
	in.env["SANDBOARD_LOG_LEVEL"] = "info"
	server := in.start()
	in.env["SANDBOARD_LISTEN"] = regexp.MustCompile(` listen=(\S+)`).FindStringSubmatch(server.output.String())[1]
	server.url = "http://" + in.env["SANDBOARD_LISTEN"]
	return in, server
}

func TestTheDockerHostRecipeTakesAnAgentToItsFirstCellOverTLS(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "jq", "apt-get install jq")
	testenv.Program(t, "rsync", "apt-get install rsync")
	in, server := startOnTheRecipe(t)
	nginx := startNginx(t, server.url, server.e2bURL())
	nginx.reachedFrom(in)
	checked := in.succeeds("check")
	for _, step := range []string{"database", "checkpoints", "secret key", "guest", "dashboard", "previews", "E2B", "limits"} {
		if !regexp.MustCompile(`(?m)^  ` + step + ` +ok `).MatchString(checked) {
			t.Errorf("the check did not pass %s:\n%s", step, checked)
		}
	}

	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	agent := testenv.Node(t, []string{
		"E2B_DOMAIN=e2b.example.net", "E2B_API_KEY=" + key,
		"NODE_EXTRA_CA_CERTS=" + nginx.authority, "PROXY_PORT=" + nginx.port,
		"NODE_OPTIONS=--import=" + filepath.Join(testenv.E2BClients(t), "to-proxy.js"),
	}, example(t, "first-cell"))
	if out, err := agent.CombinedOutput(); err != nil || string(out) != "The cell gave 42\nThe total is 42\n" {
		t.Fatalf("the agent printed %q: %v", out, err)
	}

	in.env["SANDBOARD_URL"], in.env["SANDBOARD_TOKEN"] = "https://ops.example.com", key
	ended := list[session](server.api, "/sessions", nil)[0]
	testenv.Eventually(t, patience, "the archive", func() bool { return len(server.archives("acme/"+ended.ID)) > 0 })
	in.script("../../../examples/first-cell/fetch-report.sh", "ana@example.com")
	in.expectLocal("report.txt", "The total is 42")

	server.begin("acme/app", "{}", "index.html", "an app")
	server.call("POST", sessionPath("acme/app")+"/commands", `{"command": "httpd -f -p 127.0.0.1:3000", "background": true}`)
	link := ask[struct{ URL string }](server.api, "POST", sessionPath("acme/app")+"/links", `{"port": 3000}`).URL
	testenv.Eventually(t, patience, "the preview at "+link, func() bool {
		page, _ := exec.CommandContext(t.Context(), "curl", "-s", "--proxy", nginx.proxy, "--noproxy", "", "--cacert", nginx.authority, link).Output()
		return string(page) == "an app"
	})

	must(t, os.Mkdir(in.path("backups"), 0o700))
	in.script("../../../deploy/host/sandboard-backup", "backups")
	in.succeeds("export", "--data", "backups", "--tenant", "acme", "--session", ended.ID, "from-the-backup.zip")
	if copies, _ := filepath.Glob(in.path("backups/sandboard-*.db")); len(copies) != 1 {
		t.Errorf("the backups of the database are %q", copies)
	}

	broken := startNginx(t, server.url, server.e2bURL(), "client_max_body_size 0;", "", "*.e2b.example.net sandboard-e2b;", "", "proxy_set_header Host $http_host;", "")
	broken.reachedFrom(in)
	said := in.refuses("the check failed on the public addresses", "check")
	for _, remedy := range []string{"client_max_body_size 0", "Pass the Host header", "wrong listener"} {
		if !strings.Contains(said, remedy) {
			t.Errorf("the check does not say %q:\n%s", remedy, said)
		}
	}
}

func TestTheCheckNamesADatabaseABucketAndAKeyThatDoNotWork(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	in := install(t, "")
	if said := in.succeeds("check"); !strings.Contains(said, "at its start") {
		t.Errorf("before the first start, the check said:\n%s", said)
	}
	server := in.start()
	server.call("PUT", sessionPath("acme/chat"), `{"env": {"API_KEY": "a-sample-key"}}`)
	in.env["SANDBOARD_SECRET_KEY"] = strings.Repeat("wrong", 8)
	in.refuses("acme/chat: the session's env was encrypted under a key", "check")

	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer refusing.Close()
	in = install(t, bucket(archive.S3{Bucket: "sample", Region: "here", AccessKey: "a", SecretKey: "b"}, refusing.URL))
	said := in.refuses("the check failed on the server", "check", "--database", "postgres://nobody@/none?host="+in.home)
	if !regexp.MustCompile(`(?s)database +FAILED.*PGPASSWORD.*checkpoints +FAILED.*archives\.s3`).MatchString(said) {
		t.Errorf("the check said:\n%s", said)
	}
}
