// Package api is the JSON API. Each call is described once, for routing, validation
// and OpenAPI alike.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/live"
)

const (
	root        = "/api/v1"
	sessionPath = "/tenants/{tenant}/sessions/{id}"
)

// endpoint is one call of the API: its route, and what OpenAPI says of it.
type endpoint struct {
	// route is a method and a path below root, such as "GET /sessions".
	route   string
	right   auth.Right
	id      string
	summary string
	// status is 200 unless set, or 204 for a call with no answer.
	status int
	// takes and gives are the media types of a raw body.
	takes string
	gives []string
}

// router describes and validates calls with huma, and routes them like any page.
type router struct {
	huma.API
	server *server.Server
	live   *live.Live
	// tag groups the calls that are registered next.
	tag string
}

// Register adds the API to a server.
func Register(s *server.Server, sockets *live.Live) {
	a := &router{server: s, live: sockets}
	a.API = huma.NewAPI(huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Sandboard", Version: s.Site.Version},
			Servers: []*huma.Server{{URL: s.Site.URL()}},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", schemaName),
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
			Security: []map[string][]string{{"token": {}}},
		},
		Formats:       map[string]huma.Format{"application/json": jsonFormat, "json": jsonFormat},
		DefaultFormat: "application/json",
	}, a)
	sessionRoutes(a)
	outboundRoutes(a)
	suspensionRoutes(a)
	fileRoutes(a)
	folderRoutes(a)
	linkRoutes(a)
	checkpointRoutes(a)
	turnRoutes(a)
	archiveRoutes(a)
	commandRoutes(a)
	cellRoutes(a)
	failureRoutes(a)
	fleetRoutes(a)
	planRoutes(a)
	usageRoutes(a)
	serviceRoutes(a)
	keyRoutes(a)
	upkeepRoutes(a)
	eventRoutes(a)
	accessRoutes(a)
	auditRoutes(a)

	document := sync.OnceValues(func() ([]byte, error) { return json.Marshal(a.OpenAPI()) })
	s.Handle(server.Route{Method: http.MethodGet, Path: root + "/openapi.json", Right: auth.SignedIn}, func(r *server.Request) error {
		body, err := document()
		if err != nil {
			return err
		}
		return r.JSONBlob(http.StatusOK, body)
	})
}

// jsonFormat skips the byte order mark that Windows tools write. It refuses bytes
// that are not UTF-8, which encoding/json would quietly replace, in a command too.
var jsonFormat = huma.Format{
	Marshal: huma.DefaultJSONFormat.Marshal,
	Unmarshal: func(data []byte, into any) error {
		if !utf8.Valid(data) {
			return errors.New("it must be JSON in UTF-8")
		}
		if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), into); err != nil {
			return fmt.Errorf("it cannot be read as JSON: %w", err)
		}
		return nil
	},
}

// schemaName turns sessionJSON into Session, and listJSON[sessionJSON] into ListSession.
func schemaName(t reflect.Type, hint string) string {
	return strings.ReplaceAll(huma.DefaultSchemaNamer(t, hint), "JSON", "")
}

// exchange is what a call's context holds, since huma passes handlers nothing else.
type exchange struct {
	request *server.Request
	// streamErr is the failure of a handler that writes its own answer.
	streamErr error
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// Handle makes router a [huma.Adapter].
func (a *router) Handle(op *huma.Operation, serve func(huma.Context)) {
	route := op.Metadata["route"].(server.Route)
	a.server.Handle(route, func(r *server.Request) error {
		call := &exchange{request: r}
		req := r.Request().WithContext(context.WithValue(r.Ctx(), exchangeKey{}, call))
		for _, name := range r.ParamNames() {
			req.SetPathValue(name, r.Param(name))
		}
		if !route.Upload { // JSON is all that huma is given to read, whatever curl -d calls it.
			req.Header.Set("Content-Type", "application/json")
		}
		serve(humago.NewContext(op, req, r.Response()))
		return call.streamErr
	})
}

func (a *router) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.server.ServeHTTP(w, r) }

// reply is an answer in JSON.
type reply[T any] struct{ Body T }

// answer registers a call that gives JSON.
func answer[In, Out any](a *router, e endpoint, h func(*server.Request, *In) (Out, error)) {
	register(a, e, func(r *server.Request, in *In) (*reply[Out], error) {
		out, err := h(r, in)
		return &reply[Out]{out}, err
	})
}

// stream registers a call that writes its own answer.
func stream[In any](a *router, e endpoint, h func(*server.Request, *In) error) {
	register(a, e, func(r *server.Request, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) { exchangeOf(ctx.Context()).streamErr = h(r, in) }}, nil
	})
}

// perform registers a call that gives nothing.
func perform[In any](a *router, e endpoint, h func(*server.Request, *In) error) {
	register(a, e, func(r *server.Request, in *In) (*struct{}, error) { return nil, h(r, in) })
}

func register[In, Out any](a *router, e endpoint, h func(*server.Request, *In) (*Out, error)) {
	huma.Register(a, a.describe(e), func(ctx context.Context, in *In) (*Out, error) {
		r := exchangeOf(ctx).request
		out, err := h(r, in)
		if err != nil {
			return nil, &problem{r.Explain(err)}
		}
		return out, nil
	})
}

func (a *router) describe(e endpoint) huma.Operation {
	method, path, _ := strings.Cut(e.route, " ")
	route := server.Route{
		Method: method, Path: root + strings.NewReplacer("{", ":", "}", "").Replace(path), Right: e.right,
		Session: strings.HasPrefix(path, sessionPath), Upload: e.takes != "",
	}
	failure := a.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[problem](), true, "")
	op := huma.Operation{
		Method: method, Path: root + path, OperationID: e.id, Summary: e.summary, Description: whoMay(e.right),
		Tags: []string{a.tag}, DefaultStatus: e.status,
		MaxBodyBytes: -1, BodyReadTimeout: -1, // The guard sets both.
		// A call that changes something must not ignore what might have narrowed it.
		RejectUnknownQueryParameters: method != http.MethodGet,
		Metadata:                     map[string]any{"route": route},
		Responses: map[string]*huma.Response{
			"default": {Description: "An error.", Content: map[string]*huma.MediaType{server.ProblemType: {Schema: failure}}},
		},
	}
	raw := &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
	if e.takes != "" {
		op.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{e.takes: raw}}
	}
	if len(e.gives) > 0 {
		op.DefaultStatus, op.Responses["200"] = http.StatusOK, &huma.Response{Description: "OK", Content: map[string]*huma.MediaType{}}
		for _, mediaType := range e.gives {
			op.Responses["200"].Content[mediaType] = raw
		}
	}
	return op
}

func whoMay(right auth.Right) string {
	if right == auth.Manage {
		return "For an admin of all tenants."
	}
	var roles []string
	for _, role := range auth.Roles() {
		if (auth.Grant{Role: role}).Can(right) {
			roles = append(roles, string(role))
		}
	}
	return "Roles: " + strings.Join(roles, ", ") + "."
}
