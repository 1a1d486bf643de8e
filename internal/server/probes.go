package server

import (
	"context"
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
)

func (s *Server) probeRoutes() {
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		s.Handle(Route{Method: method, Path: "/healthz", Right: auth.Anyone}, func(r *Request) error { return r.String(http.StatusOK, "ok\n") })
		s.Handle(Route{Method: method, Path: "/readyz", Right: auth.Anyone}, s.ready)
	}
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		s.Handle(Route{Method: method, Path: ReflectionPath, Right: auth.Anyone}, s.reflect)
	}
}

// ready does not ask the providers: a replica is of use while one of them is down.
func (s *Server) ready(r *Request) error {
	if s.ctx.Err() != nil {
		return ErrClosing
	}
	ctx, cancel := context.WithTimeout(r.Ctx(), 5*time.Second)
	defer cancel()
	if err := s.app.Ping(ctx); err != nil {
		s.log.Error("reach the database", "error", errs.ForLog(err))
		if errs.CodeOf(err) == errs.CodeProviderUnavailable {
			return err
		}
		return errs.Errorf(errs.CodeProviderUnavailable, "the database does not answer").WithRemedy("The server's log has the cause.")
	}
	if s.app.Space().Exhausted() {
		return errs.Errorf(errs.CodeProviderUnavailable, "the data disk is full, and its reserve is spent").WithRemedy("Free some space on the server.")
	}
	return r.String(http.StatusOK, "ok\n")
}
