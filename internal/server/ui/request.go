package ui

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

// base has a name of its own, so that the embedded field does not hide the Request method.
type base = server.Request

// request is a request for a page.
type request struct {
	*base
	live *live.Live
	demo Demo
	// seq is the latest event from before a live page's data was read.
	seq int64
	// address is the page that a reload should fetch, if a form is being answered.
	address string
}

// form holds the query and the posted fields.
func (r request) form() url.Values {
	if r.Request().Form != nil {
		return r.Request().Form
	}
	return r.QueryParams()
}

func (r request) input() live.Input { return live.InputOf(r.base) }

// isRefresh reports whether a live page is fetching itself, maybe in another tab.
func (r request) isRefresh() bool { return r.Request().Header.Get("Sandboard-Refresh") != "" }

// pageContext is what every answer is rendered with.
func (r request) pageContext() context.Context {
	frame := r.input().Frame()
	frame.Notice, frame.Demo, frame.Seq = r.takeNotice(), r.demoBar(), r.seq
	frame.Refusal, frame.Address = r.refusal(), r.address
	if frame.Refusal != nil {
		frame.Address = r.Request().URL.RequestURI()
	}
	return templates.WithFrame(r.Ctx(), frame)
}

// html renders the whole component before sending any of it, so that a failure
// gives an error page and not half a page.
func (r request) html(status int, component templ.Component) error {
	var page bytes.Buffer
	if err := component.Render(r.pageContext(), &page); err != nil {
		return err
	}
	return r.HTMLBlob(r.statusOf(status), page.Bytes())
}

func (r request) serveLive(page live.Page) error {
	if live.WantsSocket(r.base) {
		return r.live.ServePage(r.base, page)
	}
	// This is noted before anything is read, so that no event falls between the page and its socket.
	r.seq = r.Caller.Events().LastSeen()
	component, err := page(r.Ctx(), r.input())
	if err != nil {
		return err
	}
	return r.html(http.StatusOK, component)
}

// errorPage sends a person who is not signed in to do so, and then back.
func (r request) errorPage(p server.Problem) error {
	if p.Code != errs.CodeUnauthorized || r.HasToken() {
		return r.html(p.Status, templates.ErrorPage(p.Status, p.Message, p.Remedy))
	}
	next := r.Request().URL.RequestURI()
	if r.Request().Method != http.MethodGet || next == "/" {
		return r.redirect(auth.SignInPath)
	}
	return r.redirect(auth.SignInPath + "?next=" + url.QueryEscape(next))
}

// redirect sends the browser to one of our own paths, given without the base.
func (r request) redirect(path string) error {
	to := r.Site.Base + localPath(path)
	if r.Request().Header.Get("HX-Request") != "" {
		r.Response().Header().Set("HX-Redirect", to)
		return r.NoContent(http.StatusNoContent)
	}
	return r.Redirect(http.StatusSeeOther, to)
}

// localPath returns a path that a form or a link asked to go to, or "/" if it
// could lead to another site.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}
