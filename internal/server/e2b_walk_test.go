package server_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// On the E2B listener one rule covers every route but the probes: a role that may work, in its own tenants.
func TestEveryE2BRouteWithEveryRole(t *testing.T) {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	app := servertest.Start(t, servertest.Options{})
	routes, unguarded := app.E2B.Routes()
	if len(unguarded) > 0 || !slices.Contains(routes, "POST /process.Process/Start") {
		t.Fatalf("routes with no rule: %q, of %q", unguarded, routes)
	}
	type made struct{ SandboxID, EnvdAccessToken string }
	listener := app.Anonymous().At(app.E2BURL).With("Content-Type", "application/json")
	create := func(key, tenant string) made {
		body := `{"metadata": {"sandboard.tenant": "` + tenant + `"}}`
		return servertest.Decode[made](listener.With("X-API-Key", key).Do(http.MethodPost, "/v2/sandboxes", body).Want(http.StatusCreated))
	}
	hidden := create(app.Token(auth.App, hiddenMark), hiddenMark)
	call := func(c *servertest.Client, route, id string) int {
		method, path, _ := strings.Cut(route, " ")
		return c.With("E2b-Sandbox-Id", id).Do(method, strings.NewReplacer(":id", id, ":name", "absent", ":context", "absent").Replace(path), "{}").Status
	}
	routes = slices.DeleteFunc(routes, func(route string) bool {
		return slices.Contains([]string{"GET /health", "GET /healthz", "HEAD /healthz", "GET /readyz", "HEAD /readyz"}, route) ||
			strings.HasSuffix(route, " "+server.ReflectionPath)
	})
	// An upload for a build has a ticket in place of a key.
	const upload = "PUT /templates/uploads"
	routes = slices.DeleteFunc(routes, func(route string) bool { return route == upload })
	if status := call(listener.With("X-API-Key", app.Token(auth.Admin)), upload, ""); status != http.StatusForbidden {
		t.Errorf("%s: status %d with no ticket", upload, status)
	}
	// The kill comes last.
	slices.Reverse(routes)
	person := app.Person("someone", auth.Admin).At(app.E2BURL)
	for _, route := range routes {
		for _, c := range []*servertest.Client{listener, person, app.Admin.At(app.E2BURL)} {
			if status := call(c, route, hidden.SandboxID); status != http.StatusUnauthorized && status != http.StatusTooManyRequests {
				t.Errorf("%s: status %d with no key", route, status)
			}
		}
	}
	for _, w := range walkers() {
		key, may := app.Token(w.role, w.tenants...), w.role == auth.App || w.role == auth.Admin
		c, own := listener.With("X-API-Key", key), hidden
		if may {
			own = create(key, "acme")
			c = c.With("X-Access-Token", own.EnvdAccessToken)
		}
		for _, route := range routes {
			isEnvd := strings.Contains(route, " /files") || strings.Contains(route, " /process.") || strings.Contains(route, " /interpreter")
			if w.tenants != nil {
				status := call(c, route, hidden.SandboxID)
				if may && (isEnvd && status != http.StatusBadGateway || strings.Contains(route, ":id") && status != http.StatusNotFound) {
					t.Errorf("%s: status %d for another tenant's sandbox, as %s", route, status, w)
				}
			}
			status := call(c, route, own.SandboxID)
			refused := status == http.StatusForbidden || isEnvd && (status == http.StatusUnauthorized || status == http.StatusTooManyRequests)
			// A template belongs to one tenant, which a key for all of them does not name.
			namesNone := w.tenants == nil && strings.Contains(route, "/templates") && (strings.Contains(route, "/tags") || strings.Contains(route, "/builds") || strings.Contains(route, "/files") || strings.Contains(route, "/v3"))
			if refused == (may && !namesNone) || status == http.StatusInternalServerError {
				t.Errorf("%s: status %d as %s, though allowed is %v", route, status, w, may)
			}
		}
	}
	listener.With("X-API-Key", app.Token(auth.App, hiddenMark)).Get("/sandboxes/"+hidden.SandboxID).Want(http.StatusOK, `"running"`)
}
