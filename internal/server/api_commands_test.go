package server_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const commandPatience = time.Minute

// commandsStart gives an application with the session apiChat, in which commands run.
func commandsStart(t *testing.T, opts servertest.Options) apiCaller {
	t.Helper()
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	a := apiStart(t, opts)
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	return a
}

// start takes a line and more fields as JSON, and returns the command's path.
func (a apiCaller) start(line, more string) string {
	a.t.Helper()
	quoted, err := json.Marshal(line)
	apiMust(a.t, err)
	body := strings.TrimSuffix(fmt.Sprintf(`{"command": %s,%s`, quoted, more), ",") + "}"
	return apiChat + "/commands/" + a.want(http.StatusCreated, "POST "+apiChat+"/commands", body).has("state=running", "outcome").text("id")
}

func (a apiCaller) ended(command string) apiObject {
	a.t.Helper()
	return a.get(command + "?wait_s=60")
}

type sentEvent struct {
	id, name string
	Text     string
	Bytes    int64
	State    string
	Reason   string
}

// eventReader reads server-sent events.
type eventReader struct {
	t     testing.TB
	lines *bufio.Reader
	body  io.Closer
}

func followOutput(t testing.TB, c *servertest.Client, command string) eventReader {
	t.Helper()
	response, err := c.Stream(http.MethodGet, apiRoot+command+"/output", nil)
	apiMust(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		t.Fatalf("the output answers %d as %s", response.StatusCode, response.Header.Get("Content-Type"))
	}
	return eventReader{t, bufio.NewReader(response.Body), response.Body}
}

func (r eventReader) next() (e sentEvent) {
	r.t.Helper()
	for {
		line, err := r.lines.ReadString('\n')
		apiMust(r.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "id":
			e.id = value
		case "event":
			e.name = value
		case "data":
			apiMust(r.t, json.Unmarshal([]byte(value), &e))
			return e
		}
	}
}

// until returns the text up to the event that completes want, and that event.
func (r eventReader) until(want string) (text string, last sentEvent) {
	r.t.Helper()
	for !strings.Contains(text, want) {
		if last = r.next(); last.name == "exit" {
			r.t.Fatalf("the command ended with no %q in %q", want, text)
		}
		text += last.Text
	}
	return text, last
}

// rest returns each stream's text, the bytes in gaps, and the exit.
func (r eventReader) rest() (texts map[string]string, missing int64, exit sentEvent) {
	r.t.Helper()
	parts := map[string][]string{}
	for exit = r.next(); exit.name != "exit"; exit = r.next() {
		parts[exit.name] = append(parts[exit.name], exit.Text)
		missing += exit.Bytes
	}
	texts = map[string]string{}
	for name, all := range parts {
		texts[name] = strings.Join(all, "")
	}
	return texts, missing, exit
}

func TestACommandStreamsTakesInputAndResumes(t *testing.T) {
	a := commandsStart(t, servertest.Options{}).as(auth.App, "acme")
	// The euro sign is cut in two by the wait for input.
	command := a.start(`echo ready; printf '\342\202'; read name; printf '\254 for %s\n' "$name"; echo warned >&2; cat; exit 3`, `"stdin": true`)
	first := followOutput(t, a.client, command)
	text, last := first.until("ready\n")
	apiEqual(t, "the first text", text, "ready\n")
	apiMust(t, first.body.Close())
	a.Restart()
	a.get(command+"?wait_s=0.05").has("state=running", "exit_code=<nil>")

	a.call("POST "+command+"/input", "Ada\n").Want(http.StatusNoContent)
	a.call("POST "+command+"/input?close=true", "the rest").Want(http.StatusNoContent)
	texts, missing, exit := followOutput(t, a.client.With("Last-Event-ID", last.id), command).rest()
	apiEqual(t, "the output after the resume", texts, map[string]string{"stdout": "€ for Ada\nthe rest", "stderr": "warned\n"})
	apiEqual(t, "the end", fmt.Sprint(missing, " ", exit.State), "0 exited")
	a.ended(command).has("state=exited", "exit_code=3")
	a.refused(http.StatusConflict, "conflict", "POST "+command+"/input", "late", "no longer running")
	a.get(apiChat + "/commands").only("items").has("exit_code=3")
	apiEqual(t, "an app's sessions", a.all("/sessions", "id"), []string{"chat-1"})
}

func TestACommandGetsItsShellAndTerminal(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	texts, _, _ := followOutput(t, a.client, a.start(`[[ -t 0 ]] && stty size && echo err >&2`, `"pty": {"cols": 91, "rows": 17}`)).rest()
	apiEqual(t, "the terminal's output", texts, map[string]string{"stdout": "17 91\r\nerr\r\n"})
	a.ok("POST "+apiChat+"/exec", `{"command": "echo ${BASH_VERSION:+bash}", "shell": "bash"}`).has("stdout=bash\n")
	a.ok("POST "+apiChat+"/exec", `{"command": "seq 300000 | tr -d '\\n'"}`).has("truncated=true", "stdout_tail")

	for body, why := range map[string]string{
		`{"command": " "}`: "command is required",
		`{"command": "true", "background": true, "timeout_s": 5}`: "no timeout",
		`{"command": "true", "cwd": "/workspace/absent"}`:         "absent",
		`{"command": "true", "shell": "no-such-shell"}`:           "no-such-shell",
	} {
		if reply := a.call("POST "+apiChat+"/commands", body); reply.Status/100 != 4 || !strings.Contains(reply.Body, why) {
			t.Errorf("%s: %d %s", body, reply.Status, reply.Body)
		}
	}
	a.refused(http.StatusNotFound, "command_not_found", "GET "+apiChat+"/commands/absent", "")
	a.want(http.StatusCreated, "PUT "+apiChat+"b", "")
	a.refused(http.StatusNotFound, "command_not_found", "GET "+strings.Replace(a.start("true", ""), apiChat, apiChat+"b", 1), "")
}

func TestSupportStopsACommandWithAReason(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	support, command := a.as(auth.Support), a.start(`trap 'echo ignored' INT; echo up; while :; do sleep 0.05; done`, "")
	stream := followOutput(t, a.client, command)
	stream.until("up")
	support.refused(http.StatusBadRequest, "invalid_request", "POST "+command+"/signal", `{"signal": "TERM"}`, "reason is required")
	a.refused(http.StatusBadRequest, "invalid_request", "POST "+command+"/signal", `{"signal": "HUP"}`, "INT, TERM or KILL")
	a.ok("POST "+command+"/signal", `{"signal": "sigint"}`).has("state=running")
	stream.until("ignored")
	support.ok("POST "+command+"/signal", `{"signal": "KILL", "reason": "SUP-7"}`)
	_, _, exit := stream.rest()
	apiEqual(t, "the exit event", exit.State+" "+exit.Reason, "killed SUP-7")
	a.ended(command).has("cause=signal", "exit_code=137", "signalled_by=support-token")
	support.ok("POST "+command+"/signal", `{"reason": "again"}`).has("state=killed", "reason=SUP-7")
	apiEqual(t, "the audit's reason", a.Audit(auth.Filter{Action: fleet.EventCommandSignalled})[0].Reason, "SUP-7")
}

func TestAKillForTimeIsTroubleThatViewersSeeWithoutTheLine(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	a.ended(a.start("sleep 301", `"timeout_s": 0.1`)).has("state=killed", "cause=timeout", "timed_out=true")
	a.start("sleep 302 $MORE; true", `"background": true, "env": {"MORE": "0.125"}`)
	const page = "/sessions/acme/chat-1"
	a.client.Get(page).Want(http.StatusOK, "sleep 301", "Timed out", "Running now").Without(">A command started", ">A command ended")
	viewer := a.as(auth.Viewer)
	viewer.client.Get(page+"?kind=trouble").Want(http.StatusOK, "ran past its timeout").Without("sleep 30", "Stop…")
	viewer.client.Get(page+"/ticket").Want(http.StatusOK, "ran past its timeout").Without("sleep 30")
	viewer.call("GET "+apiChat+"/resources", "").Want(http.StatusOK, `"pid"`).Without("sleep 30")
	a.call("GET "+apiChat+"/resources", "").Want(http.StatusOK, "sleep 302 [masked: MORE]")
}

func TestKeptOutputIsMaskedAuditedAndOutlivesTheSandbox(t *testing.T) {
	policy := fleet.DefaultPolicy()
	forgetful := policy.Rules
	forgetful.KeepOutput = 0
	policy.Tenants = map[fleet.Tenant]fleet.Rules{"globex": forgetful}
	a := commandsStart(t, servertest.Options{Policy: &policy, Auth: auth.Options{RequireReason: true}})
	const body = `{"command": "printf \"key=$KEY \"; seq 100000; echo \"<b>$KEY\"", "env": {"KEY": "hunter2-secret"}}`
	kept := func(session string) (command string, printed int) {
		printed = len(a.ok("POST "+session+"/exec", body).text("stdout"))
		command = session + "/commands/" + a.get(session+"/commands").only("items").text("id")
		a.ok("DELETE "+session, "")
		testenv.Eventually(t, commandPatience, "the sandbox to go", func() bool { return a.get(session).at("sandbox") == nil })
		return command, printed
	}
	command, printed := kept(apiChat)
	texts, missing, _ := followOutput(t, a.as(auth.App).client, command).rest()
	const shorter = len("hunter2-secret") - len("[masked: KEY]")
	if out := texts["stdout"]; !strings.HasPrefix(out, "key=[masked: KEY] 1\n") || !strings.HasSuffix(out, "100000\n<b>[masked: KEY]\n") ||
		len(out)+2*shorter < 128<<10 || missing == 0 || len(out)+2*shorter+int(missing) != printed {
		t.Errorf("kept %d bytes and missed %d of %d: %.30q", len(out), missing, printed, out)
	}

	sam, page := a.Person("sam", auth.Support), "/sessions/acme/chat-1/commands/"+path.Base(command)
	sam.Get(page).Want(http.StatusOK, "Say why").Without("99999")
	sam.Get(apiRoot + command + "/output").Want(http.StatusForbidden)
	apiEqual(t, "looks before a reason", len(a.Audit(auth.Filter{Action: auth.OutputViewed})), 0)
	sam.Form("/sessions/acme/chat-1/reason", "reason", "SUP-9", "next", page).Want(http.StatusSeeOther)
	sam.Get(page).Want(http.StatusOK, "99999", "left out", "&lt;b&gt;").Without("hunter2")
	look := a.Audit(auth.Filter{Action: auth.OutputViewed})[0]
	apiEqual(t, "the look", []string{look.Actor.Name, look.Reason, string(look.Command)}, []string{"sam", "SUP-9", path.Base(command)})

	a.want(http.StatusCreated, "PUT /tenants/globex/sessions/x", "")
	command, printed = kept("/tenants/globex/sessions/x")
	texts, missing, _ = followOutput(t, a.client, command).rest()
	apiEqual(t, "what a tenant that keeps none has", fmt.Sprint(texts["stdout"], missing), fmt.Sprint("", printed))
}

func TestAPauseFreezesACommandAndALostOneIsReported(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	command := a.start(`n=0; until [ -e go ]; do n=$((n+1)); echo $n > new; mv new count; echo tick; sleep 0.02; done; echo went on`, `"background": true`)
	stream := followOutput(t, a.client, command)
	stream.until("tick")
	a.ok("POST "+apiChat+"/pause", "").has("state=paused")
	count := func() string {
		return a.call("GET "+apiChat+"/file?path=/workspace/count", "").Want(http.StatusOK).Body
	}
	before := count()
	a.get(command + "?wait_s=0.3").has("state=running")
	apiEqual(t, "the count while paused", count(), before)
	a.refused(http.StatusConflict, "sandbox_paused", "GET "+apiChat+"/resources", "")
	a.ok("PUT "+apiChat+"/file?path=/workspace/go", "").has("outcome=resumed")
	stream.until("went on")
	a.ended(command).has("state=exited", "exit_code=0")

	command = a.start("sleep 300", "")
	apiMust(t, a.Provider.Delete(t.Context(), sandbox.ID(a.get(apiChat).text("sandbox.id"))))
	a.ended(command).has("state=lost", "exit_code=<nil>", "error")
}

func TestAStalledReaderGetsAGapAndDelaysNoOther(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	const size = 48 << 20
	flood := a.start(fmt.Sprintf(`read go; yes 0123456789abcde | head -c %d`, size), `"stdin": true`)
	stalled := followOutput(t, a.client, flood)
	a.call("POST "+flood+"/input", "\n").Want(http.StatusNoContent)
	a.ok("POST "+apiChat+"/exec", `{"command": "echo beside"}`).has("stdout=beside\n")
	a.ended(flood).has("exit_code=0")
	got, missing := 0, 0
	for e := stalled.next(); e.name != "exit"; e = stalled.next() {
		got, missing = got+len(e.Text), missing+int(e.Bytes)
	}
	if missing == 0 || got+missing != size {
		t.Errorf("got %d bytes and was told of %d more, of %d", got, missing, size)
	}
}

func TestMeasuringIsNotActivityAndSortsTheList(t *testing.T) {
	a := commandsStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{Memory: 256 << 20})}}})
	a.refused(http.StatusNotFound, "no_live_sandbox", "GET "+apiChat+"/resources", "")
	stream := followOutput(t, a.client, a.start(`mkdir big; head -c 2000000 /dev/zero > big/f; { head -c 236000000 /dev/zero; echo held >&2; sleep 300; } | tail -n 1`, `"background": true`))
	stream.until("held")
	a.working(apiChat + "-newer")
	a.get(apiChat + "-newer/resources")
	before := a.get(apiChat).text("last_active")
	used := a.get(apiChat+"/resources").has("memory_limit=2.68435456e+08", "cpu_percent", "ports=[]")
	if used.at("memory_bytes").(float64) < 236e6 || used.at("disk_bytes").(float64) < 2e6 || used.only("folders").text("name") != "big" {
		t.Errorf("measured %v", used.fields)
	}
	list := a.client.Get("/sessions?sort=memory&limit=1").Want(http.StatusOK, `"session-acme/chat-1"`, "2 matches", "cursor=1").Without("chat-1-newer")
	if used.at("memory_bytes").(float64) >= 0.9*(256<<20) != strings.Contains(list.Body, "Near a limit") {
		t.Errorf("the list misjudges %v bytes", used.at("memory_bytes"))
	}
	a.client.Get("/sessions?sort=memory&limit=1&cursor=1").Want(http.StatusOK, "chat-1-newer")
	a.get(apiChat).has("last_active=" + before)
}

// prolonging is a provider whose reads reset its own idle timer.
type prolonging struct{ sandbox.Provider }

func (p prolonging) Capabilities() sandbox.Capabilities {
	caps := p.Provider.Capabilities()
	caps.ReadsProlong = true
	return caps
}

func TestNothingIsMeasuredWhereThatWouldProlongASandbox(t *testing.T) {
	a := commandsStart(t, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "local", Provider: prolonging{localtest.New(t, local.Options{})}}}})
	a.ok("POST "+apiChat+"/resolve", "")
	a.refused(http.StatusNotImplemented, "unsupported", "GET "+apiChat+"/resources", "", "would prolong")
	a.client.Get("/sessions/acme/chat-1").Want(http.StatusOK, "would prolong")
}
