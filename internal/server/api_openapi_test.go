package server_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestOpenAPIIsValidAndListsEveryRoute(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{PublicURL: "https://example.com/sandboxes/"})
	doc, err := openapi3.NewLoader().LoadFromData([]byte(a.Admin.Get(apiRoot + "/openapi.json").Want(http.StatusOK).Body))
	apiMust(t, err)
	apiMust(t, doc.Validate(t.Context()))
	apiEqual(t, "the server's address", doc.Servers[0].URL, "https://example.com/sandboxes")

	// MCP describes its tools itself.
	described := []string{"GET " + apiRoot + "/openapi.json", "POST " + apiRoot + "/mcp", "POST " + apiRoot + "/tenants/:tenant/sessions/:id/mcp"}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			described = append(described, method+" "+strings.NewReplacer("{", ":", "}", "").Replace(path))
			if op.Summary == "" || op.Description == "" || op.Responses.Default() == nil {
				t.Errorf("%s %s lacks a summary, its roles or its errors", method, path)
			}
		}
	}
	apiEqual(t, "routes", slices.Sorted(slices.Values(described)), slices.Sorted(slices.Values(a.Server.APIRoutes())))
}

// TestAPIAnswersEveryCallAsDocumented is the contract with other programs: it
// makes each call once, and names each field that they are promised.
func TestAPIAnswersEveryCallAsDocumented(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	a := apiStart(t, servertest.Options{ConfigFile: configure(t, "", reloadable+"webhooks: [{name: chat, url: '"+receiver.URL+"', secret: whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1}]")})
	const s = apiChat

	a.want(http.StatusCreated, "PUT "+s, `{"user": "ada@example.com", "title": "Q3", "provider": "local", "labels": {"plan": "pro"}}`).
		has("tenant=acme", "id=chat-1", "user=ada@example.com", "title=Q3", "state=new", "sandbox=<nil>", "labels.plan=pro")
	box := a.ok("POST "+s+"/resolve", "").has("outcome=created", "sandbox.provider=local", "sandbox.state=running").text("sandbox.id")
	a.get(s).has("state=running", "sandbox.id="+box, "sandbox.provider=local", "sandbox.state=running")
	a.get("/sessions?q=ada&tenant=acme&provider=local&state=running").has("next_cursor=<nil>").only("items").has("id=chat-1")

	a.want(http.StatusCreated, "PUT "+s+"/turns/m-1", `{"title": "Sum it"}`).has("id=m-1", "title=Sum it")
	const file = "?path=/workspace/in/a.txt"
	entry := []string{"name=a.txt", "path=/workspace/in/a.txt", "type=file", "size=5", "modified"}
	a.ok("PUT "+s+"/file"+file, "hello").has(entry...).has("outcome=reused")
	a.get(s + "/stat" + file).has(entry...)
	a.get(s + "/files?path=/workspace/in").only("items").has(entry...)
	a.call("GET "+s+"/file"+file, "").Want(http.StatusOK, "hello")
	a.ok("POST "+s+"/exec", `{"command": "cat a.txt; printf $WHO >&2; exit 3", "cwd": "/workspace/in", "env": {"WHO": "ada"}, "timeout_s": 60}`).
		has("exit_code=3", "stdout=hello", "stderr=ada", "timed_out=false", "truncated=false", "outcome=reused")
	a.get(s+"/commands").only("items").has("cwd=/workspace/in", "exit_code=3", "sandbox_id="+box)

	command := a.start("read line; echo $line; sleep 300", `"stdin": true`)
	a.call("POST "+command+"/input?close=true", "typed\n").Want(http.StatusNoContent)
	a.get(s+"/resources").has("cpu_percent", "memory_bytes", "memory_limit", "disk_bytes", "ports").list("processes")[0].has("pid", "command")
	a.ok("POST "+command+"/signal", `{"signal": "TERM", "reason": "enough"}`)
	a.ended(command).has("id", "state=killed", "exit_code=143", "cause=signal")
	left := a.get(a.leave("sleep 300 &")+"/processes").only("items").has("start_ticks", "memory_bytes", "cpu_percent")
	a.call("POST "+s+"/processes/"+left.text("pid")+"/signal", `{"signal": "KILL"}`).Want(http.StatusNoContent)
	a.call("GET "+command+"/output", "").Want(http.StatusOK, "event: stdout\ndata: {\"text\":\"typed\\n\"}", "event: exit")
	a.want(http.StatusCreated, "POST "+s+"/links", `{"port": 3000, "expires_s": 60}`).has("url", "expires")
	a.ok("PUT "+s+"/files?path=/workspace/copy", a.call("GET "+s+"/zip?path=/workspace/in", "").Want(http.StatusOK).Body).has("files=1", "outcome=reused")
	first := a.want(http.StatusCreated, "POST "+s+"/checkpoints", `{"name": "good"}`).has("created", "name=good", "cause=requested", "commands", "stored_bytes").text("id")
	a.get(s + "/checkpoints").list("items")[0].has("id=" + first)
	a.get(s+"/turns").only("items").has("id=m-1", "title=Sum it", "steps=5", "failed=2", "change_count=2")
	written := a.get(s + "/steps?turn=m-1").list("items")[4].has("id", "kind=file", "text=write in/a.txt", "turn=m-1", "change_count=1", "shared=false")
	written.only("changes").has("path=/workspace/in/a.txt", "change=added")
	a.get(s+"/versions"+file).only("items").has("checkpoint_id="+written.text("checkpoint_id"), "change=added", "size=5", "step.id="+written.text("id"), "step.kind=file", "step.text", "shared=false")
	a.ok("PUT "+s+"/file"+file, "ruined")
	a.get(s+"/diff"+file+"&from="+first).has("patch").only("items").has("path=/workspace/in/a.txt", "change=modified")
	a.get(s + "/rewind?checkpoint_id=" + first).has("running=[]").only("items").has("change=modified")
	a.ok("POST "+s+"/rewind", `{"checkpoint_id": "`+first+`", "paths": ["/workspace/in"], "reason": "a test"}`).has("outcome=reused", "generation=2", "saved_checkpoint_id", "changes.modified=1")
	a.want(http.StatusCreated, "PUT "+s+"/turns/m-2", "")
	a.ok("PUT "+s+"/file"+file, "ruined again")
	a.get(s+"/turns/m-2/undo").has("changed_since=[]", "shown=[]").only("items").has("change=modified")
	a.ok("POST "+s+"/turns/m-2/undo", `{"reason": "a test", "stop_commands": false, "force": false}`).has("generation=3", "changes.modified=1")
	a.want(http.StatusCreated, "POST "+s+"/fork", `{"id": "chat-2", "checkpoint_id": "`+first+`"}`).has("tenant=acme", "id=chat-2", "forked_from=chat-1")

	cell := a.cell("echo hi", `, "language": "bash"`).has("stdout=hi\n", "results=[]", "state_lost=false", "outcome=reused")
	a.get(s + "/cells/" + cell.text("id")).has("stdout=hi\n")
	a.get(s + "/contexts").list("items")[2].has("id=bash", "language=bash")
	a.call("DELETE "+s+"/contexts/bash", "").Want(http.StatusNoContent)

	a.ok("POST "+s+"/pause", "").has("state=paused", "sandbox.state=paused")
	a.ok("POST "+s+"/wake", `{"duration_s": 60}`).has("state=running", "wake_until")
	a.ok("POST "+s+"/pause", `{"reason": "done looking"}`)
	a.ok("POST "+s+"/resume", "").has("state=running")
	a.ok("PUT "+s+"/hold", `{"reason": "ticket 7", "until": "`+time.Now().Add(time.Hour).Format(time.RFC3339)+`"}`).has("hold.reason=ticket 7")
	a.ok("DELETE "+s+"/hold", "")
	a.get(s + "/outbound").has("items=[]")
	a.get("/profiles").has("items")
	a.ok("POST "+s+"/exec", `{"command": "nosuchprogram"}`)
	failure := "/failures/" + a.get("/failures?q=nosuchprogram").only("items").has("count", "sessions=1", "users=1", "tenants=1", "first", "last").text("id")
	a.get(failure).list("items")[0].has("tenant=acme", "session=chat-1")
	a.get("/commands?q=nosuchprogram").list("items")[0].has("failure=nosuchprogram: command not found")
	a.call("PUT "+failure+"/mute", `{"reason": "known"}`).Want(http.StatusNoContent)
	a.call("DELETE "+failure+"/mute", "").Want(http.StatusNoContent)
	a.ok("POST /secret-key/rotate", `{"reason": "yearly"}`).has("moved=0", "unreadable=0", "next")
	a.ok("POST /secret-key/retire", `{"reason": "yearly"}`).has("next")
	suspension := a.want(http.StatusCreated, "POST /suspensions", `{"tenant": "acme", "user": "bob", "reason": "mining"}`).text("id")
	a.get("/suspensions").only("items").has("id="+suspension, "tenant=acme", "user=bob", "reason=mining", "by", "since")
	a.call("DELETE /suspensions/"+suspension, "").Want(http.StatusNoContent)

	a.ok("POST /scans", "").only("items").has("name=local", "down=false")
	a.get("/providers").only("items").has("type=local", "default=true", "can_exec=true")
	a.ok("POST /providers/local/check", "").has("passed=true")
	a.get("/sandboxes?class=bound").only("items").has("id="+box, "provider=local", "class=bound", "state=running", "tenant=acme", "session=chat-1")

	selection := `{"action": "reclaim", "tenant": "acme", "provider": "local", "sandbox_ids": ["` + box + `"]}`
	a.ok("POST /plans/"+a.want(http.StatusCreated, "POST /plans", selection).text("id")+"/cancel", "").has("state=cancelled")
	draft := a.want(http.StatusCreated, "POST /plans", selection).has("state=draft")
	draft.only("items").has("sandbox_id="+box, "class=bound", "why", "result=pending")
	a.apply(draft, `{"reason": "a test", "archive": true}`).only("items").has("result=done")
	a.get("/plans?state=done").only("items").has("id=" + draft.text("id"))
	a.want(http.StatusCreated, "POST /plans/"+draft.text("id")+"/undo", "").has("action=restore", "state=draft")

	archive := a.get(s + "/archives").only("items").text("id")
	a.ok("POST "+s+"/restore", `{"archive_id": "`+archive+`"}`).has("outcome=restored", "restored_from")
	a.call("DELETE "+s+"/file"+file, "").Want(http.StatusNoContent)
	a.call("DELETE "+s+"/archives", "").Want(http.StatusNoContent)
	a.get("/disk").has("size_bytes", "free_bytes", "full=false", "largest")
	apiMust(t, a.DB.Update(t.Context(), func(tx fleet.Tx) error {
		in, err := tx.Installation()
		in.Review = fleet.Review{Since: time.Now(), Why: "A test."}
		return cmp.Or(err, tx.PutInstallation(in))
	}))
	a.get("/review").has("open=true", "why=A test.", "plans", "removals", "due", "expiring")
	a.call("POST /review/release", `{"reason": "checked"}`).Want(http.StatusNoContent)
	a.ok("DELETE "+s+"?purge=true", "").has("state=ended", "sandbox=<nil>")

	a.get("/events?after=1&type=sandbox.created").list("items")[0].
		has("seq", "time", "type=sandbox.created", "tenant=acme", "session=chat-1", "sandbox_id="+box, "actor", "reason")
	a.get("/audit?action=file.downloaded").list("items")[1].
		has("time", "actor", "action", "tenant=acme", "session=chat-1", "path=/workspace/in/a.txt", "reason")
	a.call("GET /audit/export?format=csv", "").Want(http.StatusOK, "file.downloaded")

	a.ok("PUT /providers/local/cordon", "").has("name=local", "cordoned=true")
	a.ok("DELETE /providers/local/cordon", "").has("cordoned=false")

	a.ok("POST /config/reload", "").has("changes", "needs_restart=[]")
	a.get("/config").has("differ=false").only("replicas").has("digest", "edited=false")
	a.ok("POST /webhooks/chat/test", "").has("failing=false", "delivered")
	a.get("/webhooks").only("items").has("name=chat")
	a.get("/usage").list("items")[0].has("day", "tenant=acme", "provider=local", "running_seconds", "stored_bytes", "cost")
	a.call("GET /usage/export", "").Want(http.StatusOK, "running_seconds")
	a.working("/tenants/gone/sessions/chat-1")
	a.refused(http.StatusBadRequest, "invalid_request", "POST /plans", `{"action": "erase", "tenant": "gone", "user": ""}`, "user is empty")
	erasure := a.apply(a.want(http.StatusCreated, "POST /plans", `{"action": "erase", "tenant": "gone"}`).has("found.sessions=1"), "").has("erased.sandboxes=1")
	a.call("GET /plans/"+erasure.text("id")+"/receipt", "").Want(http.StatusOK, "Erased: 1 session")

	token := a.want(http.StatusCreated, "POST /tokens", `{"name": "backend", "role": "app", "tenants": ["acme"]}`)
	backend := a.with("Authorization", "Bearer "+token.text("token"))
	backend.get("/me").has("name=backend", "role=app", "tenants=[acme]")
	a.call("GET /tokens", "").Want(http.StatusOK, token.text("id")).Without(token.text("token"))
	a.call("DELETE /tokens/"+token.text("id"), "").Want(http.StatusNoContent)
	backend.refused(http.StatusUnauthorized, "unauthorized", "GET /me", "")
	a.want(http.StatusCreated, "POST /invitations", `{"name": "sam@example.com", "role": "support"}`).has("link")

	_, status := a.Admin.Dial(apiRoot + "/events/ws?after=0")
	a.succeeded["follow-events"] = status == http.StatusSwitchingProtocols
	doc, _ := a.contract()
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			if !a.succeeded[op.OperationID] {
				t.Errorf("%s %s was not called", method, path)
			}
		}
	}
}
