package server_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	apiRoot = "/api/v1"
	// apiChat is the session that most tests use.
	apiChat = "/tenants/acme/sessions/chat-1"
)

// apiCaller calls an application's API, and holds each answer to the OpenAPI
// document. Its paths are below apiRoot.
type apiCaller struct {
	*servertest.App
	t      *testing.T
	client *servertest.Client
	// faults wraps the local provider, unless the test brought its own.
	faults *providertest.Faulty
	// succeeded holds the ids of the operations that have answered without an error.
	succeeded map[string]bool
}

func apiStart(t *testing.T, opts servertest.Options) apiCaller {
	t.Helper()
	a := apiCaller{t: t, succeeded: map[string]bool{}}
	if opts.Providers == nil {
		provider := localtest.New(t, local.Options{})
		a.faults = providertest.NewFaulty(provider)
		opts.Providers = []sandbox.NamedProvider{{Name: "local", Provider: a.faults.Provider, CostPerHour: 0.5}}
	}
	a.App = servertest.Start(t, opts)
	a.client = a.Admin
	return a
}

func (a apiCaller) as(role auth.Role, tenants ...string) apiCaller {
	a.client = a.As(role, tenants...)
	return a
}

func (a apiCaller) with(header, value string) apiCaller {
	a.client = a.client.With(header, value)
	return a
}

// apiContract is the same for every application, so it is loaded once.
var apiContract struct {
	sync.Mutex
	doc    *openapi3.T
	router routers.Router
}

func (a apiCaller) contract() (*openapi3.T, routers.Router) {
	a.t.Helper()
	apiContract.Lock()
	defer apiContract.Unlock()
	if apiContract.router == nil {
		doc, err := openapi3.NewLoader().LoadFromData([]byte(a.Admin.Get(apiRoot + "/openapi.json").Want(http.StatusOK).Body))
		apiMust(a.t, err)
		doc.Servers = nil
		apiContract.doc = doc
		apiContract.router, err = gorillamux.NewRouter(doc)
		apiMust(a.t, err)
	}
	return apiContract.doc, apiContract.router
}

// call takes a route such as "GET /sessions?q=a".
func (a apiCaller) call(route, body string) *servertest.Reply {
	a.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	reply := a.client.Do(method, apiRoot+path, body)
	request := httptest.NewRequest(method, apiRoot+path, nil)
	_, router := a.contract()
	operation, _, err := router.FindRoute(request)
	if err != nil {
		if reply.Status < http.StatusBadRequest {
			a.t.Errorf("%.200s answers %d, but is not in the OpenAPI document", route, reply.Status)
		}
		return reply
	}
	isJSON := strings.HasSuffix(reply.Header.Get("Content-Type"), "json")
	if reply.Status < http.StatusBadRequest {
		a.succeeded[operation.Operation.OperationID] = true
		if operation.Operation.Responses.Status(reply.Status) == nil {
			a.t.Errorf("%.200s answers %d, which the OpenAPI document does not list", route, reply.Status)
		}
	}
	err = openapi3filter.ValidateResponse(a.t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: operation},
		Status:                 reply.Status, Header: reply.Header, Body: io.NopCloser(strings.NewReader(reply.Body)),
		Options: &openapi3filter.Options{ExcludeResponseBody: !isJSON},
	})
	if err != nil {
		a.t.Errorf("%.200s breaks the OpenAPI document: %.1000v", route, err)
	}
	return reply
}

// want makes a call that must give a status and a JSON object.
func (a apiCaller) want(status int, route, body string) apiObject {
	a.t.Helper()
	return apiObject{a.t, servertest.Decode[map[string]any](a.call(route, body).Want(status))}
}

func (a apiCaller) ok(route, body string) apiObject {
	a.t.Helper()
	return a.want(http.StatusOK, route, body)
}

func (a apiCaller) get(path string) apiObject {
	a.t.Helper()
	return a.ok("GET "+path, "")
}

// refused makes a call that must give a problem, whose detail holds each text.
func (a apiCaller) refused(status int, code, route, body string, texts ...string) *servertest.Reply {
	a.t.Helper()
	reply := a.call(route, body)
	problem := servertest.Decode[struct {
		Status       int
		Code, Detail string
	}](reply)
	if reply.Status != status || problem.Status != status || problem.Code != code || reply.Header.Get("Content-Type") != "application/problem+json" {
		a.t.Errorf("%.200s %.200s: %d %.500s as %s; want the problem %d %s", route, body, reply.Status, reply.Body, reply.Header.Get("Content-Type"), status, code)
	}
	for _, text := range texts {
		if !strings.Contains(problem.Detail, text) {
			a.t.Errorf("%.200s %.200s: no %q in the detail %.500q", route, body, text, problem.Detail)
		}
	}
	return reply
}

// all follows a list's cursors, and returns one field of each item.
func (a apiCaller) all(path, field string) (values []string) {
	a.t.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	for cursor := ""; ; {
		page := a.get(path + "&cursor=" + url.QueryEscape(cursor))
		values = append(values, page.each("items", field)...)
		if page.at("next_cursor") == nil {
			return values
		}
		cursor = page.text("next_cursor")
	}
}

// working makes a session whose sandbox holds report.txt, and returns the sandbox's id.
func (a apiCaller) working(session string) string {
	a.t.Helper()
	a.want(http.StatusCreated, "PUT "+session, "")
	return a.ok("PUT "+session+"/file?path=/workspace/report.txt", "the report").text("sandbox.id")
}

// plant makes a sandbox behind the core's back, labelled for a session.
func (a apiCaller) plant(tenant fleet.Tenant, id fleet.SessionID) string {
	a.t.Helper()
	labels := a.Core.Deployment().Labels(fleet.Session{Key: fleet.SessionKey{Tenant: tenant, ID: id}}, "planted")
	remote, err := a.Provider.Create(a.t.Context(), sandbox.CreateRequest{Labels: labels})
	apiMust(a.t, err)
	return string(remote.ID)
}

// apply runs a draft to its end.
func (a apiCaller) apply(draft apiObject, body string) (plan apiObject) {
	a.t.Helper()
	a.want(http.StatusAccepted, "POST /plans/"+draft.text("id")+"/apply", cmp.Or(body, `{"reason": "a test"}`))
	testenv.Eventually(a.t, time.Minute, "the plan to finish", func() bool {
		plan = a.get("/plans/" + draft.text("id"))
		return plan.text("state") == "done"
	})
	return plan
}

func (a apiCaller) lastSeq() int64 {
	a.t.Helper()
	seq, err := a.DB.LastSeq(a.t.Context())
	apiMust(a.t, err)
	return seq
}

// apiObject is an answer as another program sees it: by the names on the wire,
// and not through the server's own types.
type apiObject struct {
	t      *testing.T
	fields map[string]any
}

// at finds a value by a path such as "sandbox.id", which must exist.
func (o apiObject) at(path string) any {
	o.t.Helper()
	var value any = o.fields
	for name := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		var found bool
		if value, found = fields[name]; !found {
			o.t.Fatalf("no %s in %v", path, o.fields)
		}
	}
	return value
}

func (o apiObject) text(path string) string {
	o.t.Helper()
	return fmt.Sprint(o.at(path))
}

// has checks fields, each written as "path=value", or as "path" if any value will do.
func (o apiObject) has(fields ...string) apiObject {
	o.t.Helper()
	for _, field := range fields {
		path, want, valued := strings.Cut(field, "=")
		if got := o.text(path); valued && got != want {
			o.t.Errorf("%s is %.200q, want %q", path, got, want)
		}
	}
	return o
}

func (o apiObject) list(path string) (items []apiObject) {
	o.t.Helper()
	for _, item := range o.at(path).([]any) {
		items = append(items, apiObject{o.t, item.(map[string]any)})
	}
	return items
}

// only returns the one item of a list.
func (o apiObject) only(path string) apiObject {
	o.t.Helper()
	items := o.list(path)
	if len(items) != 1 {
		o.t.Fatalf("%d %s, want 1: %v", len(items), path, o.fields)
	}
	return items[0]
}

func (o apiObject) each(path, field string) (values []string) {
	o.t.Helper()
	for _, item := range o.list(path) {
		values = append(values, item.text(field))
	}
	return values
}

func apiMust(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func apiEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.2000s, want %.2000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
