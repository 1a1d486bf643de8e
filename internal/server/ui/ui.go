// Package ui serves the dashboard's pages and forms. A handler asks package app for
// what a page shows, and gives that to a template.
package ui

import (
	"net/http"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/static"
)

// Register adds the pages to a server. The demo is nil on a real one.
func Register(s *server.Server, sockets *live.Live, demo Demo) {
	rt := router{server: s, live: sockets, demo: demo}
	s.ErrorPage = func(r *server.Request, p server.Problem) error { return rt.wrap(r).errorPage(p) }
	rt.get("/static/:name", auth.Anyone, func(r request) error {
		static.Handler().ServeHTTP(r.Response(), r.Request())
		return nil
	})
	fleetRoutes(rt)
	listRoutes(rt)
	failureRoutes(rt)
	sessionRoutes(rt.ofSession())
	files := filePages{newSlots(), newSlots()}
	fileRoutes(rt.ofSession(), files)
	checkpointRoutes(rt.ofSession(), files)
	rewindRoutes(rt.ofSession())
	commandRoutes(rt.ofSession())
	terminalRoutes(rt.ofSession())
	planRoutes(rt)
	suspensionRoutes(rt)
	tenantRoutes(rt)
	serviceRoutes(rt)
	signInRoutes(rt)
	accessRoutes(rt)
	auditRoutes(rt)
	if demo != nil {
		demoRoutes(rt)
	}
}

type handler func(request) error

type router struct {
	server *server.Server
	live   *live.Live
	demo   Demo
	// session puts the routes below a session's path.
	session bool
}

func (rt router) ofSession() router {
	rt.session = true
	return rt
}

func (rt router) wrap(r *server.Request) request {
	return request{base: r, live: rt.live, demo: rt.demo}
}

func (rt router) handle(method, path string, right auth.Right, h handler) {
	if rt.session {
		path = "/sessions/:tenant/:id" + path
	}
	route := server.Route{Method: method, Path: path, Right: right, Session: rt.session}
	rt.server.Handle(route, func(r *server.Request) error { return h(rt.wrap(r)) })
}

func (rt router) get(path string, right auth.Right, h handler) {
	rt.handle(http.MethodGet, path, right, h)
}

func (rt router) post(path string, right auth.Right, h handler) {
	rt.handle(http.MethodPost, path, right, func(r request) error {
		if err := r.ParseForm(); err != nil {
			return err
		}
		if err := h(r); err != nil {
			return rt.sendBack(r, err)
		}
		return nil
	})
}

// livePage registers a page that follows events. Its socket has the page's own
// address, and so passes the same guard.
func (rt router) livePage(path string, right auth.Right, page live.Page) {
	rt.get(path, right, func(r request) error { return r.serveLive(page) })
}
