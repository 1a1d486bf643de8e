package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

func TestAPIBadInputIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	a.working("/tenants/acme/sessions/busy")
	draft := "/plans/" + a.want(http.StatusCreated, "POST /plans", `{"action": "reclaim"}`).text("id")
	const s, fresh, busy = apiChat, "PUT /tenants/acme/sessions/fresh", "/tenants/acme/sessions/busy"
	long := func(n int) string { return strings.Repeat("x", n) }
	var labels []string
	for i := range 65 {
		labels = append(labels, fmt.Sprintf(`"l%d": ""`, i))
	}
	before := a.lastSeq()
	a.faults.ResetCalls()

	for _, c := range []struct{ route, body, names string }{
		{"PUT /tenants/acme/sessions/a%20b", "", "session"},
		{"PUT /tenants/acme/sessions/a%2Fb", "", "session"},
		{"PUT /tenants/acme/sessions/%2e%2e", "", "session"},
		{"PUT /tenants/acme/sessions/a%00", "", "session"},
		{"PUT /tenants/acme/sessions/" + long(129), "", "128"},
		{"PUT /tenants/%E6%8A%A5/sessions/a", "", "tenant"},
		{"PUT /tenants/.../sessions/a", "", "tenant"},

		{fresh, `{"user": `, "JSON"},
		{fresh, `user=ada`, "JSON"},
		{fresh, `{} {}`, "JSON"},
		{fresh, strings.Repeat("[", 100_000), "depth"},
		{fresh, "{\"title\": \"caf\xe9\"}", "UTF-8"},
		{fresh, "\xff\xfe{\x00}\x00", "UTF-8"},
		{fresh, `[]`, "object"},
		{fresh, `{"usr": "ada"}`, "usr"},
		{fresh, `{"user": 7}`, "user"},
		{fresh, `{"user": "` + long(321) + `"}`, "320"},
		{fresh, `{"title": "a\u0000b"}`, "title"},
		{fresh, `{"provider": "nowhere"}`, "nowhere"},
		{fresh, `{"labels": {"size": 3}}`, "labels.size"},
		{fresh, `{"labels": {` + strings.Join(labels, ",") + `}}`, "64"},

		{"POST " + s + "/exec", "", "body"},
		{"POST " + s + "/exec", `null`, "object"},
		{"POST " + s + "/exec", `{}`, "command"},
		{"POST " + s + "/exec", `{"command": " "}`, "command"},
		{"POST " + s + "/exec", `{"command": ["ls"]}`, "command"},
		{"POST " + s + "/exec", `{"command": "ls", "cwd": "/etc"}`, "cwd"},
		{"POST " + s + "/exec", `{"command": "ls", "env": {"A=B": ""}}`, "env"},
		{"POST " + s + "/exec", `{"command": "ls", "timeout_s": -1}`, "timeout_s"},
		{"POST " + s + "/exec", `{"command": "ls", "timeout_s": 1e30}`, "21600"},
		{"POST " + s + "/exec", `{"command": "ls", "timeout_s": "5"}`, "timeout_s"},

		{"PUT " + s + "/file", "x", "path"},
		{"PUT " + s + "/file?path=a.txt", "x", "/workspace"},
		{"PUT " + s + "/file?path=/workspace", "x", "path"},
		{"PUT " + s + "/file?path=/workspace/reports/", "x", "slash"},
		{"PUT " + s + "/file?path=/workspaces/a", "x", "/workspace"},
		{"PUT " + s + "/file?path=/workspace/../a", "x", ".."},
		{"PUT " + s + "/file?path=/workspace/a%00", "x", "NUL"},
		{"PUT " + s + "/file?path=/workspace/" + long(256), "x", "255"},
		{"PUT " + s + "/file?path=/workspace/90%.txt", "x", "Percent-encode"},
		{"GET " + busy + "/file", "", "path"},
		{"GET " + busy + "/stat?path=/etc/passwd", "", "/workspace"},
		{"GET " + busy + "/files?cursor=*", "", "cursor"},
		{"DELETE " + busy + "/file?path=/workspace", "", "path"},
		{"DELETE " + busy + "/file?path=/workspace/report.txt&archive=a-1", "", "archive"},
		{"DELETE " + busy + "?purge=maybe", "", "purge"},
		{"DELETE " + busy + "?prge=true", "", "prge"},
		{"DELETE " + busy + "?reason=" + long(1001), "", "reason"},
		{"POST " + busy + "/restore", `{}`, "archive_id"},
		{"POST " + busy + "/wake", `{"duration_s": 1e9}`, "duration_s"},
		{"PUT " + busy + "/hold", `{"reason": "r", "until": "tomorrow"}`, "until"},
		{"PUT " + busy + "/hold", `{"reason": "r", "until": "2001-01-01T00:00:00Z"}`, "until"},

		{"GET /sessions?limit=0", "", "limit"},
		{"GET /sessions?limit=201", "", "200"},
		{"GET /sessions?limit=many", "", "limit"},
		{"GET /sessions?cursor=nonsense", "", "cursor"},
		{"GET /sessions?state=asleep", "", "state"},
		{"GET /sandboxes?class=stray", "", "class"},
		{"GET /events?after=-1", "", "after"},
		{"GET /events?session=chat-1", "", "tenant"},
		{"GET /events?type=sandbox.made", "", "type"},
		{"GET /audit?since=yesterday", "", "since"},

		{"POST /plans", `{}`, "action"},
		{"POST /plans", `{"action": "delete"}`, "action"},
		{"POST /plans", `{"action": "reclaim", "sandbox_ids": []}`, "sandbox_ids"},
		{"POST /plans", `{"action": "reclaim", "sandbox_id": "a"}`, "sandbox_id"},
		{"POST /plans", `{"action": "reclaim", "provider": "nowhere"}`, "provider"},
		{"POST /plans?tenant=acme", `{"action": "reclaim"}`, "tenant"},
		{"POST " + draft + "/apply", `{}`, "reason"},
		{"POST " + draft + "/apply", `{"reason": " "}`, "reason"},
		{"POST " + draft + "/apply", `{"reason": "r", "archive": "false"}`, "archive"},
		{"POST /tokens", `{"name": "n", "role": "root"}`, "role"},
		{"POST /tokens", `{"name": "n", "role": "app", "tenants": []}`, "tenants"},
	} {
		a.refused(http.StatusBadRequest, "invalid_request", c.route, c.body, c.names)
	}
	write := "PUT " + s + "/file?path=/workspace/a.txt"
	a.with("Content-Type", "multipart/form-data; boundary=b").refused(http.StatusBadRequest, "invalid_request", write, "--b", "multipart")
	a.with("Content-Range", "bytes 5-9/10").refused(http.StatusBadRequest, "invalid_request", write, "world", "Content-Range")
	a.refused(http.StatusRequestEntityTooLarge, "too_large", "POST "+s+"/exec", `{"command": "`+long(102401)+`"}`, "command", "102400")

	apiEqual(t, "the latest event", a.lastSeq(), before)
	apiEqual(t, "calls to the provider", a.faults.Calls(providertest.AnyOp), 0)
	apiEqual(t, "sessions", a.all("/sessions", "id"), []string{"busy", "chat-1"})
	apiEqual(t, "plans", a.all("/plans", "state"), []string{"draft"})
}

func TestAPIOversizedBodyNamesTheLimit(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.want(http.StatusCreated, "PUT "+apiChat, "")
	before := a.lastSeq()
	never, unblock := io.Pipe()
	defer unblock.Close()
	for name, c := range map[string]struct {
		path   string
		body   io.Reader
		length int64
		limit  string
	}{
		"JSON that says its length":   {"", never, 2<<20 + 1, "2.0 MiB"},
		"JSON in chunks":              {"", strings.NewReader(strings.Repeat(" ", 2<<20) + "{}"), -1, "2.0 MiB"},
		"a file that says its length": {"/file?path=/workspace/big", never, 16<<30 + 1, "16 GiB"},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, a.URL+apiRoot+apiChat+c.path, io.NopCloser(c.body))
		apiMust(t, err)
		request.ContentLength = c.length
		request.Header.Set("Authorization", "Bearer "+servertest.AdminToken)
		response, err := http.DefaultTransport.RoundTrip(request)
		apiMust(t, err)
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusRequestEntityTooLarge || !strings.Contains(string(body), `"too_large"`) || !strings.Contains(string(body), c.limit) {
			t.Errorf("%s: %s %s", name, response.Status, body)
		}
	}
	apiEqual(t, "the latest event", a.lastSeq(), before)
}

func TestAPIJSONAsProgramsReallySendIt(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	for i, c := range []struct{ contentType, body string }{
		{"application/json; charset=utf-8", `{"user": "zoë@example.com"}`},
		{"application/x-www-form-urlencoded", `{"user": "zo\u00eb@example.com"}`},
		{"text/plain", "\uFEFF{\r\n\t\"user\": \"zoë@example.com\"\r\n}\r\n"},
		{"", `{"user": "zoë@example.com", "title": null, "provider": null, "labels": null}`},
	} {
		a.with("Content-Type", c.contentType).with("Accept", "text/html").
			want(http.StatusCreated, fmt.Sprintf("PUT %s-%d", apiChat, i), c.body).has("user=zoë@example.com", "provider=local")
	}
}

func TestAPIUnknownThingsHaveTheirOwnCodes(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.working(apiChat)
	const nobody = "/tenants/acme/sessions/nobody"
	for code, routes := range map[string][]string{
		"session_not_found": {
			"GET " + nobody, "DELETE " + nobody, "POST " + nobody + "/resolve", "POST " + nobody + "/pause", "GET " + nobody + "/files",
			"PUT " + nobody + "/file?path=/workspace/a", "GET " + nobody + "/archives", "GET " + nobody + "/commands",
			"GET /tenants/ACME/sessions/chat-1",
		},
		"file_not_found": {
			"GET " + apiChat + "/file?path=/workspace/a", "GET " + apiChat + "/stat?path=/workspace/a",
			"GET " + apiChat + "/files?path=/workspace/a", "DELETE " + apiChat + "/file?path=/workspace/a",
		},
		"archive_not_found": {"GET " + apiChat + "/files?archive=none", "GET " + apiChat + "/files?archive=%00%FF"},
		"plan_not_found":    {"GET /plans/none", "GET /plans/%00%FF", "POST /plans/none/cancel", "POST /plans/none/undo"},
		"not_found":         {"GET /nothing", "GET " + apiChat + "/nothing", "DELETE /tokens/none", "POST /providers/none/check"},
	} {
		for _, route := range routes {
			a.refused(http.StatusNotFound, code, route, "")
		}
	}
	wrong := a.refused(http.StatusMethodNotAllowed, "method_not_allowed", "GET "+apiChat+"/resolve", "", "POST")
	apiEqual(t, "Allow", wrong.Header.Get("Allow"), "POST")
}
