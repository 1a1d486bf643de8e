package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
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
	old.begin(chat, "{}", "report.md", "as it was")
	const waiting = `{"command": "echo begun; read -r line; echo $line; exit 3", "stdin": true}`
	command := sessionPath(chat) + "/commands/" + ask[struct{ ID string }](old.api, "POST", sessionPath(chat)+"/commands", waiting).ID
	oldGuest, _ := old.shell(chat, "echo $PPID")
	old.stop()

	in.program = ""
	server := in.start()
	server.expectFile(chat, "report.md", "as it was")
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
