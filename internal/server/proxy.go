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
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
)

// Upstream is a web server in a sandbox.
type Upstream struct {
	Dial func(context.Context) (net.Conn, error)
	Port uint16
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
		var transport http.RoundTripper = &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) { return to.Dial(ctx) },
			// A connection is never used twice, since the session's sandbox may have changed.
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 256 << 10,
			ResponseHeaderTimeout:  5 * time.Minute,
		}
		if to.Host == "" {
			transport = devServerTransport{next: transport, port: to.Port, picky: &s.pickyHosts}
		}
		proxy := httputil.ReverseProxy{
			Transport: transport,
			Rewrite: func(r *httputil.ProxyRequest) {
				s.rewrite(r)
				r.Out.Host = cmp.Or(to.Host, r.Out.Host)
			},
			ModifyResponse: func(answer *http.Response) error {
				confine(answer)
				keepOnOrigin(answer, to.Port)
				return nil
			},
			FlushInterval: -1,
			ErrorLog:      slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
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
	keepTarget(r)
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

// keepTarget sends the path and the query as the visitor wrote them. net/http would sort the one and escape the other.
func keepTarget(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	// An opaque path that begins with two slashes would be taken for a host.
	if path, _, _ := strings.Cut(r.In.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path
	}
}

var loopbackURL = regexp.MustCompile(`(?i)^https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(?::([0-9]+))?(?:/|$|([?#]))`)

// keepOnOrigin mends a redirect to the app's own address in the sandbox, which to a visitor is their own machine.
func keepOnOrigin(answer *http.Response, port uint16) {
	location := answer.Header.Get("Location")
	found := loopbackURL.FindStringSubmatch(location)
	if found == nil || cmp.Or(found[1], "80") != strconv.Itoa(int(port)) {
		return
	}
	sent := answer.Request.Header
	origin := sent.Get("X-Forwarded-Proto") + "://" + sent.Get("X-Forwarded-Host")
	answer.Header.Set("Location", origin+"/"+found[2]+location[len(found[0]):])
}

var cookieDomain = regexp.MustCompile(`(?i);\s*domain\s*=[^;]*`)

// confine keeps an answer's effects to its own host.
func confine(answer *http.Response) {
	for i, cookie := range answer.Header["Set-Cookie"] {
		answer.Header["Set-Cookie"][i] = cookieDomain.ReplaceAllString(cookie, "")
	}
	answer.Header.Del("Clear-Site-Data")                // It clears the cookies of sibling hosts too.
	answer.Header.Set("Referrer-Policy", "same-origin") // The host is the secret.
}
