package web_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/web/templates"
)

// The mount point is also the name of one of our pages.
const mount = "/sandboxes"

// behindProxy rewrites Host, and fails the test on a request outside the mount point.
// It offers each WebSocket to sockets, for the test to cut.
func behindProxy(t *testing.T, strip bool, sockets chan<- net.Conn) func(*servertest.Options) {
	return func(opts *servertest.Options) {
		opts.Listener = servertest.Listen(t)
		var proxy http.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: opts.Listener.Addr().String()})
		}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
		if strip {
			proxy = http.StripPrefix(mount, proxy)
		}
		front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, mount+"/") {
				t.Errorf("the browser left the mount point: %s %s", r.Method, r.URL)
			}
			proxy.ServeHTTP(w, r)
		}))
		front.Config.ConnState = func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				sockets <- conn
			}
		}
		front.Start()
		t.Cleanup(front.Close)
		opts.PublicURL = front.URL + mount + "/"
	}
}

func TestPagesWorkBehindAProxy(t *testing.T) {
	for _, strip := range []bool{true, false} {
		t.Run(fmt.Sprintf("strips the path %t", strip), func(t *testing.T) {
			sockets := make(chan net.Conn, 1000)
			f := start(t, behindProxy(t, strip, sockets))
			b := f.browse("/sessions")
			mark(b)
			for len(sockets) > 0 {
				(<-sockets).Close() // With no farewell, as a proxy drops a quiet one.
			}
			key := f.working("acme", "proxied")
			b.WaitText(row(key), "Running")
			expectNoReload(t, b)
			b.Type("main [name=q]", "proxied")
			b.Wait(`location.pathname + location.search === "/sandboxes/sessions?q=proxied"`)

			b.ClickText("Work on proxied")
			b.ClickText("Pause")
			b.WaitText("#toast", "The sandbox is paused")
			b.ClickText("Reclaim…")
			b.Type("[name=reason]", "ticket 7"+kb.Enter)
			b.WaitText("#facts", "1 of 1 done")

			session := templates.SessionPath(key)
			for _, page := range []string{
				strings.TrimPrefix(b.URL(), f.PublicURL()), "/", "/sessions", "/sandboxes", "/plans", "/events", "/providers", "/audit", "/access",
				session, session + "/commands", session + "/archives", session + "/files?path=/workspace/notes.txt",
			} {
				if status := b.Open(f.PublicURL() + page); status != http.StatusOK {
					t.Errorf("%s: status %d", page, status)
				}
				if outside := browsertest.Eval[[]string](b, `[...document.querySelectorAll("*")].flatMap(e =>
					["href", "src", "action", "hx-get", "hx-ws:connect"].map(name => e.getAttribute(name))
				).filter(to => to && !to.startsWith("#") && !to.startsWith("/sandboxes/"))`); len(outside) > 0 {
					t.Errorf("%s points outside the mount point: %q", page, outside)
				}
			}
			b.Open(f.PublicURL() + "/")
			b.ClickText("Fleet")
			b.WaitText("h1", "Sandboxes")

			elsewhere := f.Admin.At(f.PublicURL()).With("Origin", "https://elsewhere.example")
			elsewhere.Form("/scans").Want(http.StatusForbidden)
			if _, status := elsewhere.Dial("/?after=0"); status != http.StatusForbidden {
				t.Errorf("a socket from another origin got status %d", status)
			}
		})
	}
}
