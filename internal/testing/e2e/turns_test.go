package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestSupportPutsAnAgentsTurnsRight(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	server := install(t, everyProvider(t, dockertest.Start(t))).start()
	supportPutsTurnsRight(t, server, "local", "box", "cloud")
}

func putsTurnsRightInPods(t *testing.T, cluster *kubetest.Cluster) {
	server := install(t, "providers:\n"+cluster.Namespace(t).Provider("cluster", "memory: 256MiB")).start()
	supportPutsTurnsRight(t, server, "cluster")
}

const (
	goodReport  = "North 1200\nSouth 900\n"
	ruiningLine = "sed -i s/00$// report.md"
)

// workAtAnAgentsSpeed runs a turn of 30 steps, of which the ninth ruins what the fifth wrote, and then another.
func (a api) workAtAnAgentsSpeed(chat string) {
	a.call("PUT", sessionPath(chat)+"/turns/report", `{"title": "Write the report"}`)
	for step := 1; step <= 30; step++ {
		switch {
		case step == 5:
			a.shell(chat, `printf 'North 1200\nSouth 900\n' > report.md`)
		case step == 9:
			a.shell(chat, ruiningLine)
		case step%7 == 0:
			a.call("PUT", filePath(chat, fmt.Sprint("data-", step)), "1,2")
		case step%4 == 0:
			a.shell(chat, fmt.Sprintf("echo %d >> log", step))
		default:
			a.shell(chat, "ls")
		}
	}
	a.call("PUT", sessionPath(chat)+"/turns/tidy", `{"title": "Tidy up"}`)
	a.shell(chat, "rm data-*; mkdir out; mv log out/")
	a.shell(chat, "echo tidied > notes")
}

func supportPutsTurnsRight(t *testing.T, server *process, providers ...string) {
	b := browsertest.New(t)
	b.Open(ask[struct{ Link string }](server.api, "POST", "/invitations", `{"name": "sam", "role": "support"}`).Link)
	b.ClickText("Accept and sign in")
	for _, provider := range providers {
		chat := server.beginOn(provider, "agent")
		server.workAtAnAgentsSpeed(chat)
		server.expectBlame(chat, "notes", "good: write notes", "tidied: echo tidied > notes")

		b.Open(server.url + "/sessions/" + chat + "/files?path=/workspace/report.md")
		b.ClickText("Versions")
		b.Screenshots("blame")
		b.ClickText(ruiningLine)
		b.WaitText(".step.focused", "changed report.md")
		b.Type(`.step.focused [name="reason"]`, "SUP-1")
		b.Screenshots("ruining-step")
		b.Click(".step.focused button.primary")
		b.WaitText("#toast", "The file is back")
		server.expectFile(chat, "report.md", goodReport)

		b.Click("#turn-tidy .turn-head .button")
		b.WaitText("#rewind-changes", "1 changed, 5 added, 1 removed")
		b.CheckAccessible()
		b.Screenshots("undo-turn")
		b.Type(`#undo-turn [name="reason"]`, "SUP-2")
		b.Click("#undo-turn button.primary")
		b.WaitText("#toast", "undone")
		const want = "data-14 data-21 data-28 data-7 log notes report.md good North 1200"
		if files, _ := server.shell(chat, "echo $(ls) $(cat notes) $(head -n 1 report.md)"); strings.TrimSpace(files) != want {
			t.Errorf("on %s the undo left %q", provider, files)
		}

		const sleepers = `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -c 'sleep 9[0]7'; true`
		const pipeline = `timeout 900 sh -c 'touch /tmp/begun; sleep 907' 2>&1 | tee run.log`
		server.call("POST", sessionPath(chat)+"/commands", `{"command": "`+pipeline+`", "timeout_s": 900}`)
		server.shell(chat, "until [ -e /tmp/begun ]; do sleep 0.02; done")
		b.Open(server.url + "/sessions/" + chat)
		b.Click("#story .step button.danger")
		b.Type(`dialog[open] [name="reason"]`, "SUP-3")
		b.ClickText("Stop command")
		b.WaitText("#toast", "The command has stopped")
		if left, _ := server.shell(chat, sleepers); left != "0\n" {
			t.Errorf("on %s the pipeline runs on", provider)
		}
		b.Screenshots("turns-put-right")
	}
}
