// Package templates renders the dashboard's pages. It does no I/O: a handler
// gathers what a page shows, and puts a [Frame] and the caller in the context.
package templates

import (
	"context"
	"net/url"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/web/static"
)

// Frame is what every page needs to know about its request.
type Frame struct {
	// Base is the path that the dashboard is mounted under: "" or such as "/sandboxes".
	Base string
	// Path is the request's escaped path below Base, and Query its parameters.
	Path  string
	Query url.Values
	Now   time.Time
	// Seq is the latest event from before the page's data was read.
	Seq        int64
	Version    string
	Deployment fleet.Deployment
	// Notice confirms what the previous request did.
	Notice string
	Demo   *DemoBar
	// Refusal is the form, if any, for which the page is shown again.
	Refusal *Refusal
	// Reason is the one that the viewer gave for looking into the page's session.
	Reason string
	// Address is what the browser should reload, if this page answers a form.
	Address string
}

// DemoBar is the banner over sample data.
type DemoBar struct {
	// Tour is nil while its links would lead the viewer nowhere.
	Tour     []DemoItem
	Troubles []DemoItem
	// Stop is the stop of the tour that the viewer is at, from 1, or else 0.
	Stop int
	// Caused is the trouble that the viewer has just caused, with its repair.
	Caused *DemoItem
	// MayReturn means that the browser has been signed in before.
	MayReturn bool
}

// DemoItem is a stop of the tour, or a role or a kind of trouble, whose Target is its id.
type DemoItem struct{ Title, Text, Target string }

// Page describes a page to [Layout].
type Page struct {
	Title   string
	Section Section
	// Live opens a socket, which keeps the page's live regions up to date.
	Live bool
	// Fluid uses the whole width of the window.
	Fluid bool
	// OwnSearch leaves out the search box of the top bar.
	OwnSearch bool
	// Terminal loads xterm.js, which no other page needs.
	Terminal bool
}

type frameKey struct{}

// WithFrame returns the context to render a page with.
func WithFrame(ctx context.Context, frame Frame) context.Context {
	return context.WithValue(ctx, frameKey{}, &frame)
}

func frameOf(ctx context.Context) *Frame {
	if frame, ok := ctx.Value(frameKey{}).(*Frame); ok {
		return frame
	}
	return &Frame{Now: time.Now()}
}

func can(ctx context.Context, right auth.Right) bool { return auth.From(ctx).Can(right) }

// Href returns the URL of a path, with parameters given as pairs of name and
// value. A pair with an empty value is left out.
func Href(ctx context.Context, path string, pairs ...string) string {
	return frameOf(ctx).Base + withQuery(path, url.Values{}, pairs)
}

// Here returns the current URL with some parameters changed, back on the first
// page unless they set the cursor.
func Here(ctx context.Context, pairs ...string) string {
	frame := frameOf(ctx)
	query := url.Values{}
	for name, values := range frame.Query {
		if name != "cursor" && values[0] != "" {
			query[name] = values
		}
	}
	return frame.Base + withQuery(frame.Path, query, pairs)
}

// CurrentPath is the request's path and query without the base, for a form to return to.
func CurrentPath(ctx context.Context) string {
	frame := frameOf(ctx)
	return withQuery(frame.Path, frame.Query, nil)
}

func withQuery(path string, query url.Values, pairs []string) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] == "" {
			query.Del(pairs[i])
		} else {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// SessionPath is the path of a session's page, without the base.
func SessionPath(key fleet.SessionKey) string {
	return "/sessions/" + url.PathEscape(string(key.Tenant)) + "/" + url.PathEscape(string(key.ID))
}

// PlanPath is the path of a plan's page, without the base.
func PlanPath(id fleet.PlanID) string { return "/plans/" + url.PathEscape(string(id)) }

func assetHref(ctx context.Context, name string) string {
	return Href(ctx, "/static/"+name, "v", static.Version(name))
}
