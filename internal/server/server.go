// Package server is what every way in over HTTP shares: routing, finding out who
// calls, limits on bodies, and errors. The packages below it add the routes.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
)

// shutdownGrace is how long requests under way may take to finish.
const shutdownGrace = 5 * time.Second

// Options configure a [Server].
type Options struct {
	App *app.App
	// PublicURL is where browsers reach the server. Its path, if it has one, comes
	// before every link. A proxy may pass that path on, or strip it.
	PublicURL string
	// PreviewDomain has the links to ports below it. It defaults to localhost.
	PreviewDomain string
	// TrustedProxies may say where a request came from, in X-Forwarded-For.
	TrustedProxies []netip.Prefix
	Logger         *slog.Logger
	Version        string
}

// Server is an [http.Handler] for all of Sandboard.
type Server struct {
	Site Site
	// ErrorPage shows a problem to a person. Without one, they get JSON.
	ErrorPage func(*Request, Problem) error
	// OtherHosts returns the handler of a host that is not the dashboard, or nil.
	OtherHosts func(*http.Request) http.Handler

	app *app.App
	log *slog.Logger

	// protocol is nil for the dashboard's own.
	protocol  Protocol
	echo      *echo.Echo
	routes    []Route
	crossSite *http.CrossOriginProtection
	meter     *meter

	pickyHosts pickyHosts

	// ctx ends when the server closes, and takes the sockets with it.
	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex
	running sync.WaitGroup
}

// New returns a server with only the probes in place. Close it when done.
func New(opts Options) (*Server, error) {
	site, err := ParseSite(opts.PublicURL)
	if err != nil {
		return nil, err
	}
	if site.PreviewDomain, err = ParseDomain("--preview-domain", opts.PreviewDomain); err != nil {
		return nil, err
	}
	site.Version, site.Deployment = cmp.Or(opts.Version, "development"), opts.App.Deployment()
	s := &Server{
		Site:      site,
		app:       opts.App,
		log:       cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		echo:      echo.New(),
		crossSite: http.NewCrossOriginProtection(),
		meter:     newMeter(),
	}
	if err := s.crossSite.AddTrustedOrigin(site.Origin); err != nil {
		return nil, fmt.Errorf("--public-url: %w", err)
	}
	s.prepare(addressBehind(opts.TrustedProxies))
	s.Handle(Route{Method: http.MethodGet, Path: "/metrics", Right: auth.See}, s.metrics)
	return s, nil
}

func (s *Server) prepare(address echo.IPExtractor) {
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.echo.IPExtractor = address
	s.probeRoutes()
	s.echo.RouteNotFound("/*", s.guarded(Route{Right: auth.SignedIn}, s.noRoute))
}

// Protocol is another program's, with credentials and errors of its own. It takes no
// cookie, so a request from another site is no danger to it.
type Protocol interface {
	Identify(*Request) (auth.Principal, error)
	Fail(*Request, Problem) error
}

// Beside returns a server for another listener, with the same guard, log and metrics. Close it when done.
func (s *Server) Beside(protocol Protocol) *Server {
	other := &Server{Site: s.Site, app: s.app, log: s.log, protocol: protocol, echo: echo.New(), meter: s.meter}
	other.Site.Base = ""
	other.prepare(s.echo.IPExtractor)
	return other
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.OtherHosts != nil {
		if other := s.OtherHosts(r); other != nil {
			other.ServeHTTP(w, r)
			return
		}
	}
	protect(w.Header())
	s.echo.ServeHTTP(w, s.belowBase(r))
}

// Serve answers on a listener until ctx ends. Then it closes the sockets, so that
// their clients move on, and gives other requests a moment to finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	// There is no limit on a whole request: commands and transfers may take hours.
	web := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 15 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(listener) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	s.Close()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := web.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return web.Close()
}

// Close ends the sockets and waits for them. It may be repeated.
func (s *Server) Close() {
	s.closing.Lock()
	s.cancel()
	s.closing.Unlock()
	s.running.Wait()
}

// ErrClosing refuses new sockets, and ends the open ones, at a shutdown.
var ErrClosing = errs.Errorf(errs.CodeProviderUnavailable, "the server is shutting down").
	WithRemedy("Try again in a moment.")

// Track makes Close wait until done is called. The context ends when Close begins.
func (s *Server) Track() (open context.Context, done func(), err error) {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ctx.Err() != nil {
		return nil, nil, ErrClosing
	}
	s.running.Add(1)
	return s.ctx, s.running.Done, nil
}

// UntilClosing is for a request that could last for ever. Its context also ends,
// with [ErrClosing], when Close begins.
func (s *Server) UntilClosing(ctx context.Context) (context.Context, func()) {
	ctx, end := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.ctx, func() { end(ErrClosing) })
	return ctx, func() {
		stop()
		end(nil)
	}
}

// ClientAddress is the caller's address, for a request that goes through no route.
func (s *Server) ClientAddress(r *http.Request) string { return s.echo.IPExtractor(r) }

// Now returns the time by the engine's clock.
func (s *Server) Now() time.Time { return s.app.Now() }

// Logger returns the server's log.
func (s *Server) Logger() *slog.Logger { return s.log }
