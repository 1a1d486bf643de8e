package e2e

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// The build prints in colour, and then takes 30 MB more for each line that it is sent.
const hangingBuild = `printf '\033[32mcompiled\033[0m with %s\n' "$KEY"
{ while read -r _; do head -c 30000000 /dev/zero; echo "waiting for a lock" >&2; done; } | tail -n 1`

func TestSupportStopsAHungBuildAndAnAdminStepsIn(t *testing.T) {
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	for name, provider := range map[string]func(*testing.T) string{
		"local":  func(*testing.T) string { return "  - {name: local, type: local, memory: 256MiB}\n" },
		"docker": func(t *testing.T) string { return dockerProvider(t, "docker") },
		"e2b":    func(t *testing.T) string { return startCloud(t).provider() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const chat = "acme/build-7"
			in := install(t, "access: {require_reason: true}\nproviders:\n"+provider(t))
			server := in.start()
			server.begin(chat, `{"user": "noah@example.com", "title": "Upgrade the checkout"}`, "index.html", `<link rel="icon" href="data:,"><h1>From the sandbox</h1>`)
			request, err := json.Marshal(map[string]any{"command": hangingBuild, "stdin": true, "env": map[string]string{"KEY": "a-secret-key"}})
			must(t, err)
			build := sessionPath(chat) + "/commands/" + ask[struct{ ID string }](server.api, "POST", sessionPath(chat)+"/commands", string(request)).ID
			// After an upgrade, too, the sandbox has no copy of the server's own guest.
			server.call("POST", sessionPath(chat)+"/exec", `{"command": "rm -f /tmp/.sandboard-guest-*"}`)
			server.kill()
			server = in.start()
			t.Cleanup(func() { server.end(chat) })
			server.call("POST", build+"/input", "") // This reaches it, before any call that would start a guest.
			stream := make(chan string, 1)
			go func() {
				events, err := server.try(t.Context(), "GET", build+"/output", "")
				stream <- fmt.Sprint(string(events), err)
			}()

			server.expectFolderAndPause("acme/other")

			b := browsertest.New(t)
			b.Open(ask[struct{ Link string }](server.api, "POST", "/invitations", `{"name": "sam", "role": "support"}`).Link)
			b.ClickText("Accept and sign in")
			b.Open(server.url + "/sessions?q=noah")
			b.ClickText("Upgrade the checkout")
			b.Click("#running [data-row]")
			b.Type("input[name=reason]", "SUP-12")
			b.ClickText("Open")
			b.WaitText("#output .term-fg32", "compiled")
			b.WaitText("#output", "with [masked: ")
			b.WaitFor("#meter-memory")
			const memory = `(text => parseFloat(text) * {KiB: 1/1024, MiB: 1, GiB: 1024}[text.split(" ")[1]])(document.querySelector("#meter-memory .figure").textContent)`
			before := browsertest.Eval[float64](b, memory)
			server.call("POST", build+"/input", "\n\n\n")
			b.WaitText("#output", "waiting for a lock")
			b.Wait(fmt.Sprintf("%s > %f", memory, before+60))
			b.ClickText("Stop…")
			b.Type("dialog[open] input[name=reason]", "It hangs, SUP-12")
			b.ClickText("Stop command")
			b.WaitText("#command", "sam stopped it")
			b.CheckAccessible()
			if events := <-stream; !regexp.MustCompile(`(?s)a-secret-key.*waiting.*event: exit\n.*"cause":"signal".*"reason":"It hangs, SUP-12".*<nil>$`).MatchString(events) {
				t.Errorf("the backend's stream was %s", events)
			}

			b.Click("#account summary")
			b.ClickText("Sign out")
			b.Open(server.link)
			b.Open(server.url + "/sessions/" + chat + "/terminal")
			b.CheckAccessible()
			b.Screenshots("terminal-form-" + name)
			b.Type("input[name=reason]", "Look at the site")
			b.ClickText("Open terminal")
			b.WaitText("#terminal-status", "Connected")
			b.Press("busybox httpd -f -p 127.0.0.1:3000 & echo $((6*7))-served\r")
			b.WaitText("#terminal", "42-served")
			b.Screenshots("terminal-" + name)
			terminal := b.URL()
			b.ClickText("Summary")
			b.WaitText("#ports", "Open 3000")
			b.Open(browsertest.Eval[string](b, `document.querySelector("#ports a").href`))
			b.Type("input[name=reason]", "Look at the site")
			b.ClickText("Open")
			b.WaitText("h1", "From the sandbox")
			if cookies := browsertest.Eval[string](b, "document.cookie"); cookies != "" || !strings.HasPrefix(b.URL(), "http://3000-") {
				t.Errorf("the app is at %s, with cookies %q", b.URL(), cookies)
			}

			b.Open(terminal)
			b.WaitText("#terminal", "42-served")
			browsertest.Eval[bool](b, `(data => (data.setData("text/plain", "kill $!; wait; exit"),
				document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData: data, bubbles: true}))))(new DataTransfer())`)
			b.Press("\r")
			b.WaitText("#terminal-status", "The shell has exited")
			b.Open(server.url + "/audit?action=terminal.opened")
			b.ClickText("Replay")
			b.WaitText("#terminal", "42-served")
			b.Screenshots("replay-" + name)
			b.ClickText("Play")
			b.Wait(`!document.querySelector("#terminal").textContent.includes("exit")`)
			b.WaitText("#terminal", "42-served")
		})
	}
}

// expectFolderAndPause unpacks a script, and runs it through a pause.
func (a api) expectFolderAndPause(name string) {
	a.t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	script := fstest.MapFS{"bin": {Mode: fs.ModeDir | 0o755}, "bin/greet": {Mode: 0o755, Data: []byte("#!/bin/sh\nread name; echo hello $name")}}
	must(a.t, cmp.Or(w.AddFS(script), w.Close()))
	a.call("PUT", sessionPath(name), "")
	defer a.end(name)
	a.call("PUT", sessionPath(name)+"/files?path=/workspace/tools", packed.String())
	command := sessionPath(name) + "/commands/" +
		ask[struct{ ID string }](a, "POST", sessionPath(name)+"/commands", `{"command": "tools/bin/greet", "stdin": true, "background": true}`).ID
	a.call("POST", sessionPath(name)+"/pause", "")
	state := ask[struct{ State string }](a, "GET", command+"?wait_s=0.2", "").State
	a.expectState(name, "paused")
	a.call("POST", sessionPath(name)+"/resolve", "")
	a.call("POST", command+"/input", "Ada\n")
	if events := a.call("GET", command+"/output", ""); state != "running" || !strings.Contains(events, "hello Ada") || !strings.Contains(events, `"exit_code":0`) {
		a.t.Errorf("while paused it was %s, and then: %s", state, events)
	}
}

// end waits for the sandbox to go, since a sandbox's processes outlive the server.
func (a api) end(name string) {
	ctx := context.WithoutCancel(a.t.Context())
	testenv.Within(patience, func() bool {
		answer, err := a.try(ctx, "DELETE", sessionPath(name)+"?purge=true", "")
		return err != nil || strings.Contains(string(answer), `"sandbox":null`)
	})
}
