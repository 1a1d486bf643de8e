package e2e

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

var demoVariables = regexp.MustCompile(`export E2B_API_URL=(\S+) E2B_SANDBOX_URL=\S+ E2B_API_KEY=(e2b_[0-9a-f]+)\n`)

// example copies one beside the installed clients' packages.
func example(t *testing.T, name string) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join("../../../examples", name))))
	must(t, os.Symlink(filepath.Join(testenv.E2BClients(t), "node_modules"), filepath.Join(dir, "node_modules")))
	return filepath.Join(dir, "agent.mjs")
}

func TestAScriptForE2BRunsOnTheDemoAndSupportReadsWhatItDid(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	testenv.Program(t, "/usr/bin/python3", "install python3")
	server := install(t, "").start("demo")
	printed := demoVariables.FindStringSubmatch(server.output.String())
	if printed == nil {
		t.Fatalf("the demo printed no variables: %s", server.output.String())
	}
	script := testenv.Node(t, testenv.E2BEnv(printed[1], printed[2]), example(t, "e2b"))
	script.Stderr = t.Output()
	keys, err := script.StdinPipe()
	must(t, err)
	out, err := script.StdoutPipe()
	must(t, err)
	must(t, script.Start())
	said, _ := bufio.NewReader(out).ReadString('/')
	const report = "North 165\nSouth 80\n"
	host, found := strings.CutPrefix(said, report+"The report is at ")
	if !found {
		t.Fatalf("the script printed %q", said)
	}
	testenv.Eventually(t, patience, "the page", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, printed[1]+"/report.txt", nil)
		must(t, err)
		request.Host = strings.TrimSuffix(host, "/")
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == report
	})

	p := signIn(t, server)
	p.visit("/providers")
	p.WaitText("main", "runs a setup command")
	p.Screenshots("profiles")
	p.ClickText("Role: admin")
	p.Click(`#demo-role [value="support"]`)
	p.WaitText("#demo-role", "support")
	p.visit("/sessions?q=ana@example.com")
	p.ClickText("Sales by region")
	p.WaitText("#facts", "its E2B timeout")
	p.CheckAccessible()
	p.Screenshots("e2b-session")

	_, err = io.WriteString(keys, "\n")
	must(t, err)
	must(t, keys.Close())
	must(t, script.Wait())
	p.WaitText("#session-header", "Ended")
	p.WaitText("#history", "was deleted") // The story moves until then.
	p.ClickText("awk -F,")
	p.WaitText(".step-output .printed", "North 165")
	p.ClickText("Files")
	p.ClickText("report.txt")
	p.WaitText("main", "South 80")
}

func TestTheExampleOfOurOwnAPI(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	server := install(t, "").start()
	token := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	for range 2 {
		out, err := testenv.Node(t, []string{"SANDBOARD_URL=" + server.url, "SANDBOARD_TOKEN=" + token}, example(t, "api")).CombinedOutput()
		if err != nil || string(out) != "North 165\nSouth 80\n" || !strings.HasPrefix(token, "e2b_") {
			t.Errorf("with the token %s, the script printed %q: %v", token, out, err)
		}
	}
	server.end("acme/sales-by-region")
}
