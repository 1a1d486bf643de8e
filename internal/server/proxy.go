package server

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
)

// Upstream is a web server in a sandbox.
type Upstream struct {
	Dial func(context.Context) (net.Conn, error)
	// Host, if set, replaces the visitor's.
	Host string
	// Fail answers a visitor whom it did not.
	Fail func(http.ResponseWriter, error)
}

// Proxy passes requests on to a web server in a sandbox, which is not trusted.
func (s *Server) Proxy(to Upstream) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, stop := s.UntilClosing(r.Context())
		defer stop()
		proxy := httputil.ReverseProxy{
			// A connection is never used twice, since the session's sandbox may have changed.
			Transport: &http.Transport{
				DialContext:       func(context.Context, string, string) (net.Conn, error) { return to.Dial(ctx) },
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 256 << 10, ResponseHeaderTimeout: 5 * time.Minute,
			},
			Rewrite: func(r *httputil.ProxyRequest) {
				s.rewrite(r)
				r.Out.Host = cmp.Or(to.Host, r.Out.Host)
			},
			ModifyResponse: confine, FlushInterval: -1, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				s.log.Debug("a sandbox's port did not answer", "error", errs.ForLog(err))
				w.Header().Set("Cache-Control", "no-store")
				to.Fail(w, err)
			},
		}
		proxy.ServeHTTP(w, r.WithContext(ctx))
	})
}

// rewrite keeps the Host, which an app's redirects and origin checks rest on, and
// drops any credential of ours that a client sends here by mistake.
func (s *Server) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host = "http", "localhost"
	r.Out.Header.Set("X-Forwarded-Host", r.In.Host)
	r.Out.Header.Set("X-Forwarded-Proto", "http")
	if s.Site.PreviewDomain != "" && strings.HasPrefix(s.Site.Origin, "https:") {
		r.Out.Header.Set("X-Forwarded-Proto", "https")
	}
	for _, value := range r.In.Header.Values("Authorization") {
		if _, token, _ := strings.Cut(value, " "); s.app.IsCredential(auth.Secret(strings.TrimSpace(token))) {
			r.Out.Header.Del("Authorization")
		}
	}
	if s.app.IsCredential(auth.Secret(r.In.Header.Get("X-API-Key"))) {
		r.Out.Header.Del("X-API-Key")
	}
	r.Out.Header.Del("Cookie")
	// By hand, because net/http drops the cookies of an app that it finds ill-formed.
	cookies := strings.Split(strings.Join(r.In.Header.Values("Cookie"), ";"), ";")
	if cookies = slices.DeleteFunc(cookies, isOurCookie); strings.Join(cookies, "") != "" {
		r.Out.Header.Set("Cookie", strings.TrimSpace(strings.Join(cookies, ";")))
	}
}

var cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=[^;]*`)

// confine keeps an answer's effects to its own host.
func confine(answer *http.Response) error {
	for i, cookie := range answer.Header["Set-Cookie"] {
		answer.Header["Set-Cookie"][i] = cookieDomain.ReplaceAllString(cookie, "")
	}
	answer.Header.Del("Clear-Site-Data")                // It clears the cookies of sibling hosts too.
	answer.Header.Set("Referrer-Policy", "same-origin") // The host is the secret.
	return nil
}
