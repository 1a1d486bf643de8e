package links

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
)

// localDomain needs no DNS: browsers and curl take every name below it for the loopback.
const localDomain = "localhost"

// PortURL gives each link an origin of its own, so that what it serves can reach
// neither the dashboard's pages nor another link's.
func PortURL(r *server.Request, port uint16, secret auth.Secret) string {
	public, _ := url.Parse(r.Site.Origin) // It was checked at the start.
	scheme, domain, at := public.Scheme, r.Site.PreviewDomain, public.Port()
	if domain == "" {
		domain = localDomain
		// A public address on this machine may be a port that is forwarded to the listener.
		local := public.Hostname() == localDomain || net.ParseIP(public.Hostname()).IsLoopback()
		if listener, ok := r.Ctx().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && (!local || scheme != "http") {
			scheme, at = "http", strconv.Itoa(listener.Port)
		}
	}
	if at != "" && !strings.Contains(domain, ":") {
		domain += ":" + at
	}
	return fmt.Sprintf("%s://%d-%s.%s/", scheme, port, secret, domain)
}

var portHost = regexp.MustCompile(`^([1-9][0-9]{0,4})-([a-z0-9]{20,57})\.([^:]+?)\.?(:[0-9]+)?$`)

// ports passes requests on to web servers in sandboxes.
type ports struct {
	server *server.Server
	app    *app.App
}

// handlerFor returns nil for a host that is not a link's.
func (p ports) handlerFor(r *http.Request) http.Handler {
	domain, _, _ := strings.Cut(cmp.Or(p.server.Site.PreviewDomain, localDomain), ":")
	parts := portHost.FindStringSubmatch(strings.ToLower(r.Host))
	if parts == nil || parts[3] != domain {
		return nil
	}
	port, _ := strconv.ParseUint(parts[1], 10, 16) // One out of range gives a port that the link is not for.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, auth.Secret(parts[2]), uint16(port)) })
}

func (p ports) serve(w http.ResponseWriter, r *http.Request, secret auth.Secret, port uint16) {
	shared, err := p.app.Shared(r.Context(), secret, port)
	if err != nil {
		w.Header().Set("Cache-Control", "no-store")
		fail(w, err)
		return
	}
	watched, release := shared.Watch(r.Context())
	defer release()
	p.server.Proxy(server.Upstream{Dial: shared.Dial, Fail: fail}).ServeHTTP(w, r.WithContext(watched))
}

// fail names no session, since a visitor may be a stranger to it.
func fail(w http.ResponseWriter, err error) {
	status, text := http.StatusBadGateway, "Nothing answers on this port of the sandbox. Its web server may have stopped, or not have started yet."
	switch errs.CodeOf(err) {
	case errs.CodeNotFound:
		status, text = http.StatusNotFound, "This link has expired, was withdrawn, or never existed. Ask for a new one."
	case errs.CodeSandboxPaused, errs.CodeNoLiveSandbox:
		status, text = http.StatusServiceUnavailable, "The sandbox is not running, and a link does not wake it. Use the session, and then reload."
	case errs.CodeSessionEnded:
		status, text = http.StatusGone, "The session has ended."
	}
	http.Error(w, text, status)
}
