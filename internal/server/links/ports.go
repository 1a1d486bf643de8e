package links

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
)

// localDomain needs no DNS: browsers and curl take every name below it for the loopback.
const localDomain = "localhost"

// PortURL gives each link an origin of its own, so that what it serves can reach
// neither the dashboard's pages nor another link's.
func PortURL(ctx context.Context, site server.Site, port uint16, secret auth.Secret) string {
	public, _ := url.Parse(site.Origin) // It was checked at the start.
	scheme, domain, at := public.Scheme, site.PreviewDomain, public.Port()
	if domain == "" {
		domain = localDomain
		// A public address on this machine may be a port that is forwarded to the listener.
		local := public.Hostname() == localDomain || net.ParseIP(public.Hostname()).IsLoopback()
		if listener, ok := ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && (!local || scheme != "http") {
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
		noticeOf(err).Send(w, r)
		return
	}
	watched, release := shared.Watch(r.Context())
	defer release()
	r = r.WithContext(watched)
	fail := func(w http.ResponseWriter, err error) { noticeOf(err).Send(w, r) }
	if shared.Wakes() {
		fail = func(w http.ResponseWriter, err error) { noticeForUser(err, shared.IsStarting(watched)).Send(w, r) }
		if err := wake(r, shared); err != nil {
			fail(w, err)
			return
		}
	}
	p.server.Proxy(server.Upstream{Dial: shared.Dial, Port: port, Fail: fail}).ServeHTTP(w, r)
}

// How long a person looks at a blank page, and how long a program waits, for a sandbox that is starting.
const (
	pagePatience    = time.Second
	programPatience = time.Minute
)

var errStarting = errors.New("the sandbox is still starting")

// wake leaves the start to go on when it stops waiting.
func wake(r *http.Request, shared app.Shared) error {
	patience := programPatience
	if server.WantsPage(r) {
		patience = pagePatience
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	err := shared.Wake(ctx)
	if err != nil && ctx.Err() != nil && r.Context().Err() == nil {
		return errStarting
	}
	return err
}
