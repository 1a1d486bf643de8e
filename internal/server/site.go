package server

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/labstack/echo/v4"
)

// site is the server as browsers see it.
type site struct {
	// origin is as a browser writes it, such as "https://ops.example.com".
	origin string
	// base is "" or a path such as "/sandboxes". Routes never include it.
	base string
}

// plainPath needs no escaping in a link or a cookie.
var plainPath = regexp.MustCompile(`^[A-Za-z0-9._~/-]*$`)

func parseSite(publicURL string) (site, error) {
	u, err := url.Parse(publicURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return site{}, fmt.Errorf("--public-url must be like https://ops.example.com/sandboxes, not %q", publicURL)
	}
	if !plainPath.MatchString(u.Path) {
		return site{}, fmt.Errorf("--public-url: the path %q may hold only letters, digits and . _ ~ - /", u.Path)
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return site{origin: u.Scheme + "://" + host, base: strings.TrimSuffix(path.Clean("/"+u.Path), "/")}, nil
}

func (s site) publicURL() string { return s.origin + s.base }

func (s site) isHTTPS() bool { return strings.HasPrefix(s.origin, "https:") }

// belowBase strips the base path, unless the proxy already has. A path that is a
// route as it stands is left alone: the base may be the name of one of our pages.
func (s *Server) belowBase(r *http.Request) *http.Request {
	rest, found := strings.CutPrefix(r.URL.Path, s.base)
	if s.base == "" || !found || rest != "" && rest[0] != '/' || s.isRoute(r.Method, echo.GetPath(r)) {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = "/"+strings.TrimPrefix(rest, "/"), strings.TrimPrefix(r.URL.RawPath, s.base)
	return r
}

func (s *Server) isRoute(method, path string) bool {
	probe := s.echo.NewContext(nil, nil)
	s.echo.Router().Find(method, path, probe)
	return probe.Path() != "" && probe.Path() != "/*"
}

// addressBehind believes X-Forwarded-For only as far as trusted proxies wrote it.
func addressBehind(proxies []netip.Prefix) echo.IPExtractor {
	if len(proxies) == 0 {
		return echo.ExtractIPDirect()
	}
	trust := []echo.TrustOption{echo.TrustLoopback(false), echo.TrustLinkLocal(false), echo.TrustPrivateNet(false)}
	for _, proxy := range proxies {
		network := net.IPNet{IP: proxy.Masked().Addr().AsSlice(), Mask: net.CIDRMask(proxy.Bits(), proxy.Addr().BitLen())}
		trust = append(trust, echo.TrustIPRange(&network))
	}
	return echo.ExtractIPFromXFFHeader(trust...)
}

// pagePolicy lets a page use our own files and nothing else, and nothing inline.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self'; " +
	"connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// protect sets the headers that every response starts with.
func protect(h http.Header) {
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// localPath returns a path that a form or a link asked to go to, or "/" if it
// could lead to another site.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}
