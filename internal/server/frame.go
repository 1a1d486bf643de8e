package server

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/web/static"
	"github.com/sandboard/sandboard/web/templates"
)

func (s *Server) frameRoutes() {
	s.get("/static/:name", auth.Anyone, func(c *call) error {
		static.Handler().ServeHTTP(c.Response(), c.Request())
		return nil
	})
}

// pageContext is what every component is rendered with.
func (s *Server) pageContext(c *call) context.Context {
	return templates.WithFrame(c.ctx(), templates.Frame{
		Base: s.base, Path: c.Request().URL.EscapedPath(), Query: c.QueryParams(), Now: s.core.Now(),
		Version: s.version, Deployment: s.core.Deployment(),
	})
}

func (s *Server) errorPage(c *call, p *problem) error {
	return c.html(p.Status, templates.ErrorPage(p.Status, p.Message, p.Remedy))
}
