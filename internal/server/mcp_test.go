package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	agentTools   = apiRoot + apiChat + "/mcp"
	supportTools = apiRoot + "/mcp"
)

type toolResult struct {
	IsError bool
	Content []struct{ Type, Text, MimeType, Data string }
}

// toolCall is a tool, its arguments in JSON, and a pattern that its text must match. An error's text begins with "!".
type toolCall struct{ name, arguments, want string }

func (c toolCall) json() string {
	return fmt.Sprintf(`{"name": %q, "arguments": %s}`, c.name, c.arguments)
}

func (c toolCall) check(t *testing.T, result toolResult) {
	t.Helper()
	text := result.Content[0].Text
	if result.IsError {
		text = "!" + text
	}
	if !regexp.MustCompile("(?s)"+c.want).MatchString(text) || len(text) > 80<<10 || result.IsError != strings.HasPrefix(c.want, "^!") {
		t.Errorf("%s %.200s gave %d bytes that do not match %q:\n%.600s", c.name, c.arguments, len(text), c.want, text)
	}
}

// useTools makes the calls with one generation of the official client.
func (a apiCaller) useTools(generation, path, token string, calls ...toolCall) []toolResult {
	a.t.Helper()
	var asked []string
	for _, call := range calls {
		asked = append(asked, call.json())
	}
	client := testenv.Node(a.t, []string{"SANDBOARD_TOKEN=" + token}, testenv.Tool(a.t, "mcp", "call.js"), generation, a.URL+path)
	client.Stdin, client.Stderr = strings.NewReader("["+strings.Join(asked, ",")+"]"), a.t.Output()
	out, err := client.Output()
	apiMust(a.t, err)
	var got struct {
		Tools []struct {
			Name, Description string
			Annotations       struct{ ReadOnlyHint bool }
		}
		Results []toolResult
	}
	apiMust(a.t, json.NewDecoder(bytes.NewReader(out)).Decode(&got))
	for _, tool := range got.Tools {
		if tool.Description == "" || path == supportTools && !tool.Annotations.ReadOnlyHint {
			a.t.Errorf("a tool is %+v", tool)
		}
	}
	for i, call := range calls {
		call.check(a.t, got.Results[i])
	}
	return got.Results
}

func asMCP(c *servertest.Client) *servertest.Client {
	return c.With("Content-Type", "application/json").With("Accept", "application/json, text/event-stream")
}

func toolRequest(call toolCall) string {
	return `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": ` + call.json() + `}`
}

func callTool(c *servertest.Client, path string, call toolCall) *servertest.Reply {
	return asMCP(c).Do(http.MethodPost, path, toolRequest(call))
}

func (a apiCaller) useTool(path string, call toolCall) {
	a.t.Helper()
	call.check(a.t, servertest.Decode[struct{ Result toolResult }](callTool(a.client, path, call).Want(http.StatusOK)).Result)
}

func TestAnAgentWorksThroughMCPAndEachCallIsAStep(t *testing.T) {
	t.Parallel()
	testenv.DataPython(t)
	a := commandsStart(t, servertest.Options{Background: true})
	a.call("PUT "+apiChat, "")
	const chart = `import matplotlib.pyplot as plt\nplt.bar(['a'], [x])\nplt.savefig('chart.png')`
	results := a.useTools("2", agentTools, a.Token(auth.App, "acme"),
		toolCall{"run_cell", `{"code": "x = 6\nx * 7"}`, `^result:\n42$`},
		toolCall{"run_cell", `{"code": "` + chart + `"}`, ``},
		toolCall{"read_file", `{"path": "chart.png"}`, `An image`},
		toolCall{"run_cell", `{"code": "1 / 0"}`, `^!.*ZeroDivisionError`},
		toolCall{"write_file", `{"path": "notes/a.txt", "content": "héllo"}`, `6 bytes to /workspace/notes/a.txt`},
		toolCall{"read_file", `{"path": "/workspace/notes/a.txt"}`, `^héllo$`},
		toolCall{"run_command", `{"command": "[[ -e a.txt ]] && echo no >&2; exit 3", "cwd": "notes"}`, `^Exit code: 3\nstderr:\nno$`},
		toolCall{"run_command", `{"command": "seq 900000 | tee long; touch notes/{1..600}; head -c 9 /dev/zero >zeros"}`, `stdout:\n1\n.*\[Cut.*\n900000$`},
		toolCall{"read_file", `{"path": "long"}`, `^1\n.*Call again with offset 32768`},
		toolCall{"list_files", `{"path": "notes"}`, `^1\t0\n.*first 500 of 601`},
		toolCall{"run_command", `{"command": "sleep 30", "timeout_s": 1}`, `^!Did not finish: timeout`},
		toolCall{"run_command", `{"command": "busybox httpd -f -p 127.0.0.1:3000", "background": true}`, `in the background`},
		toolCall{"link_to_port", `{"port": 3000}`, `^http://3000-\w+\.localhost`},
		toolCall{"read_file", `{"path": "zeros"}`, `^!invalid_request.*no UTF-8 text`},
		toolCall{"read_file", `{"path": "/etc/passwd"}`, `^!invalid_request.*under /workspace`},
	)
	for _, result := range results[1:3] {
		if len(result.Content) != 2 || result.Content[1].MimeType != "image/png" || !strings.HasPrefix(result.Content[1].Data, "iVBOR") {
			t.Errorf("no chart came back: %.300v", result)
		}
	}
	steps := a.get(apiChat+"/steps").each("items", "text")
	for _, want := range []string{"write notes/a.txt", "read notes/a.txt", "list notes", "link to port 3000", "sleep 30", "1 / 0"} {
		if !slices.Contains(steps, want) {
			t.Errorf("no step says %q: %q", want, steps)
		}
	}

	a.ok("POST "+apiChat+"/pause", "")
	a.useTools("1", agentTools, a.Token(auth.App, "acme"), toolCall{"read_file", `{"path": "notes/a.txt"}`, `^héllo$`})
	a.want(http.StatusCreated, "POST /suspensions", `{"tenant": "acme", "reason": "Mining"}`)
	a.useTool(agentTools, toolCall{"list_files", `{}`, `^!suspended`})
}

func TestAnAgentIsToldOfANewSandboxAndItsCommandEndsWithItsCall(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{})
	a.ok("POST "+apiChat+"/resolve", "")
	plan := a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim", "tenant": "acme"}`).text("id")
	a.want(http.StatusAccepted, "POST /plans/"+plan+"/apply", `{"reason": "A test"}`)
	testenv.Eventually(t, commandPatience, "the reclaim", func() bool { return a.get("/plans/"+plan).text("state") == "done" })
	a.useTool(agentTools, toolCall{"read_file", `{"path": "gone.txt"}`, `^!file_not_found.*replaced by an empty one`})
	a.useTool(agentTools, toolCall{"list_files", `{}`, `^Note: the sandbox was replaced`})
	a.useTool(agentTools, toolCall{"list_files", `{}`, `^\[The folder is empty`})

	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	body := strings.NewReader(toolRequest(toolCall{name: "run_command", arguments: `{"command": "sleep 500", "timeout_s": 500}`}))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.URL+agentTools, body)
	apiMust(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + servertest.AdminToken}, "Content-Type": {"application/json"}, "Accept": {"*/*"}}
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}()
	isIn := func(state string) func() bool {
		return func() bool { return slices.Contains(a.get(apiChat+"/commands").each("items", "state"), state) }
	}
	testenv.Eventually(t, commandPatience, "the command", isIn("running"))
	hangUp()
	testenv.Eventually(t, commandPatience, "its end", isIn("killed"))
}

func TestSupportsAssistantAnswersATicketWithinItsRights(t *testing.T) {
	t.Parallel()
	a := commandsStart(t, servertest.Options{Background: true, Auth: auth.Options{RequireReason: true}})
	a.fails("globex/gus", missingModule)
	a.call("PUT "+apiChat, `{"user": "ana@example.com", "title": "Sales", "env": {"API_KEY": "a-sample-key-1234"}}`)
	a.call("PUT "+apiChat+"/turns/first", `{"title": "Plot it"}`)
	step := a.ok("POST "+apiChat+"/exec", fmt.Sprintf(`{"command": %q}`, "echo $API_KEY; echo ruined >report.md; "+missingModule)).text("id")
	testenv.Eventually(t, commandPatience, "the step's save", func() bool { return slices.Contains(a.get(apiChat+"/steps").each("items", "files"), "saved") })
	group := a.get("/failures").each("items", "id")[0]
	const session = `"session": "acme/chat-1"`
	ofStep, why := session+`, "step": "`+step+`"`, `"reason": "SUP-7"`

	results := a.useTools("1", supportTools, a.Token(auth.Support, "acme"),
		toolCall{"find_sessions", `{"query": "example.com"}`, `^acme/chat-1: user "ana@example.com"[^\n]*\n  Its last turn, first, failed.$`},
		toolCall{"read_turns", `{` + session + `}`, `first: "Plot it".*1 failed`},
		toolCall{"read_turns", `{` + session + `, "turn": "first"}`, `exit code 1\n  added /workspace/report.md`},
		toolCall{"read_output", `{` + ofStep + `}`, `^!reason_required.*send it as reason`},
		toolCall{"read_diff", `{` + ofStep + `}`, `^!reason_required`},
		toolCall{"list_failures", `{}`, `^!reason_required`},
		toolCall{"read_output", `{` + ofStep + `, ` + why + `}`, `masked: API_KEY`},
		toolCall{"read_diff", `{` + ofStep + `, "path": "report.md", ` + why + `}`, `\+ruined`},
		toolCall{"list_failures", `{` + why + `}`, `seaborn.*1 users, 1 tenants`},
		toolCall{"list_failures", `{"group": "` + group + `", ` + why + `}`, `^acme/chat-1, step ` + step + `[^\n]*$`},
		toolCall{"get_ticket", `{` + session + `}`, `User: ana@example.com.*Last failed step`},
		toolCall{"get_ticket", `{"session": "globex/gus"}`, `^!session_not_found`},
	)
	if all := fmt.Sprint(results); strings.Contains(all, "a-sample-key") || strings.Contains(all, "gus@") {
		t.Errorf("the assistant saw too much: %s", all)
	}
	for _, action := range []auth.Action{auth.OutputViewed, auth.FileViewed, auth.ErrorsViewed} {
		if !slices.ContainsFunc(a.Audit(auth.Filter{Action: action}), func(e auth.Entry) bool { return e.Reason == "SUP-7" }) {
			t.Errorf("the audit has no %s with the reason", action)
		}
	}
	if refused := a.Audit(auth.Filter{Action: auth.Refused}); len(refused) != 4 {
		t.Errorf("the refusals in the audit are %+v", refused)
	}

	viewer := a.as(auth.Viewer)
	viewer.useTool(supportTools, toolCall{"read_output", `{` + ofStep + `, ` + why + `}`, `^!forbidden`})
	viewer.useTool(supportTools, toolCall{"read_diff", `{` + ofStep + `, ` + why + `}`, `^!forbidden`})
	for _, call := range []toolCall{
		{name: "list_failures", arguments: `{}`},
		{name: "list_failures", arguments: `{"group": "` + group + `"}`},
		{name: "read_turns", arguments: `{` + session + `, "turn": "first"}`},
		{name: "get_ticket", arguments: `{` + session + `}`},
	} {
		callTool(viewer.client, supportTools, call).Want(http.StatusOK).Without("seaborn", "isError")
	}
}
