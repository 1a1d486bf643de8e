// Package e2bapi serves the E2B protocol, so that a program written for E2B's SDKs runs
// on Sandboard's providers. docs/e2b.md says where it differs.
//
// The protocol has two halves, which share one listener here. The control plane takes
// an API key, and manages sandboxes. envd serves one sandbox's files and commands,
// and takes that sandbox's access token, as the code interpreter does.
package e2bapi

import (
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

const (
	// envdVersion tells clients which calls to make.
	envdVersion = "0.6.4"
	envdPort    = 49983
)

type api struct {
	server *server.Server
	app    *app.App
	// domain has the sandboxes' hosts below it. Empty means localhost, on the port that was called.
	domain string
}

// New returns the server of the protocol's own listener. Close it when done.
func New(dashboard *server.Server, application *app.App, domain string) (*server.Server, error) {
	domain, err := server.ParseDomain("--e2b-domain", domain)
	if err != nil {
		return nil, err
	}
	a := &api{app: application, domain: domain}
	a.server = dashboard.Beside(a)
	a.server.OtherHosts = a.portHandler
	a.sandboxRoutes()
	a.templateRoutes()
	a.buildRoutes()
	a.fileRoutes()
	a.filesystemRoutes()
	a.processRoutes()
	a.interpreterRoutes()
	a.refusedRoutes()
	a.server.Handle(server.Route{Method: http.MethodGet, Path: "/health", Right: auth.Anyone}, a.health)
	return a.server, nil
}

var sandboxHost = regexp.MustCompile(`^([1-9][0-9]{0,4})-([a-z0-9]{20,})\.`)

// addressed returns the sandbox that a request's Host or headers name, if any.
func addressed(r *http.Request) (id fleet.E2BID, port uint16) {
	rawPort, name := r.Header.Get("E2b-Sandbox-Port"), r.Header.Get("E2b-Sandbox-Id")
	if parts := sandboxHost.FindStringSubmatch(strings.ToLower(r.Host)); parts != nil {
		rawPort, name = parts[1], parts[2]
	}
	if rawPort == "" {
		return fleet.E2BID(name), envdPort
	}
	number, _ := strconv.ParseUint(rawPort, 10, 16) // Nothing listens on a port that is not one.
	return fleet.E2BID(name), uint16(number)
}

func isRPC(path string) bool {
	return strings.HasPrefix(path, processService) || strings.HasPrefix(path, filesystemService)
}

// isEnvd goes by the path alone, so that an access token can never reach the control plane.
func isEnvd(r *server.Request) bool {
	path := r.Request().URL.Path
	return path == filesPath || path == "/health" || isRPC(path) || isInterpreter(r.Request())
}

const sandboxKey = "e2b.sandbox"

// Identify implements [server.Protocol].
func (a *api) Identify(r *server.Request) (auth.Principal, error) {
	if !isEnvd(r) {
		key := r.Request().Header.Get("X-API-Key")
		if key == "" {
			return auth.Principal{}, errs.Errorf(errs.CodeUnauthorized, "the request has no X-API-Key").WithRemedy("Set E2B_API_KEY to a token of the format e2b.")
		}
		return r.Authenticator().Bearer(r.Ctx(), auth.Secret(strings.TrimSpace(key)), r.RealIP())
	}
	sandbox, err := a.enter(r)
	if err != nil {
		return auth.Principal{}, err
	}
	r.Set(sandboxKey, sandbox)
	return sandbox.Caller().Principal, nil
}

func (a *api) enter(r *server.Request) (app.E2BSandbox, error) {
	id, _ := addressed(r.Request())
	token := tokenOf(r.Request())
	switch {
	case token == "" && r.Request().URL.Path == filesPath && r.QueryParams().Has("signature"):
		return a.enterSigned(r, id)
	case id == "":
		return app.E2BSandbox{}, errs.Errorf(errs.CodeUnauthorized, "the request names no sandbox").WithRemedy("Send E2b-Sandbox-Id, or use the sandbox's own host.")
	}
	return a.app.E2BByToken(r.Ctx(), id, token, r.RealIP())
}

// control adds a route of the control plane.
func (a *api) control(route string, handle func(*server.Request, app.E2B) error) {
	method, path, _ := strings.Cut(route, " ")
	a.server.Handle(server.Route{Method: method, Path: path, Right: auth.Work}, func(r *server.Request) error {
		tenant, err := r.Caller.E2B()
		if err != nil {
			return err
		}
		return handle(r, tenant)
	})
}

// envd adds a route that works in a sandbox, which is made to run first.
func (a *api) envd(route string, handle func(*server.Request, app.RunningSandbox) error) {
	method, path, _ := strings.Cut(route, " ")
	a.server.Handle(server.Route{Method: method, Path: path, Right: auth.Work, Upload: true}, func(r *server.Request) error {
		running, err := sandboxOf(r).Use(r.Ctx())
		if err != nil {
			return err
		}
		return handle(r, running)
	})
}

func sandboxOf(r *server.Request) app.E2BSandbox { return r.Get(sandboxKey).(app.E2BSandbox) }

func (a *api) health(r *server.Request) error {
	if id, _ := addressed(r.Request()); id != "" {
		if err := a.app.E2BRuns(r.Ctx(), id); err != nil {
			return err
		}
	}
	return r.NoContent(http.StatusNoContent)
}

// domainFor is what a client puts after a port and a sandbox's id, to get a host.
func (a *api) domainFor(r *server.Request) string {
	if a.domain != "" {
		return a.domain
	} else if _, port, err := net.SplitHostPort(r.Request().Host); err == nil {
		return net.JoinHostPort("localhost", port)
	}
	return "localhost"
}
