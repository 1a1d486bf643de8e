package server

import (
	"context"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/web/static"
	"github.com/sandboard/sandboard/web/templates"
)

func (s *Server) frameRoutes() {
	s.get("/static/:name", auth.Anyone, func(c *call) error {
		static.Handler().ServeHTTP(c.Response(), c.Request())
		return nil
	})
	if s.demo != nil {
		s.post("/demo/trouble", auth.Manage, s.causeTrouble)
	}
}

// frame holds what is the same for all who ask for an address.
func (s *Server) frame(c *call) templates.Frame {
	return templates.Frame{
		Base: s.base, Path: c.Request().URL.EscapedPath(), Query: c.QueryParams(), Now: s.core.Now(),
		Version: s.version, Deployment: s.core.Deployment(),
	}
}

// pageContext is what every answer is rendered with.
func (s *Server) pageContext(c *call) context.Context {
	frame := s.frame(c)
	frame.Notice, frame.Demo = c.takeNotice(), s.demoBar(c)
	frame.Seq, _ = c.Get(seqKey).(int64)
	return templates.WithFrame(c.ctx(), frame)
}

func (s *Server) errorPage(c *call, p *problem) error {
	return c.html(p.Status, templates.ErrorPage(p.Status, p.Message, p.Remedy))
}

// demoBar keeps the tour from those with only some tenants, because it names others.
func (s *Server) demoBar(c *call) *templates.DemoBar {
	if s.demo == nil {
		return nil
	}
	bar := &templates.DemoBar{}
	if c.who.Scope.All {
		for _, step := range s.demo.Tour() {
			bar.Tour = append(bar.Tour, templates.DemoItem{Title: step.Title, Text: step.Text, Target: step.Path})
		}
		if stop := c.tourStop(); stop > 0 && stop <= len(bar.Tour) {
			bar.Stop = stop
		}
	}
	if c.who.Can(auth.Manage) {
		for _, trouble := range s.demo.Troubles() {
			bar.Troubles = append(bar.Troubles, templates.DemoItem{Title: trouble.Label, Text: trouble.Text, Target: trouble.ID})
		}
	}
	return bar
}

// tourStop remembers the stop that a link named, while the viewer looks around.
func (c *call) tourStop() int {
	stop := c.QueryParam("tour")
	if stop != "" && !c.isRefresh() {
		n, _ := strconv.Atoi(stop) // Anything but a number ends the tour.
		c.setCookie(tourCookie, strconv.Itoa(n), time.Hour)
	} else if cookie, err := c.Cookie(c.site.cookieName(tourCookie)); err == nil {
		stop = cookie.Value
	}
	n, _ := strconv.Atoi(stop)
	return n
}

// isRefresh reports whether a live page is fetching itself, maybe in another tab.
func (c *call) isRefresh() bool { return c.Request().Header.Get("Sandboard-Refresh") != "" }

func (s *Server) causeTrouble(c *call) error {
	path, err := s.demo.Cause(c.ctx(), c.FormValue("trouble"))
	if err != nil {
		return err
	}
	return c.done("trouble", path)
}

const (
	noticeCookie = "sandboard_notice"
	tourCookie   = "sandboard_tour"
)

// The cookie holds only a key to these, so nobody can put words on a page with it.
var notices = map[string]string{
	"revoke-token":  "The token is revoked.",
	"revoke-link":   "The link is withdrawn.",
	"revoke-signin": "That browser is signed out.",
	"remove-person": "They are removed, and signed out everywhere.",

	"pause":     "The sandbox is paused.",
	"resume":    "The sandbox is running.",
	"wake":      "The sandbox is awake, and will pause again.",
	"end":       "The session has ended.",
	"hold":      "The session is on hold.",
	"lift-hold": "The hold is lifted.",
	"restore":   "The archive is restored.",
	"purge":     "The archives are purged.",
	"scan":      "The scan has finished.",
	"trouble":   "There is new trouble. This page shows it.",
}

// done sends the browser to a page, which confirms the action.
func (c *call) done(notice, path string) error {
	c.setCookie(noticeCookie, notice, time.Minute)
	return c.redirect(path)
}

func (c *call) takeNotice() string {
	cookie, err := c.Cookie(c.site.cookieName(noticeCookie))
	if err != nil || c.isRefresh() {
		return ""
	}
	c.setCookie(noticeCookie, "", 0)
	return notices[cookie.Value]
}
