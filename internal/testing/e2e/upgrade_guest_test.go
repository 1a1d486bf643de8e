package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// secondRelease is the commit of the release whose guests may still run in sandboxes.
const secondRelease = "bf702a3"

func TestAtAnUpgradeCommandsFinishAndNewWorkGetsTheNewGuest(t *testing.T) {
	t.Parallel()
	const chat = "acme/upgraded"
	in := install(t, "providers:\n"+dockerProvider(t, "box"))
	in.program = releasedBinary(t, secondRelease)
	// That build compiles its own guest, which is quick with this machine's cache.
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	must(t, err)
	in.env["GOCACHE"] = strings.TrimSpace(string(cache))
	old := in.start()
	old.begin(chat, `{"user": "ana@example.com", "env": {"API_KEY": "a-sample-key"}}`, "report.md", "as it was")
	old.call("POST", sessionPath(chat)+"/checkpoints", "{}")
	const waiting = `{"command": "echo begun; read -r line; echo $line; exit 3", "stdin": true}`
	command := sessionPath(chat) + "/commands/" + ask[struct{ ID string }](old.api, "POST", sessionPath(chat)+"/commands", waiting).ID
	oldGuest, _ := old.shell(chat, "echo $PPID")
	old.stop()

	in.program = ""
	server := in.start()
	server.expectFile(chat, "report.md", "as it was")
	server.useThisBatch(in, chat)
	if guest, _ := server.shell(chat, "echo $PPID"); guest == oldGuest {
		t.Errorf("new work ran under the old guest, process %s", guest)
	}
	server.call("POST", command+"/input", "finished\n")
	output, err := server.try(t.Context(), "GET", command+"/output", "")
	must(t, err)
	for _, want := range []string{"begun", "finished", `"exit_code":3`} {
		if !strings.Contains(string(output), want) {
			t.Errorf("the old command's output lacks %s: %s", want, output)
		}
	}

	server.useWhatStopsCommands(in, chat)
}

// useThisBatch uses, in a sandbox of the last release, all that leaves its running command alone.
func (p *process) useThisBatch(in *installation, name string) {
	t, s, desk := p.t, sessionPath(name), p.desk()
	p.call("PUT", s+"/turns/ruin", "")
	desk.refuses("ValueError", "exec", name, "--", "echo ruined >report.md; echo ValueError: ruined >&2; exit 1")
	if failures := desk.succeeds("failures"); !strings.Contains(failures, "ValueError: ruined") {
		t.Errorf("the failures are %s", failures)
	}
	p.call("POST", s+"/turns/ruin/undo", "{}")
	desk.succeeds("cp", name+":report.md", ".")
	desk.expectLocal("report.md", "as it was")
	testenv.Eventually(t, patience, "the old command's output", func() bool {
		return strings.Contains(p.call("GET", s+"/commands/"+p.oldestCommand(name)+"/output?follow=false", ""), "begun")
	})
	if said := p.useTool(s+"/mcp", "run_cell", `{"language": "bash", "code": "cat report.md"}`); !strings.Contains(said, "as it was") {
		t.Errorf("the cell gave %s", said)
	}
	if said := p.useTool("/mcp", "get_ticket", `{"session": "`+name+`"}`); !strings.Contains(said, "ana@example.com") {
		t.Errorf("the ticket is %s", said)
	}
	desk.succeeds("rotate-key", "--reason", "Upgraded")
	desk.succeeds("rotate-key", "--reason", "Upgraded", "--finish")
	p.expectEnv(name)
	in.succeeds("check")
}

func (a api) oldestCommand(name string) string {
	all := list[struct{ ID string }](a, sessionPath(name)+"/commands", nil)
	return all[len(all)-1].ID
}

func (a api) useTool(path, name, arguments string) string {
	return a.call("POST", path, `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "`+name+`", "arguments": `+arguments+`}}`)
}

// useWhatStopsCommands suspends the session, and moves it to a profile with a pool, a service and outbound rules.
func (p *process) useWhatStopsCommands(in *installation, name string) {
	desk := p.desk()
	lift := strings.Fields(desk.succeeds("suspend", name, "--reason", "Upgraded"))
	desk.refuses("suspended", "exec", name, "--", "true")
	desk.succeeds(lift[len(lift)-2:]...)

	config, err := os.ReadFile(in.path("sandboard.yaml"))
	must(p.t, err)
	const profile = `profiles: [{name: app, warm: 1, start: "httpd -f -p 127.0.0.1:3000", ready: "wget -Y off -qO- 127.0.0.1:3000/report.md", outbound: {allow: [mirror.invalid]}}]`
	must(p.t, os.WriteFile(in.path("sandboard.yaml"), append(config, profile...), 0o600))
	p.call("POST", "/config/reload", "")
	p.expectDone(p.apply(`{"action": "move", "tenant": "acme", "profile": "app"}`), 1)
	if out := desk.succeeds("exec", name, "--", "wget -Y off -qO- 127.0.0.1:3000/report.md"); !strings.HasSuffix(out, "as it was") {
		p.t.Errorf("the service answered %q", out)
	}
	p.expectEnv(name)
}

func TestAServerWithNoGuestSaysSoAtItsStartAndInTheCheck(t *testing.T) {
	in := install(t, "providers:\n  - {name: box, type: docker, image: busybox, host: \"unix://"+filepath.Join(t.TempDir(), "none")+"\"}\n")
	// The program alone, with neither a guest beside it nor Go to compile one.
	built := in.command(t.Context()).Path
	in.program = in.path("dashboard")
	must(t, os.Link(built, in.program))
	in.env["PATH"], in.env["GOROOT"] = "/nowhere", "/nowhere"
	if out := in.refuses("the check failed", "check"); !strings.Contains(out, "guest program") || !strings.Contains(out, "release package") {
		t.Errorf("the check said: %s", out)
	}
	if said := in.start().output.String(); !strings.Contains(said, "commands cannot run") || !strings.Contains(said, "release package") {
		t.Errorf("the server said: %s", said)
	}
}
