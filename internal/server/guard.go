package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/span"
)

// guarded is all that happens around a handler, for pages, API and sockets alike.
func (s *Server) guarded(route Route, h Handler) echo.HandlerFunc {
	return func(c echo.Context) error {
		began := time.Now()
		r := &Request{
			Context: c, Site: s.Site, Caller: s.app.As(auth.Principal{}),
			app: s.app, control: http.NewResponseController(c.Response().Writer),
		}
		work := r.beginSpan(route)
		err := Recover(func() error {
			if err := s.guard(r, route); err != nil {
				return err
			}
			return h(r)
		})
		cut := err != nil && r.Response().Committed
		if err != nil && !cut {
			s.fail(r, err)
		}
		r.endSpan(work, route, err)
		s.logRequest(r, route, time.Since(began), err)
		s.meter.observe(route, r.Response().Status, time.Since(began))
		if cut {
			panic(http.ErrAbortHandler) // Half an answer must not look like a whole one.
		}
		return nil
	}
}

// Recover turns a panic into an error.
func Recover(fn func() error) (err error) {
	defer func() {
		if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // The value of a panic is never wrapped.
			err = http.ErrAbortHandler
		} else if p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

// guard finds the session before it checks the right, so that another tenant's
// session is not found, whatever the role.
func (s *Server) guard(r *Request, route Route) error {
	if route.Right != auth.Anyone {
		if err := s.identify(r); err != nil {
			return err
		}
	}
	if s.protocol == nil && s.crossSite.Check(r.Request()) != nil {
		return errCrossSite
	}
	if err := r.parseParams(); err != nil {
		return err
	}
	if route.Session {
		if err := r.findSession(); err != nil {
			return err
		}
	}
	if err := r.Caller.Require(route.Right); err != nil {
		return err
	}
	return r.limitBody(route.Upload)
}

func (r *Request) findSession() (err error) {
	if r.key, err = fleet.ParseSessionKey(r.Param("tenant"), r.Param("id")); err != nil {
		return err
	}
	session, err := r.Caller.Session(r.key)
	r.Session = session.Because(r.QueryParam("reason"))
	return err
}

// CheckOrigin keeps other sites' scripts, which could ride on the cookie, off the
// sockets. Programs send no Origin.
func (r *Request) CheckOrigin() error {
	origin := r.Request().Header.Get("Origin")
	u, err := url.Parse(origin)
	if origin == "" || origin == r.Site.Origin || err == nil && strings.EqualFold(u.Host, r.Request().Host) {
		return nil
	}
	return errCrossSite
}

// CheckOwnLink is for a GET that acts, which another site's page must not lead to.
func (r *Request) CheckOwnLink() error {
	if site := r.Request().Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return errs.Errorf(errs.CodeForbidden, "this link came from another site").WithRemedy("Use the one on the session's page.")
	}
	return nil
}

var errCrossSite = errs.Errorf(errs.CodeForbidden, "this request came from another site").
	WithRemedy("If it did not, set --public-url to the address that the browser uses.")

// identify sets the caller. A bearer token, if there is one, is all that counts.
// Other schemes are ignored: they are for a proxy in front.
func (s *Server) identify(r *Request) (err error) {
	var who auth.Principal
	if s.protocol != nil {
		who, err = s.protocol.Identify(r)
	} else if token, ok := bearerToken(r.Request()); ok {
		who, err = r.Authenticator().Bearer(r.Ctx(), token, r.RealIP())
	} else if cookie, ok := r.ReadCookie(r.Site.signInCookie()); ok {
		who, err = r.Authenticator().Cookie(r.Ctx(), auth.Secret(cookie), r.RealIP())
	}
	r.Caller = r.app.As(who)
	r.SetRequest(r.Request().WithContext(auth.With(r.Ctx(), who)))
	return cmp.Or(err, r.Caller.Require(auth.SignedIn))
}

func bearerToken(r *http.Request) (auth.Secret, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return auth.Secret(strings.TrimSpace(token)), strings.EqualFold(scheme, "Bearer")
}

// parseParams undoes two habits of the router: it leaves parameters escaped, and
// lets the last one take the rest of the path.
func (r *Request) parseParams() error {
	target, values := r.Request().URL, r.ParamValues()
	if _, err := url.ParseQuery(target.RawQuery); err != nil {
		return errs.Invalid("the query cannot be read: %w", err).WithRemedy("Percent-encode each value, % and ; included.")
	}
	for i, name := range r.ParamNames() {
		if name != "*" && strings.Contains(values[i], "/") {
			return errNoRoute
		}
		if plain, err := url.PathUnescape(values[i]); err == nil && target.RawPath != "" {
			values[i] = plain
		}
	}
	return nil
}

// logRequest leaves the query out, because it may hold a secret or a file's name.
func (s *Server) logRequest(r *Request, route Route, took time.Duration, err error) {
	status, level := r.Response().Status, slog.LevelInfo
	switch {
	case status == http.StatusInternalServerError:
		level = slog.LevelError
	case route.Method == http.MethodGet && status < http.StatusBadRequest:
		level = slog.LevelDebug // Live pages and probes read all day.
	}
	attrs := []slog.Attr{
		slog.String("method", r.Request().Method), slog.String("path", r.Request().URL.EscapedPath()), slog.Int("status", status),
		slog.Duration("took", took.Round(time.Microsecond)), slog.String("from", r.RealIP()), slog.String("actor", r.Caller.Name),
	}
	if id := span.TraceID(r.Ctx()); id != "" {
		attrs = append(attrs, slog.String("trace_id", id))
	}
	if err := cmp.Or(err, r.failure); err != nil {
		attrs = append(attrs, slog.String("error", errs.ForLog(err)))
	}
	s.log.LogAttrs(r.Ctx(), level, "request", attrs...)
}
