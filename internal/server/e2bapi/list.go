package e2bapi

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func list(r *server.Request, tenant app.E2B) error {
	paging, pagingErr := pagingOf(r)
	labels, labelsErr := parseMetadata(r.QueryParams()["metadata"])
	keep, keepErr := parseFilter(r)
	order := r.QueryParam("order")
	if !slices.Contains([]string{"", "asc", "desc"}, order) {
		return errs.Invalid("order must be asc or desc")
	} else if err := cmp.Or(pagingErr, labelsErr, keepErr); err != nil {
		return err
	}
	page, err := tenant.List(r.Ctx(), db.E2BQuery{Labels: labels, Keep: keep, OldestFirst: order == "asc", Paging: paging})
	if err != nil {
		return err
	}
	return sendSandboxes(r, page)
}

// listRunning is the list of older clients, which has no pages.
func listRunning(r *server.Request, tenant app.E2B) error {
	labels, err := parseMetadata(r.QueryParams()["metadata"])
	if err != nil {
		return err
	}
	page, err := tenant.List(r.Ctx(), db.E2BQuery{Labels: labels, Keep: func(s fleet.Session) bool { return !s.E2B.Paused }, Paging: db.Paging{Limit: db.MaxLimit}})
	if err != nil {
		return err
	} else if page.Next != "" {
		return errs.Errorf(errs.CodeTooLarge, "more than %d sandboxes match", db.MaxLimit).WithRemedy("Use GET /v2/sandboxes, which has pages.")
	}
	return sendSandboxes(r, page)
}

func sendSandboxes(r *server.Request, page db.Page[app.E2BSandbox]) error {
	shown := db.Page[sandboxJSON]{Next: page.Next}
	for _, found := range page.Items {
		item, err := showSandbox(found)
		if err != nil {
			return err
		}
		shown.Items = append(shown.Items, item)
	}
	return sendPage(r, shown, func(item sandboxJSON) sandboxJSON { return item })
}

func parseFilter(r *server.Request) (func(fleet.Session) bool, error) {
	var states []state
	for name := range strings.FieldsFuncSeq(strings.Join(r.QueryParams()["state"], ","), func(r rune) bool { return r == ',' }) {
		if states = append(states, state(name)); state(name) != running && state(name) != paused {
			return nil, errs.Invalid("state must be running or paused, not %.50q", name)
		}
	}
	var after time.Time
	if given := r.QueryParam("startedAfter"); given != "" && after.UnmarshalText([]byte(given)) != nil {
		return nil, errs.Invalid("startedAfter must be a time like 2026-01-31T12:00:00Z")
	}
	template := r.QueryParam("template")
	return func(s fleet.Session) bool {
		return (states == nil || slices.Contains(states, stateOf(s))) && !s.E2B.Started.Before(after) && cmp.Or(template, s.E2B.Template) == s.E2B.Template
	}, nil
}

// parseMetadata undoes the two layers of escapes that E2B expects within the query's own.
func parseMetadata(filters []string) (sandbox.Labels, error) {
	labels := sandbox.Labels{}
	for _, filter := range filters {
		inner, err := url.QueryUnescape(filter)
		for pair := range strings.FieldsFuncSeq(inner, func(r rune) bool { return r == '&' }) {
			rawName, rawValue, paired := strings.Cut(pair, "=")
			name, nameErr := url.QueryUnescape(rawName)
			value, valueErr := url.QueryUnescape(rawValue)
			if labels[name], err = value, cmp.Or(err, nameErr, valueErr); !paired {
				return nil, errs.Invalid("metadata must be pairs like key=value, with & between")
			}
		}
		if err != nil {
			return nil, errs.Invalid("metadata cannot be read: %w", err).WithRemedy("Escape each key and value twice, and then the whole.")
		}
	}
	return labels, nil
}
