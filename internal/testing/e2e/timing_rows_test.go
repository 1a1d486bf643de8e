package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// filled is a session that is ready to be timed.
type filled struct {
	*process
	workload
	desk *installation
	// name is tenant/id, and path its API.
	name, path string
	// step changed data.csv, and checkpoint is from before it.
	step, checkpoint, group string
}

func fill(b *testing.B, server *process, w workload) *filled {
	s := &filled{process: server, workload: w, desk: server.desk(), name: "acme/" + w.name, path: sessionPath("acme/" + w.name)}
	s.call("PUT", s.path, `{"user": "ana@example.com", "title": "Timing"}`)
	s.desk.succeeds("cp", w.source+"/.", s.name+":src")
	s.call("PUT", filePath(s.name, "data.csv"), "region,amount\n"+strings.Repeat("North,120\n", 500*w.steps))
	s.call("PUT", filePath(s.name, "notes.md"), strings.Repeat("# Notes\n\nSome *words*.\n", w.steps))
	for i := range w.steps {
		if i%10 == 0 {
			s.call("PUT", fmt.Sprint(s.path, "/turns/t", i/10), `{"title": "A request"}`)
		}
		s.call("POST", s.path+"/exec", fmt.Sprintf(`{"command": "echo %d >>log.txt; seq 100"}`, i))
	}
	s.checkpoint = ask[struct{ ID string }](s.api, "POST", s.path+"/checkpoints", "{}").ID
	s.call("PUT", s.path+"/turns/last", "")
	s.step = ask[struct{ ID string }](s.api, "POST", s.path+"/exec", `{"command": "echo last >>log.txt; echo ValueError: odd >&2; exit 1"}`).ID
	s.call("POST", s.path+"/checkpoints", "{}")
	s.group = list[struct{ ID string }](s.api, "/failures", nil)[0].ID
	must(b, exec.Command("sync").Run())
	return s
}

func (s *filled) get(address string) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+address, nil)
	must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s, %v", address, response.Status, err)
	}
}

func (s *filled) floors() []timingRow {
	dir := s.t.TempDir()
	shell := func(line string) func() {
		return func() { must(s.t, exec.Command("sh", "-c", line, "sh", s.source, dir).Run()) }
	}
	return []timingRow{
		{name: string(oneRequest), work: func() { s.get("/healthz") }},
		{name: string(oneProcess), work: shell("true")},
		{name: string(oneWalk), work: shell(`find "$1" -printf '%s %p\n'`)},
		{name: string(oneTar), work: shell(`tar -cC "$1" . | gzip -1`)},
		{name: string(oneCopy), work: shell(`cp -r "$1" "$(mktemp -dp "$2")" && sync -f "$2"`)},
		{name: string(oneSync), work: func() {
			file, err := os.CreateTemp(dir, "")
			must(s.t, err)
			_, err = file.Write(make([]byte, 1024))
			must(s.t, cmp.Or(err, file.Sync(), file.Close()))
		}},
	}
}

// spell fills the placeholders of a row's address in.
func (s *filled) spell(address string) string {
	return strings.NewReplacer("STEP", s.step, "CHECKPOINT", s.checkpoint, "GROUP", s.group, "path=", "path=/workspace/", "SESSION", s.name).Replace(address)
}

// gets makes a row of each address. S stands for the session's own.
func (s *filled) gets(kind, root, session string, least floor, addresses string) (rows []timingRow) {
	for address := range strings.FieldsSeq(addresses) {
		whole := root + address
		if rest, ofSession := strings.CutPrefix(address, "S"); ofSession {
			whole = root + session + rest
		}
		rows = append(rows, timingRow{kind + "`" + address + "`", least, func() { s.get(s.spell(whole)) }})
	}
	return rows
}

func (s *filled) pages() []timingRow {
	page := "/sessions/" + s.name
	return slices.Concat(
		s.gets("Page ", "", page, oneRequest, `/ /sessions /sessions?q=ana /failures /failures/GROUP /sandboxes /providers /plans /tenants /tenants/acme
			/suspensions /events /audit /access S S/ticket S/checkpoints S/versions?path=log.txt S/diff?to=CHECKPOINT S/commands/STEP S/terminal
			S/files?path=src S/files?path=log.txt S/files?path=data.csv S/files?path=notes.md S/files?path=src&archive=CHECKPOINT`),
		s.gets("Page ", "", page, oneWalk, `S/files?q=*.s S/files?recent=1 S/rewind?checkpoint=CHECKPOINT S/turns/last/undo`),
	)
}

func (s *filled) reads() []timingRow {
	return slices.Concat(
		s.gets("GET ", "/api/v1", s.path, oneRequest, `/me /sessions?q=ana /failures /failures/GROUP /commands?q=seq /sandboxes /providers /profiles /plans
			/suspensions /usage /events /audit /tokens /review /disk /config /webhooks /openapi.json S S/steps S/turns S/commands S/commands/STEP
			S/commands/STEP/output S/commands/STEP/processes S/contexts S/outbound S/resources S/checkpoints S/archives S/versions?path=log.txt S/diff?to=CHECKPOINT
			S/stat?path=log.txt S/file?path=log.txt S/file?path=log.txt&archive=CHECKPOINT S/files?path=src S/files?recursive=true`),
		s.gets("GET ", "/api/v1", s.path, oneWalk, `S/diff S/rewind?checkpoint_id=CHECKPOINT S/turns/last/undo`),
		s.gets("GET ", "/api/v1", s.path, oneTar, `S/zip S/zip?archive=CHECKPOINT`),
	)
}

func (s *filled) changes() []timingRow {
	n := 0
	// calls takes each call as its method, its address and its body, with a space between. NEW is a fresh id.
	calls := func(name string, least floor, lines ...string) timingRow {
		return timingRow{name, least, func() {
			n++
			for _, line := range lines {
				parts := strings.SplitN(strings.ReplaceAll(s.spell(line), "NEW", fmt.Sprint(s.workload.name, n))+" ", " ", 3)
				s.call(parts[0], strings.Replace(parts[1], "S/", s.path+"/", 1), parts[2])
			}
		}}
	}
	const fresh = "/tenants/acme/sessions/"
	until := time.Now().Add(time.Hour).Format(time.RFC3339)
	return []timingRow{
		calls("`PUT S`", oneSync, "PUT "+fresh+"idle-NEW {}"),
		calls("A new session's first command", oneProcess, "PUT "+fresh+"new-NEW {}", "POST "+fresh+`new-NEW/exec {"command": "true"}`),
		calls("`POST S/resolve`", oneRequest, "POST S/resolve"),
		calls("`PUT S/turns/{turn}`", oneSync, "PUT S/turns/NEW {}"),
		calls("`POST S/exec`", oneProcess, `POST S/exec {"command": "true"}`),
		calls("`POST S/commands`", oneProcess, `POST S/commands {"command": "true"}`),
		calls("`POST S/cells`", oneSync, `POST S/cells {"code": "6 * 7"}`),
		calls("`PUT` and `DELETE S/file`", oneSync, "PUT S/file?path=a.txt a", "DELETE S/file?path=a.txt"),
		calls("`POST S/links`", oneSync, `POST S/links {"port": 3000}`),
		calls("`PUT` and `DELETE S/hold`", oneSync, `PUT S/hold {"reason": "Timing", "until": "`+until+`"}`, "DELETE S/hold"),
		calls("`POST S/checkpoints`", oneWalk, "POST S/checkpoints {}"),
		calls("A write, and `POST S/turns/{turn}/undo`", oneWalk, "PUT S/turns/NEW {}", "PUT S/file?path=a.txt NEW", "POST S/turns/NEW/undo {}"),
		calls("A write, and `POST S/rewind`", oneWalk, "PUT S/file?path=a.txt NEW", `POST S/rewind {"checkpoint_id": "CHECKPOINT", "stop_commands": true}`),
		calls("`POST S/pause`, and a command", oneProcess, "POST S/pause", `POST S/exec {"command": "true"}`),
		calls("`POST S/fork`", oneCopy, `POST S/fork {"id": "fork-NEW"}`),
		calls("`POST S/restore`", oneCopy, `POST S/restore {"archive_id": "CHECKPOINT"}`),
		calls("`POST /scans`", oneSync, "POST /scans"),
		calls("`POST /plans`", oneSync, `POST /plans {"action": "reclaim", "tenant": "acme"}`),
		calls("`POST /tokens`", oneSync, `POST /tokens {"name": "NEW", "role": "viewer"}`),
		calls("`POST /config/reload`", oneSync, "POST /config/reload"),
	}
}

func (s *filled) tools() (rows []timingRow) {
	tool := func(path string, least floor, name, arguments string) {
		rows = append(rows, timingRow{"MCP `" + name + "`", least, func() {
			if said := s.useTool(path+"/mcp", name, s.spell("{"+arguments+"}")); strings.Contains(said, `"isError"`) {
				s.t.Fatal(said)
			}
		}})
	}
	const session, step = `"session": "SESSION"`, `"session": "SESSION", "step": "STEP"`
	tool("", oneRequest, "find_sessions", `"query": "ana"`)
	tool("", oneRequest, "read_turns", session)
	tool("", oneSync, "read_output", step)
	tool("", oneSync, "read_diff", step+`, "path": "log.txt"`)
	tool("", oneSync, "list_failures", "")
	tool("", oneRequest, "get_ticket", session)
	tool(s.path, oneProcess, "run_command", `"command": "true"`)
	tool(s.path, oneSync, "run_cell", `"code": "6 * 7"`)
	tool(s.path, oneSync, "write_file", `"path": "b.txt", "content": "b"`)
	tool(s.path, oneSync, "read_file", `"path": "log.txt"`)
	tool(s.path, oneSync, "list_files", `"path": "src"`)
	tool(s.path, oneSync, "link_to_port", `"port": 3000`)
	return rows
}

func (s *filled) commands() []timingRow {
	run := func(name string, least floor, args ...string) timingRow {
		return timingRow{"Command " + name, least, func() { s.desk.succeeds(args...) }}
	}
	return []timingRow{
		run("sessions", oneProcess, "sessions", "ana"),
		run("failures", oneProcess, "failures"),
		run("exec", oneProcess, "exec", s.name, "--", "true"),
		run("logs", oneProcess, "logs", s.name),
		run("cp, a file out", oneProcess, "cp", s.name+":data.csv", "."),
		run("cp, a file in", oneProcess, "cp", "data.csv", s.name+":"),
		run("cp, a folder out", oneCopy, "cp", s.name+":src", "."),
		run("cp, a folder in", oneCopy, "cp", "src", s.name+":"),
		{"Command suspend and lift", oneProcess, func() {
			said := strings.Fields(s.desk.succeeds("suspend", s.name, "--reason", "Timing"))
			s.desk.succeeds(said[len(said)-2:]...)
		}},
	}
}

func (s *filled) timeSDK(all *timings, column string) {
	key := ask[struct{ Token string }](s.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	script := testenv.Node(s.t, testenv.E2BEnv(s.e2bURL(), key), "timing.js", idOf(s.name))
	script.Stderr = os.Stderr
	out, err := script.Output()
	must(s.t, err)
	for line := range bytes.Lines(out) {
		name, ms, _ := strings.Cut(strings.TrimSpace(string(line)), "\t")
		took, err := time.ParseDuration(ms + "ms")
		must(s.t, err)
		all.note(timingRow{name: "SDK " + name, floor: oneRequest}, column, took)
	}
}
