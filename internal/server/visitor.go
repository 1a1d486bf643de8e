package server

import (
	"html/template"
	"net/http"
	"strconv"
	"strings"
)

// VisitorNotice stands in for a sandbox's web app. It names no session and no product, since a visitor may be a stranger to both.
type VisitorNotice struct {
	Status int
	Title  string
	Text   string
	// RetrySeconds, if set, is when the page reloads itself.
	RetrySeconds int
}

var visitorPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{{.Title}}</title>
<style>
body { display: grid; place-items: center; min-height: 90vh; margin: 0 1.5rem; font: 1rem/1.5 system-ui, sans-serif; text-align: center }
h1 { margin: 0; font-size: 1.375rem; font-weight: 600 }
p { max-width: 28rem; margin: .5rem 0 0; opacity: .75 }
</style>
<main><h1>{{.Title}}</h1><p>{{.Text}}</p></main>
</html>
`))

// WantsPage reports whether a person's browser is opening the address.
func WantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// Send answers with a page, or to a program with the text alone.
func (n VisitorNotice) Send(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	if n.RetrySeconds > 0 {
		header.Set("Retry-After", strconv.Itoa(n.RetrySeconds))
		header.Set("Refresh", strconv.Itoa(n.RetrySeconds))
	}
	if !WantsPage(r) {
		http.Error(w, n.Text, n.Status)
		return
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(n.Status)
	_ = visitorPage.Execute(w, n) // The visitor has left.
}
