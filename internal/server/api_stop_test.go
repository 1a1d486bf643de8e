package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// sleepers lists the arguments of the sleeps that run, without asking the guest.
func (a apiCaller) sleepers() string {
	a.t.Helper()
	return a.sh(`cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -x '90[0-9]' | sort | xargs`)
}

func (a apiCaller) awaitSleepers(want string) {
	a.t.Helper()
	testenv.Eventually(a.t, commandPatience, "sleeps of "+want, func() bool { return a.sleepers() == want+"\n" })
}

// leave runs a line, and returns its command's path.
func (a apiCaller) leave(line string) string {
	a.t.Helper()
	return apiChat + "/commands/" + a.ok("POST "+apiChat+"/exec", fmt.Sprintf(`{"command": %q}`, line)).text("id")
}

func TestAStopEndsAllThatACommandStarted(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.leave("setsid sleep 900 &")
	const line = `setsid sleep 901 & timeout 600 sh -c 'sleep 90$((1+1)); true' 2>&1 | tee run.log`
	for how, stop := range map[string]func(command string){
		"a stop": func(command string) { a.ok("POST "+command+"/signal", `{}`).has("state=killed", "signal=SIGTERM") },
		"TERM": func(command string) {
			a.ok("POST "+command+"/signal", `{"signal": "TERM"}`)
			a.ended(command).has("state=killed")
		},
		"the page": func(command string) {
			page := chatPage + "/commands/" + path.Base(command)
			a.Person("sam", auth.Support).Submit(page+"/stop", url.Values{"reason": {"SUP-1"}}).Want(http.StatusSeeOther)
		},
	} {
		command := a.start(line, "")
		a.awaitSleepers("900 901 902")
		stop(command)
		apiEqual(t, "what runs after "+how, a.sleepers(), "900\n")
	}
	a.ok("POST "+apiChat+"/exec", fmt.Sprintf(`{"command": %q, "timeout_s": 0.3}`, line)).has("timed_out=true")
	apiEqual(t, "what runs after a timeout", a.sleepers(), "900\n")
}

func TestACommandSaysHowItCameToEnd(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	page := func(id string) *servertest.Reply { return a.client.Get(chatPage + "/commands/" + id) }

	crashed := a.ok("POST "+apiChat+"/exec", `{"command": "kill -SEGV $$"}`).has("signal=SIGSEGV", "exit_code=139")
	page(crashed.text("id")).Want(http.StatusOK, "it got SIGSEGV")

	a.call("POST "+apiChat+"/exec", `{"command": "true", "cwd": "/workspace/absent"}`).Want(http.StatusNotFound)
	refused := a.get(apiChat + "/commands").list("items")[0].has("cause=not_started", "exit_code=<nil>")
	page(refused.text("id")).Want(http.StatusOK, "did not start", "/workspace/absent").Without("Lost")

	replies := make(chan *servertest.Reply)
	go func() {
		replies <- a.call("POST "+apiChat+"/exec", `{"command": "trap 'exit 0' TERM; sleep 901 & wait"}`)
	}()
	a.awaitSleepers("901")
	var id string
	for _, run := range a.get(apiChat + "/commands").list("items") {
		if run.text("state") == "running" {
			id = run.text("id")
		}
	}
	a.as(auth.Support).ok("POST "+apiChat+"/commands/"+id+"/signal", `{"reason": "SUP-7"}`)
	(<-replies).Want(http.StatusOK, `"id":"`+id, `"exit_code":0`, `"signalled_by":"support-token"`, `"reason":"SUP-7"`)
	page(id).Want(http.StatusOK, "support-token stopped it").Without("Exit 0")
}

func TestALeftoverIsListedUnderItsCommandAndCanBeStopped(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	support := a.as(auth.Support)
	command := a.leave(`nohup sh -c 'while :; do :; done' >/dev/null 2>&1 &`)
	running := a.start("sleep 902", "")
	testenv.Eventually(t, commandPatience, "its CPU to show", func() bool {
		return support.get(command+"/processes").only("items").text("cpu_percent") != "0"
	})
	left := support.get(command+"/processes").only("items").has("leftover=true", "command_id="+path.Base(command))
	a.client.Get(chatPage+"/commands/"+path.Base(command)).Want(http.StatusOK, "It left 1 process running", "% CPU")
	signal := func(pid string) string { return "POST " + apiChat + "/processes/" + pid + "/signal" }
	route := signal(left.text("pid"))

	support.refused(http.StatusBadRequest, "invalid_request", route, `{}`, "reason is required")
	a.refused(http.StatusBadRequest, "invalid_request", route, `{"signal": "HUP"}`, "INT, TERM or KILL")
	a.refused(http.StatusNotFound, "not_found", route, `{"start_ticks": 1}`)
	a.refused(http.StatusNotFound, "not_found", signal("1"), `{"signal": "KILL"}`)
	for _, p := range a.get(apiChat + "/resources").list("processes") {
		if p.text("command_id") == path.Base(running) {
			a.refused(http.StatusConflict, "conflict", signal(p.text("pid")), `{}`, "still runs")
		}
	}
	support.call(route, `{"reason": "SUP-8"}`).Want(http.StatusNoContent)
	apiEqual(t, "what is left", len(a.get(command+"/processes").list("items")), 0)
	a.get(running).has("state=running")
	audit := a.Audit(auth.Filter{Action: fleet.EventProcessSignalled})
	apiEqual(t, "the audit", fmt.Sprint(len(audit), " ", audit[0].Reason), "1 SUP-8")
}

// holder keeps bad rows in a database's log, and writes them to the database when it ends.
const holder = `import sqlite3, time
db = sqlite3.connect("app.db", isolation_level=None)
db.execute("insert into t values ('bad')")
open("/tmp/held", "w").close()
time.sleep(300)`

func TestARewindStopsALeftoverThatHoldsItsFiles(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	a := commandsStart(t, servertest.Options{})
	query := func(sql string) string {
		return a.sh(`python3 -c "import sqlite3; d = sqlite3.connect('app.db'); ` + sql + `"`)
	}
	query(`d.executescript('pragma journal_mode=wal; create table t(x); insert into t values (1)')`)
	a.ok("PUT "+apiChat+"/file?path=/workspace/hold.py", holder)
	good := a.checkpoint()
	a.leave("sleep 900 &")
	const files = `"/workspace/app.db", "/workspace/app.db-wal", "/workspace/app.db-shm"`
	for _, paths := range []string{"", `, "paths": [` + files + `]`} {
		command := a.leave(`nohup python3 hold.py >/dev/null 2>&1 & until rm /tmp/held 2>/dev/null; do sleep 0.01; done`)
		address := apiChat + "/rewind?checkpoint_id=" + good
		if paths != "" {
			address += "&path=/workspace/app.db"
			other := a.start("sleep 901", "")
			defer func() { a.get(other).has("state=running") }()
		}
		preview := a.get(address).has("running=[]")
		preview.only("processes").has("command=python3 hold.py", "holds=/workspace/app.db", "command_id="+path.Base(command))
		shown, _ := json.Marshal(preview.at("shown"))
		rewind := func(more string) string { return `{"checkpoint_id": "` + good + `"` + paths + more + `}` }
		const route = "POST " + apiChat + "/rewind"

		a.refused(http.StatusConflict, "conflict", route, rewind(""), "app.db", "stop_commands")
		a.refused(http.StatusConflict, "conflict", route, rewind(`, "stop_commands": true, "shown": []`), "did not show")
		a.get(command + "/processes").only("items")
		a.ok(route, rewind(`, "stop_commands": true, "shown": `+string(shown)))
		apiEqual(t, "its processes", len(a.get(command+"/processes").list("items")), 0)
		apiEqual(t, "the rows", query(`print(d.execute('select x from t').fetchall())`), "[(1,)]\n")
	}
	a.awaitSleepers("900 901")
}

func TestARewindFindsWritersThatHoldNoDescriptor(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	a := commandsStart(t, servertest.Options{})
	a.sh("echo good > mapped; echo good > log")
	good := a.checkpoint()
	a.leave(`python3 -c "import ctypes, os, time
f = os.open('mapped', os.O_RDWR); ctypes.CDLL(None).mmap(None, 5, 3, 1, f, 0); os.close(f)
open('/tmp/mapped', 'w'); time.sleep(300)" &
		sh -c 'while :; do echo more >> log; sleep 0.05; done' & tail -f mapped >/dev/null &
		until [ -e /tmp/mapped ] && grep -q more log; do sleep 0.01; done`)
	a.get(apiChat + "/rewind?path=/workspace/mapped&checkpoint_id=" + good).only("processes").has("holds=/workspace/mapped")
	a.ok("POST "+apiChat+"/rewind", `{"checkpoint_id": "`+good+`", "stop_commands": true}`)
	apiEqual(t, "the log and its writers", a.sh(`cat log; cat /proc/[0-9]*/cmdline 2>/dev/null | grep -c 'echo mor[e]'; true`), "good\n0\n")
}

func TestARewindsPageShowsANewCommandBeforeItKillsIt(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo good > log")
	page := chatPage + "/rewind?checkpoint=" + a.checkpoint()
	ada := a.Person("ada", auth.Admin)
	formOf := func(preview *servertest.Reply) url.Values {
		form := url.Values{"reason": {"start over"}}
		for _, input := range regexp.MustCompile(`name="(stop|shown)" value="([^"]*)"`).FindAllStringSubmatch(preview.Body, -1) {
			form.Add(input[1], input[2])
		}
		return form
	}
	first := a.start("sleep 901", "")
	stale := formOf(ada.Get(page).Want(http.StatusOK, "sleep 901"))
	second := a.start("sleep 902", "")

	again := ada.Submit(page, stale).Want(http.StatusConflict, "since the preview", "sleep 902")
	a.get(first).has("state=running")
	a.get(second).has("state=running")
	ada.Submit(page, formOf(again)).Want(http.StatusSeeOther)
	a.get(second).has("state=killed")
	apiEqual(t, "what runs", strings.TrimSpace(a.sleepers()), "")
}

func TestSupportIsShownWhatHoldsAFileThatItBringsBack(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.sh("echo good > log")
	page := chatPage + "/rewind?checkpoint=" + a.checkpoint() + "&path=%2Fworkspace%2Flog"
	command := a.leave("exec >> log; echo bad; sleep 901 &")
	sam, why := a.Person("sam", auth.Support), url.Values{"reason": {"SUP-9"}}
	refused := sam.Submit(page, why).Want(http.StatusSeeOther)
	apiEqual(t, "where it leads", refused.Header.Get("Location"), page)
	preview := sam.Keeping(refused).Get(page).Want(http.StatusOK, "Nothing was changed", "Stop these first", "has log open")

	why.Set("started", regexp.MustCompile(`name="started" value="(\d+)"`).FindStringSubmatch(preview.Body)[1])
	pid := a.get(command + "/processes").only("items").text("pid")
	sam.Submit(chatPage+"/processes/"+pid+"/stop", why).Want(http.StatusSeeOther)
	sam.Submit(page, why).Want(http.StatusSeeOther)
	apiEqual(t, "the file", a.sh("cat log"), "good\n")
}
