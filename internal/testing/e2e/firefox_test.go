package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// The stories are in tools/firefox/stories.js. This sets the scene, and checks what they changed.
func TestTheMainStoriesInFirefox(t *testing.T) {
	t.Parallel()
	const chat = "acme/report"
	firefox := testenv.Program(t, "firefox-esr", "apt-get install firefox-esr")
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	script, err := filepath.Abs("../../../tools/firefox/stories.js")
	must(t, err)
	if _, err := os.Stat(filepath.Join(filepath.Dir(script), "node_modules", "puppeteer-core")); err != nil {
		testenv.Missing(t, "puppeteer-core is not installed: run `task tools`")
	}
	in := install(t, "access: {require_reason: true}\npolicy: {checkpoint_after: 100ms}\n")
	server := in.start()
	server.begin(chat, `{"user": "lena@example.com", "title": "Orders by region"}`, "report.md", "North 1200\n")
	t.Cleanup(func() { server.end(chat) })
	server.call("PUT", sessionPath("globex/other"), `{"user": "omar@example.com"}`)
	server.fillWorkspace(chat)
	server.call("POST", sessionPath(chat)+"/checkpoints", "")
	server.runAndRest(chat, "sed -i s/00$// report.md")
	server.call("POST", sessionPath(chat)+"/commands", `{"command": "echo waiting for the lock; sleep 300", "background": true}`)

	env := []string{"FIREFOX=" + firefox, "HOME=" + in.home, "TMPDIR=" + in.home, "LINK=" + server.link, "TOKEN=" + adminToken, "SCREENSHOTS=" + os.Getenv("SCREENSHOTS")}
	output, err := testenv.Node(t, env, script).CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
	server.expectState(chat, "running")
	server.expectFile(chat, "report.md", "North 1200\n")
	if tokens := list[struct{ Name string }](server.api, "/tokens", nil); len(tokens) != 1 {
		t.Errorf("the tokens are %v", tokens)
	}
}
