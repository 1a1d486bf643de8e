package e2btest

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest/guest"
)

const envdPort = "49983"

func (s *Server) gateway() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serve(Envd+Route(r.Method+" "+r.URL.Path), s.forward, w, r)
	})
}

func (s *Server) forward(w http.ResponseWriter, r *http.Request) {
	id := s.addressee(r)
	m, awake := s.reach(w, r, id)
	if m == nil {
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(awake, cancel)()
	// Or the first bytes of a quick answer would close the request under the proxy.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Transport: m.transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite:      func(out *httputil.ProxyRequest) { out.Out.URL.Scheme, out.Out.URL.Host = "http", "envd" },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { s.unreachable(w, id) },
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// addressee reads the sandbox's id from Host. E2B also reads it from two
// headers, but only when Host cannot name a sandbox.
func (s *Server) addressee(r *http.Request) string {
	host := r.Host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	port, id, _ := strings.Cut(strings.TrimSuffix(host, "."+Domain), "-")
	if !s.cube() && (net.ParseIP(host) != nil || host == "localhost" || host == "sandbox."+Domain) {
		port, id = r.Header.Get("E2b-Sandbox-Port"), r.Header.Get("E2b-Sandbox-Id")
	}
	if port != envdPort {
		return ""
	}
	return id
}

// reach returns the machine that a request is for, or answers it and returns nil.
func (s *Server) reach(w http.ResponseWriter, r *http.Request, id string) (*machine, context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sb := s.find(id)
	if sb != nil && sb.Paused && sb.AutoResume {
		s.wake(sb, max(sb.timeout, 5*time.Minute))
	}
	switch {
	case sb == nil || sb.Paused:
		s.unreachable(w, id)
		return nil, nil
	case sb.Token != "" && r.URL.Path != "/health" && r.Header.Get("X-Access-Token") != sb.Token:
		guest.Refuse(w, http.StatusUnauthorized, "unauthorized access, please provide a valid access token")
		return nil, nil
	case s.opts.Dialect == Cube:
		s.setTimeout(sb, sb.timeout)
	}
	if sb.machine == nil {
		var err error
		if sb.machine, err = s.boot(); err != nil {
			guest.Refuse(w, http.StatusInternalServerError, "start the test machine: %v", err)
		}
	}
	return sb.machine, sb.awake
}

// unreachable is the gateway's answer for a sandbox that is gone or paused.
func (s *Server) unreachable(w http.ResponseWriter, id string) {
	switch s.opts.Dialect {
	case EarlyCube:
		http.Error(w, "<html><title>500 Internal Server Error</title></html>", http.StatusInternalServerError)
	case Cube:
		guest.Reply(w, http.StatusNotFound, map[string]string{"error": "not found"})
	default:
		guest.Reply(w, http.StatusBadGateway, struct {
			SandboxID string `json:"sandboxId"`
			Message   string `json:"message"`
			Code      int    `json:"code"`
		}{id, "The sandbox was not found", http.StatusBadGateway})
	}
}
