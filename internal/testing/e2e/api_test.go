package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// api is a client written from docs/api.md, with none of the server's own types.
type api struct {
	t   testing.TB
	url string
}

type sandbox struct{ ID, Provider, Class, State, Tenant, Session string }

type session struct {
	Tenant, ID, User, Title, State string
	Sandbox                        *sandbox
}

func (s session) sandboxes() int {
	if s.Sandbox == nil {
		return 0
	}
	return 1
}

type plan struct {
	ID, State string
	Items     []struct{ Result string }
}

type resolution struct {
	Outcome string
	Sandbox sandbox
}

type event struct {
	Seq                                int64
	Type, Tenant, Session, Path, Actor string
	Sandbox                            string `json:"sandbox_id"`
}

// Sessions are named as "tenant/id".

func tenantOf(name string) string { return path.Dir(name) }

func idOf(name string) string { return path.Base(name) }

func sessionPath(name string) string { return "/tenants/" + tenantOf(name) + "/sessions/" + idOf(name) }

func filePath(session, name string) string {
	return sessionPath(session) + "/file?path=" + url.QueryEscape("/workspace/"+name)
}

// refusal is an answer that is not a success.
type refusal struct {
	status int
	body   string
}

func (r refusal) Error() string { return fmt.Sprintf("status %d: %s", r.status, r.body) }

// try returns a body only if the call was acknowledged.
func (a api) try(ctx context.Context, method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, a.url+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+adminToken)
	req.Header.Set("Accept", "*/*")
	if !strings.Contains(path, "/file?") {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		return nil, refusal{resp.StatusCode, string(answer)}
	}
	return answer, err
}

func (a api) call(method, path, body string) string {
	a.t.Helper()
	answer, err := a.try(a.t.Context(), method, path, body)
	if err != nil {
		a.t.Fatalf("%s %s: %v", method, path, err)
	}
	return string(answer)
}

func ask[T any](a api, method, path, body string) T {
	a.t.Helper()
	var answer T
	must(a.t, json.Unmarshal([]byte(a.call(method, path, body)), &answer))
	return answer
}

// list follows the cursor to the end.
func list[T any](a api, path string, query url.Values) []T {
	a.t.Helper()
	if query == nil {
		query = url.Values{}
	}
	query.Set("limit", "200")
	var all []T
	for {
		page := ask[struct {
			Items []T
			Next  string `json:"next_cursor"`
		}](a, "GET", path+"?"+query.Encode(), "")
		if all = append(all, page.Items...); page.Next == "" || len(page.Items) == 0 {
			return all
		}
		query.Set("cursor", page.Next)
	}
}

// scan returns what the providers hold now.
func (a api) scan() []sandbox {
	a.t.Helper()
	a.call("POST", "/scans", "")
	return list[sandbox](a, "/sandboxes", nil)
}

func ofClass(class string) func(sandbox) bool {
	return func(s sandbox) bool { return s.Class == class }
}

func (a api) session(name string) session {
	a.t.Helper()
	return ask[session](a, "GET", sessionPath(name), "")
}

// begin makes a session that holds one file, and returns its sandbox's id.
func (a api) begin(name, details, file, content string) string {
	a.t.Helper()
	a.call("PUT", sessionPath(name), details)
	a.call("PUT", filePath(name, file), content)
	return a.session(name).Sandbox.ID
}

func (a api) expectFile(session, name, want string) {
	a.t.Helper()
	if got := a.call("GET", filePath(session, name), ""); got != want {
		a.t.Errorf("%s of %s holds %.80q, want %.80q", name, session, got, want)
	}
}

func (a api) expectSandbox(name, want string) {
	a.t.Helper()
	if got := a.session(name).Sandbox; got == nil || got.ID != want {
		a.t.Errorf("%s has sandbox %+v, want %s", name, got, want)
	}
}

func (a api) expectState(name, want string) {
	a.t.Helper()
	if got := a.session(name).State; got != want {
		a.t.Errorf("%s is %s, want %s", name, got, want)
	}
}

// archives returns ids, newest first.
func (a api) archives(name string) (ids []string) {
	a.t.Helper()
	for _, archive := range list[struct{ ID string }](a, sessionPath(name)+"/archives", nil) {
		ids = append(ids, archive.ID)
	}
	return ids
}

// archived returns a file as each of a session's archives holds it, newest first.
func (a api) archived(name, file string) (contents []string) {
	a.t.Helper()
	for _, id := range a.archives(name) {
		contents = append(contents, a.call("GET", filePath(name, file)+"&archive="+id, ""))
	}
	return contents
}

// apply previews a plan, applies it, and returns its id.
func (a api) apply(request string) string {
	a.t.Helper()
	id := ask[plan](a, "POST", "/plans", request).ID
	a.call("POST", "/plans/"+id+"/apply", `{"reason": "a test"}`)
	return id
}

// expectDone waits for a plan, which must have so many items, all done.
func (a api) expectDone(id string, items int) {
	a.t.Helper()
	var p plan
	testenv.Eventually(a.t, patience, "the plan to be done", func() bool {
		p = ask[plan](a, "GET", "/plans/"+id, "")
		return p.State == "done"
	})
	if len(p.Items) != items || slices.ContainsFunc(p.Items, func(item struct{ Result string }) bool { return item.Result != "done" }) {
		a.t.Errorf("want %d items done, got %+v", items, p)
	}
}
