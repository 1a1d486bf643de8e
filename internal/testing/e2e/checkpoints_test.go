package e2e

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/local"
	sandboxes "github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// checkpoints returns the ids of a session's checkpoints, newest first.
func (a api) checkpoints(name string) (ids []string) {
	a.t.Helper()
	for _, checkpoint := range list[struct{ ID string }](a, sessionPath(name)+"/checkpoints", nil) {
		ids = append(ids, checkpoint.ID)
	}
	return ids
}

// runAndRest runs a command that changes files, and waits for its automatic checkpoint.
func (a api) runAndRest(name, line string) {
	a.t.Helper()
	before := len(a.checkpoints(name))
	if result := a.call("POST", sessionPath(name)+"/exec", fmt.Sprintf(`{"command": %q}`, line)); !strings.Contains(result, `"exit_code":0`) {
		a.t.Fatalf("%s: %s", line, result)
	}
	testenv.Eventually(a.t, patience, "a checkpoint", func() bool { return len(a.checkpoints(name)) > before })
}

func TestSupportBringsBackARuinedReportWhichOutlivesTheSandboxAndTheDatabase(t *testing.T) {
	// Each returns its configuration, and a way to destroy a sandbox behind the server's back.
	for name, provider := range map[string]func(*testing.T) (string, func(*installation, string)){
		"local": func(t *testing.T) (string, func(*installation, string)) {
			testenv.Program(t, "bwrap", "apt-get install bubblewrap")
			return "providers: [{name: local, type: local}]\n", func(in *installation, id string) {
				provider, err := local.New(local.Options{Dir: in.path("sandboard/sandboxes/local")})
				must(t, err)
				must(t, provider.Delete(t.Context(), sandboxes.ID(id)))
			}
		},
		"docker": func(t *testing.T) (string, func(*installation, string)) {
			engine := dockertest.Start(t)
			return fmt.Sprintf("providers: [{name: docker, type: docker, image: %q, host: %q}]\n", dockertest.Image, engine.Host), func(_ *installation, id string) {
				provider, err := docker.New(docker.Options{Host: engine.Host, Image: dockertest.Image, Guest: guesttest.Binaries(t)})
				must(t, err)
				must(t, errors.Join(provider.Delete(t.Context(), sandboxes.ID(id)), provider.Close()))
			}
		},
		"e2b": func(t *testing.T) (string, func(*installation, string)) {
			cloud := startCloud(t)
			return cloud.withBucket(s3test.Start(t)), func(_ *installation, id string) { cloud.Kill(id) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const chat, good = "acme/report-3", "# Orders\nNorth 1200\nSouth 900\n"
			config, destroy := provider(t)
			in := install(t, "access: {require_reason: true}\npolicy: {checkpoint_after: 100ms}\n"+config)
			in.env["SANDBOARD_DEPLOYMENT"] = "prod"
			server := in.start()
			server.call("PUT", sessionPath(chat), `{"user": "lena@example.com", "title": "Orders by region"}`)
			server.runAndRest(chat, `printf '# Orders\nNorth 1200\n' > report.md; dd if=/dev/null of=sparse bs=1048576 seek=40`)
			server.runAndRest(chat, `echo South 900 >> report.md`)
			server.runAndRest(chat, `sed -i s/00$// report.md`)
			server.runAndRest(chat, `wc -w < report.md > words.txt`)

			b := browsertest.New(t)
			b.Open(ask[struct{ Link string }](server.api, "POST", "/invitations", `{"name": "sam", "role": "support"}`).Link)
			b.ClickText("Accept and sign in")
			b.Open(server.url + "/sessions?q=lena")
			b.ClickText("Orders by region")
			b.WaitText("#saved", "Saved just now")
			b.Click("#story .step:nth-last-child(2) .step-changes a")
			b.Type("input[name=reason]", "SUP-13")
			b.ClickText("Open")
			b.WaitText("#diff-step", "sed -i s/00$// report.md")
			if lines := b.Text(".diff-lines"); b.Count("#diff-step .doubt") != 0 || !regexp.MustCompile(`(?s)−\s*North 1200.*\+\s*North 12\s`).MatchString(lines) {
				t.Errorf("the diff is %q, after %q", lines, b.Text("#diff-step"))
			}
			b.CheckAccessible()
			b.ClickText("Bring back…")
			b.Type("dialog[open] input[name=reason]", "SUP-13: the totals were cut")
			b.Click("dialog[open] .primary")
			b.WaitText("#history", "SUP-13: the totals were cut")
			server.expectFile(chat, "report.md", good)
			testenv.Eventually(t, patience, "the file to be saved", func() bool { return len(server.checkpoints(chat)) == 6 })

			lost := server.session(chat).Sandbox.ID
			server.kill()
			destroy(in, lost)
			files, _ := filepath.Glob(in.path("sandboard/sandboard.db*"))
			for _, file := range files {
				must(t, os.Remove(file))
			}
			in.expectExport(chat, "report.md", good)

			server = in.start()
			t.Cleanup(func() { server.end(chat) })
			admin := signIn(t, server)
			admin.ClickText("Recover from checkpoints…")
			admin.WaitText("#item-rows", "lena@example.com")
			admin.apply("The database was lost", 1)
			if outcome := ask[resolution](server.api, "POST", sessionPath(chat)+"/resolve", "").Outcome; outcome != "restored" {
				t.Errorf("the outcome is %s", outcome)
			}
			server.runAndRest(chat, `test "$(stat -c %b sparse)" -lt 100 && test "$(stat -c %s sparse)" = 41943040 && cat words.txt >> report.md`)
			server.expectFile(chat, "report.md", good+"6\n")
			if out := in.succeeds("verify"); !strings.Contains(out, "Read 7 checkpoints, and found no damage") {
				t.Errorf("verify printed %q", out)
			}
		})
	}
}

func (in *installation) expectExport(name, file, want string, args ...string) {
	in.t.Helper()
	to := filepath.Join(in.t.TempDir(), "export.zip")
	in.succeeds(append([]string{"export", "--tenant", tenantOf(name), "--session", idOf(name), to}, args...)...)
	exported, err := zip.OpenReader(to)
	must(in.t, err)
	defer exported.Close()
	if got, err := fs.ReadFile(exported, "workspace/"+file); err != nil || string(got) != want {
		in.t.Errorf("the export holds %q, %v", got, err)
	}
}

func TestExportAndVerifyNameWhatIsWrong(t *testing.T) {
	t.Parallel()
	const chat = "acme/Chat-1"
	in := install(t, "policy: {checkpoint_after: 0s}")
	in.refuses("--data", "verify")
	server := in.start()
	server.begin(chat, "{}", "a.txt", "first")
	for _, next := range []string{"second", "third", "fourth"} {
		server.call("POST", sessionPath(chat)+"/checkpoints", "")
		server.call("PUT", filePath(chat, "a.txt"), next)
	}
	ids := server.checkpoints(chat)
	in.expectExport(chat, "a.txt", "third")
	in.expectExport(chat, "a.txt", "first", "--checkpoint", ids[2])
	in.refuses("case-sensitive", "export", "--tenant", "acme", "--session", "chat-1", "out.zip")
	in.refuses("file exists", "export", "--tenant", "acme", "--session", "Chat-1", "sandboard.yaml")

	stored := func(name string) string {
		found, _ := filepath.Glob(in.path("sandboard/archives/checkpoints/*/acme/*/" + name))
		return found[0]
	}
	must(t, errors.Join(os.Truncate(stored(ids[0]+"*.pack"), 130), os.Remove(stored(ids[1]+".checkpoint"))))
	if out := in.refuses("2 of 3 checkpoints cannot be restored", "verify"); !strings.Contains(out, ids[0]) || !strings.Contains(out, ids[1]) || strings.Contains(out, ids[2]) {
		t.Errorf("verify printed %q", out)
	}
	in.refuses("damaged", "export", "--tenant", "acme", "--session", "Chat-1", "out.zip")
	if _, err := os.Stat(in.path("out.zip")); err == nil {
		t.Error("a failed export left its file")
	}
}
