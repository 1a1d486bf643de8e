package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func cellsStart(t *testing.T) apiCaller {
	testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	return commandsStart(t, servertest.Options{})
}

// cellBody takes further fields as JSON, each after a comma.
func cellBody(code, more string) string {
	quoted, _ := json.Marshal(code) // It always marshals.
	return `{"code": ` + string(quoted) + more + `}`
}

func (a apiCaller) cell(code, more string) apiObject {
	a.t.Helper()
	return a.ok("POST "+apiChat+"/cells", cellBody(code, more))
}

// runningCell returns a cell's id once it has made /tmp/begun, and a way to wait for its answer.
func (a apiCaller) runningCell(code string) (id string, answer func() apiObject) {
	a.t.Helper()
	a.sh("rm -f /tmp/begun")
	answers := make(chan apiObject, 1)
	go func() { answers <- a.cell(code, "") }()
	a.sh("until [ -e /tmp/begun ]; do sleep 0.02; done")
	for _, run := range a.get(apiChat + "/commands").list("items") {
		if run.text("state") == "running" && run.text("language") != "" {
			id = run.text("id")
		}
	}
	return id, func() apiObject { return <-answers }
}

func TestACellIsAStepWithItsFilesAndItsFailure(t *testing.T) {
	t.Parallel()
	a := cellsStart(t)
	a.cell("x = 6", "").has("outcome=created", "state_lost=false", "results=[]")
	a.sh("echo 0 > a")
	wrote := a.cell("print('out'); open('a', 'w').write('1'); x * 7", "").has("stdout=out\n")
	wrote.only("results").has("text=42", "is_main_result=true")
	a.sh("echo 0 > b")
	a.cell("x", `, "context": "other"`).has("error.name=NameError")
	a.cell("echo 2 > a; echo $0 >&2", `, "language": "BASH"`)
	a.checkpoint()

	versions := a.get(apiChat + "/versions?path=/workspace/a").list("items")
	versions[0].has("step.kind=cell", "shared=false")
	versions[1].has("step.id="+wrote.text("id"), "shared=false")
	a.get(apiChat+"/versions?path=/workspace/b").only("items").has("step.kind=command", "shared=false")
	a.get(apiChat + "/steps").list("items")[1].has("kind=cell", "text=x", "failed=true")
	a.get(apiChat + "/cells/" + wrote.text("id")).has("stdout=out\n").only("results").has("text=42")
	a.as(auth.Viewer).call("GET "+apiChat+"/steps", "").Want(http.StatusOK).Without("x * 7")
	a.call("GET "+apiChat+"/commands/"+wrote.text("id")+"/output", "").Want(http.StatusOK, `out\n`).Without("is_main_result")
	a.Admin.Get("/sessions/acme/chat-1?kind=trouble").Want(http.StatusOK, "NameError").Without("x * 7")

	a.refused(http.StatusBadRequest, "invalid_request", "POST "+apiChat+"/cells", cellBody("1", `, "language": "java"`), "java")
	a.refused(http.StatusBadRequest, "invalid_request", "POST "+apiChat+"/cells", cellBody("1", `, "language": "bash", "context": "other"`), "runs python")
	a.refused(http.StatusRequestEntityTooLarge, "too_large", "POST "+apiChat+"/cells", cellBody(strings.Repeat("#", 1<<20+1), ""))
	a.cell(strings.Repeat("#", 500_000)+"\nx", "").only("results").has("text=6")
}

func TestStoppingACellEndsWhatItStartedAndKeepsTheVariables(t *testing.T) {
	t.Parallel()
	a := cellsStart(t)
	const sleepers = `cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -o 'sleep 9[0][0-9]'; true`
	a.cell("import subprocess, time\nx = 1\nearlier = subprocess.Popen(['sleep', '906'])", "")
	id, answer := a.runningCell("subprocess.Popen(['setsid', 'sleep', '907'])\nopen('/tmp/begun', 'w')\ntime.sleep(900)")
	a.as(auth.Support).call("POST "+apiChat+"/commands/"+id+"/signal", `{"reason": "SUP-1"}`)
	answer().has("error.name=KeyboardInterrupt", "reason=SUP-1", "state_lost=false")
	apiEqual(t, "what is left", a.sh(sleepers), "sleep 906\n")

	a.cell("while True: pass", `, "timeout_s": 0.3`).has("timed_out=true", "state_lost=false")
	a.cell("x", "").only("results").has("text=1")

	id, answer = a.runningCell("import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nopen('/tmp/begun', 'w')\ntime.sleep(900)")
	a.call("POST "+apiChat+"/commands/"+id+"/signal", `{"signal": "KILL"}`)
	answer().has("error.name=KernelEnded", "state_lost=true")
	a.cell("x", "").has("error.name=NameError", "state_lost=true")
	a.cell("1", "").has("state_lost=false")
	apiEqual(t, "the losses in the history", len(a.get("/events?type=context.lost").list("items")), 1)
}

func TestVariablesOutlastARestartAndARewindAndTheirLossIsTold(t *testing.T) {
	t.Parallel()
	a := cellsStart(t)
	a.cell("x = 1; open('a', 'w').write('1')", "")
	saved := a.checkpoint()
	a.cell("open('a', 'w').write('2')", "")
	a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+saved+`"}`)
	a.Restart()
	a.cell("x, open('a').read()", "").has("state_lost=false").only("results").has("text=(1, '1')")

	a.ok("POST "+apiChat+"/restore", `{"archive_id": "`+saved+`"}`)
	a.cell("x", "").has("state_lost=true", "error.name=NameError")
	a.get("/events?type=context.lost").only("items")

	a.cell("x = 2", "")
	a.call("DELETE "+apiChat+"/contexts/python", "").Want(http.StatusNoContent)
	a.cell("x", "").has("state_lost=false", "error.name=NameError")
}

func TestACellsPageMasksSecretsAndRunsNoScript(t *testing.T) {
	t.Parallel()
	a := cellsStart(t)
	const code = `import os
api_key = "sk-a1b2c3d4e5"
class Page:
    def _repr_html_(self): return "<b onclick='alert(1)'>" + os.environ["TOKEN"] + "</b><scr" + "ipt>alert(2)</script>"
display(Page())
raise ValueError(api_key)`
	ran := a.cell(code, `, "env": {"TOKEN": "hush-9f8e7d"}`).has("error.value=sk-a1b2c3d4e5")
	testenv.Eventually(t, time.Minute, "the cell's record", func() bool {
		return a.get(apiChat+"/commands/"+ran.text("id")).text("state") == "exited"
	})
	support := a.Person("sam", auth.Support)
	support.Get("/sessions/acme/chat-1/commands/"+ran.text("id")).
		Want(http.StatusOK, "<b>[masked: TOKEN]</b>", "ValueError: [masked: api_key]").
		Without("hush-9f8e7d", "a1b2c3d4e5", "<script>alert", "<b onclick")
	a.as(auth.Support).call("GET "+apiChat+"/cells/"+ran.text("id"), "").Want(http.StatusOK, "masked").Without("hush-9f8e7d", "a1b2c3d4e5")
	a.Person("vi", auth.Viewer).Get("/sessions/acme/chat-1/commands/" + ran.text("id")).Want(http.StatusForbidden)
}
