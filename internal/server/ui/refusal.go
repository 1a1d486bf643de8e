package ui

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/web/templates"
)

type refusalKey struct{}

// sendBack answers a form that failed with the page that it was on, where
// [templates.Form] shows it again as it was sent. With no such page it returns err.
func (rt router) sendBack(r request, err error) error {
	sent, page := r.Request().PostForm, r.Request().PostFormValue(templates.FormPage)
	if page == "" && errs.FieldOf(err) != "" && rt.server.IsRoute(http.MethodGet, r.Request().URL.EscapedPath()) {
		page = r.Request().URL.RequestURI()
	}
	address, bad := url.ParseRequestURI(page)
	if bad != nil || r.Response().Committed || r.Ctx().Err() != nil {
		return err
	}
	p := r.Explain(err)
	refusal := &templates.Refusal{
		Status: p.Status, Action: r.Request().URL.RequestURI(), Sent: sent, Field: errs.FieldOf(err), Message: p.Message, Remedy: p.Remedy,
	}
	// It passes the guard like any other request for that page.
	again := r.Request().Clone(context.WithValue(r.Ctx(), refusalKey{}, refusal))
	again.Method, again.URL, again.Body, again.ContentLength, again.Form, again.PostForm = http.MethodGet, address, http.NoBody, 0, nil, nil
	rt.server.ServeHTTP(r.Response(), again)
	return nil
}

// refusal is nil unless the page is being shown again for a form that failed.
func (r request) refusal() *templates.Refusal {
	refusal, _ := r.Ctx().Value(refusalKey{}).(*templates.Refusal)
	return refusal
}

// statusOf keeps a page that comes back with a refusal from passing for a success.
func (r request) statusOf(page int) int {
	if refusal := r.refusal(); refusal != nil {
		return refusal.Status
	}
	return page
}
