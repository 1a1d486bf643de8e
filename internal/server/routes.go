package server

import (
	"net/http"
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
)

// Handler answers a request that the guard has let through. An error that it
// returns becomes a problem document or an error page.
type Handler func(*Request) error

// Route is an address, and what it asks of callers.
type Route struct {
	Method, Path string
	// Right turns a caller away before the body is read. Package app checks again
	// at each thing that the handler asks for.
	Right auth.Right
	// Session sets [Request.Session] from :tenant and :id in the path.
	Session bool
	// Upload lifts the limit on the size of the body, which the handler streams.
	Upload bool
}

// Handle is the only way to add a route.
func (s *Server) Handle(route Route, h Handler) {
	s.routes = append(s.routes, route)
	s.echo.Add(route.Method, route.Path, s.guarded(route, h))
}

const codeMethodNotAllowed errs.Code = "method_not_allowed"

func (s *Server) noRoute(r *Request) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if s.IsRoute(method, r.Request().URL.EscapedPath()) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return errNoRoute
	}
	r.Response().Header().Set("Allow", strings.Join(allowed, ", "))
	return errs.Errorf(codeMethodNotAllowed, "this address takes %s, not %s", strings.Join(allowed, " or "), r.Request().Method)
}

var errNoRoute = errs.Errorf(errs.CodeNotFound, "there is nothing at this address").WithRemedy("Check it for a typing mistake.")
