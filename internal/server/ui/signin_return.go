package ui

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
)

// downloads end the routes that give a file, and leave the browser where it was.
var downloads = []string{"export", "download", "zip", "cast"}

// toSignIn sends a person to sign in, and then back to a page.
func (r request) toSignIn() error {
	query, next, from := url.Values{}, r.Request().URL.RequestURI(), r.cameFrom()
	if r.Request().Method != http.MethodGet || from != "" && slices.Contains(downloads, path.Base(r.Path())) {
		next = from
	}
	if next != "" && next != "/" {
		query.Set("next", next)
	}
	// A browser drops the cookie when it expires, but only someone signed in has been on our pages.
	if r.HadSignIn() || from != "" {
		query.Set("ended", "1")
	}
	return r.redirect((&url.URL{Path: auth.SignInPath, RawQuery: query.Encode()}).String())
}

// cameFrom is the page of ours, without the base, that the request was made on, or "".
func (r request) cameFrom() string {
	from, err := url.Parse(r.Request().Referer())
	if err != nil || from.Host != r.Request().Host && from.Scheme+"://"+from.Host != r.Site.Origin {
		return ""
	}
	page, ours := strings.CutPrefix(from.RequestURI(), r.Site.Base+"/")
	if page = "/" + page; !ours || strings.HasPrefix(page, auth.SignInPath) {
		return ""
	}
	return page
}
