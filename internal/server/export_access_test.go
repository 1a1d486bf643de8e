package server

import (
	"slices"

	"github.com/labstack/echo/v4"
)

// Routes lists all that the router knows, as "GET /path", and those of them that
// did not come through [Server.handle], and so have no rule.
func (s *Server) Routes() (all, unguarded []string) {
	for _, route := range s.echo.Routes() {
		if route.Method == echo.RouteNotFound {
			continue
		}
		name := route.Method + " " + route.Path
		all = append(all, name)
		if !slices.ContainsFunc(s.rules, func(r rule) bool { return r.Method == route.Method && r.Path == route.Path && r.Right != "" }) {
			unguarded = append(unguarded, name)
		}
	}
	slices.Sort(all)
	return all, unguarded
}
