package e2btest

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// Route names a kind of call.
type Route string

// The routes. A fault or a count for [ControlPlane] or [Envd] covers all of theirs.
const (
	ControlPlane Route = "api/"
	Create       Route = "api/create"
	Get          Route = "api/get"
	List         Route = "api/list"
	Connect      Route = "api/connect"
	Pause        Route = "api/pause"
	SetTimeout   Route = "api/timeout"
	Delete       Route = "api/delete"

	Envd      Route = "envd/"
	Download  Route = "envd/GET /files"
	Upload    Route = "envd/POST /files"
	Stat      Route = "envd/POST /filesystem.Filesystem/Stat"
	Process   Route = "envd/POST /process.Process/Start"
	SendInput Route = "envd/POST /process.Process/SendInput"
)

func (r Route) covers(other Route) bool { return strings.HasPrefix(string(other), string(r)) }

// Calls counts calls by route, failed ones too.
type Calls map[Route]int

// To returns the number of calls that a route covers.
func (c Calls) To(route Route) (total int) {
	for called, n := range c {
		if route.covers(called) {
			total += n
		}
	}
	return total
}

// TakeCalls returns the calls since it was last called.
func (s *Server) TakeCalls() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = Calls{}
	return calls
}

// PeakCalls is the most calls that the control plane has had under way at once.
func (s *Server) PeakCalls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

// Fault replaces the answer to some calls.
type Fault struct {
	Route Route
	// Skip calls pass first. Then Times calls fail, or with zero all of them.
	Skip, Times int
	// Status is the answer, with Header and Body. Zero hangs up instead.
	Status int
	Header http.Header
	Body   string
	// AfterEffect carries the call out first, so that only its reply is lost.
	AfterEffect bool
	// CutAfter, if set, gives that many bytes of the real answer and hangs up.
	CutAfter int

	seen int
}

// Inject adds a fault.
func (s *Server) Inject(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault)
}

// Heal removes all faults.
func (s *Server) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// serve counts a call, and passes it to next unless a fault takes it.
func (s *Server) serve(route Route, next http.HandlerFunc, w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.calls[route]++
	var fault *Fault
	for _, f := range s.faults {
		if fault == nil && f.Route.covers(route) {
			if f.seen++; f.seen > f.Skip && (f.Times == 0 || f.seen <= f.Skip+f.Times) {
				fault = f
			}
		}
	}
	latency := s.opts.Latency
	if ControlPlane.covers(route) {
		w.Header().Set("Date", s.now().Format(http.TimeFormat))
		s.inFlight++
		s.peak = max(s.peak, s.inFlight)
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.inFlight--
		}()
	}
	s.mu.Unlock()
	time.Sleep(latency)
	switch {
	case fault == nil:
		next(w, r)
		return
	case fault.CutAfter > 0:
		next(&cutWriter{w, fault.CutAfter}, r)
		return
	case fault.AfterEffect:
		next(httptest.NewRecorder(), r)
	}
	if fault.Status == 0 {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), fault.Header)
	w.WriteHeader(fault.Status)
	_, _ = io.WriteString(w, fault.Body)
}

type cutWriter struct {
	http.ResponseWriter
	left int
}

func (c *cutWriter) Write(p []byte) (int, error) {
	n, err := c.ResponseWriter.Write(p[:min(len(p), c.left)])
	if c.left -= n; c.left == 0 {
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}
