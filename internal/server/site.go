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

	"github.com/sandboard/sandboard/internal/fleet"
)

// Site is the server as browsers see it.
type Site struct {
	// Origin is as a browser writes it, such as "https://ops.example.com".
	Origin string
	// Base is "" or a path such as "/sandboxes". Routes never include it.
	Base string
	// PreviewDomain is "" or a host name, perhaps with a port.
	PreviewDomain string
	Version       string
	Deployment    fleet.Deployment
}

// plainPath needs no escaping in a link or a cookie.
var plainPath = regexp.MustCompile(`^[A-Za-z0-9._~/-]*$`)

// ParseSite checks a public URL.
func ParseSite(publicURL string) (Site, error) {
	u, err := url.Parse(publicURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return Site{}, fmt.Errorf("--public-url must be like https://ops.example.com/sandboxes, not %q", publicURL)
	}
	if !plainPath.MatchString(u.Path) {
		return Site{}, fmt.Errorf("--public-url: the path %q may hold only letters, digits and . _ ~ - /", u.Path)
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return Site{Origin: u.Scheme + "://" + host, Base: strings.TrimSuffix(path.Clean("/"+u.Path), "/")}, nil
}

var plainDomain = regexp.MustCompile(`^([a-z0-9-]+\.)*[a-z][a-z0-9-]*(:[0-9]{1,5})?$`)

// ParseDomain also takes the name as a DNS record has it, such as *.example.net.
func ParseDomain(flag, typed string) (string, error) {
	domain := strings.Trim(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(typed)), "*"), ".")
	if typed != "" && !plainDomain.MatchString(domain) {
		return "", fmt.Errorf("%s must be a host name like previews.example.net, not %q", flag, typed)
	}
	return domain, nil
}

// URL is the public address, with no trailing slash.
func (s Site) URL() string { return s.Origin + s.Base }

func (s Site) isHTTPS() bool { return strings.HasPrefix(s.Origin, "https:") }

// belowBase strips the base path, unless the proxy already has. A path that is a
// route as it stands is left alone: the base may be the name of one of our pages.
func (s *Server) belowBase(r *http.Request) *http.Request {
	rest, found := strings.CutPrefix(r.URL.Path, s.Site.Base)
	if s.Site.Base == "" || !found || rest != "" && rest[0] != '/' || s.IsRoute(r.Method, echo.GetPath(r)) {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = "/"+strings.TrimPrefix(rest, "/"), strings.TrimPrefix(r.URL.RawPath, s.Site.Base)
	return r
}

// IsRoute reports whether anything is served at a path below the base.
func (s *Server) IsRoute(method, path string) bool {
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

// AllowInlineStyles is for the terminal's page: xterm.js writes style elements.
func (r *Request) AllowInlineStyles() {
	r.Response().Header().Set("Content-Security-Policy", strings.Replace(pagePolicy, "style-src 'self'", "style-src 'self' 'unsafe-inline'", 1))
}
