// Package e2btest is a loopback server that follows the E2B protocol: a control
// plane, a gateway, and an envd in each sandbox, with real files and commands
// under bubblewrap. It can behave as CubeSandbox does, fail on demand, and count calls.
//
// It does not freeze the processes of a paused sandbox, and its users share one uid.
package e2btest

import (
	"cmp"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// What every server accepts.
const (
	APIKey   = "e2b_0123456789abcdef0123456789abcdef01234567"
	Template = "base"
	Domain   = "localhost"
	// MaxLife is the plan's cap on one run of a sandbox.
	MaxLife = 24 * time.Hour
)

// Dialect is the service that a server stands in for.
type Dialect string

// The dialects. Both of CubeSandbox's have no envd token, route by Host alone,
// decode the label filter once, and list without paging.
const (
	E2B Dialect = ""
	// Cube counts idle time, which any call to envd resets, and its gateway
	// answers 404 for a sandbox that is not there.
	Cube Dialect = "cube"
	// EarlyCube never expires a sandbox, and turns most refusals into 500.
	EarlyCube Dialect = "early-cube"
)

// Options configure a [Server].
type Options struct {
	Dialect Dialect
	// WorkspaceSize, if set, gives each sandbox a /workspace of that many bytes.
	WorkspaceSize int
	// MaxLife, if set, replaces the plan's usual cap on one run.
	MaxLife time.Duration
	// EnforceModes holds all users but root to the modes of files.
	EnforceModes bool
	// Snapshots keeps a copy of /workspace at each pause, for [Server.FailNextPause].
	Snapshots bool
	Quirks
}

// Quirks are ways in which servers have been seen to stray.
type Quirks struct {
	// FragileEnvd crashes for good when a client hangs up on a process, as envd
	// before 0.5.17 can. It must be set before a sandbox is first used.
	FragileEnvd bool
	// Latency delays every call.
	Latency time.Duration
	// ListLag keeps a new sandbox out of lists for a while.
	ListLag time.Duration
	// ClockSkew is how far the server's clock is ahead.
	ClockSkew time.Duration
	// IgnoreFilter lists all sandboxes, whatever labels are asked for.
	IgnoreFilter bool
	// HidePaused leaves paused sandboxes out of lists.
	HidePaused bool
	// NoNextToken cuts a list at one page and does not say so.
	NoNextToken bool
	// ConnectShortens makes a connect set the deadline even if that is sooner.
	ConnectShortens bool
	// DeletePausedStatus, if set, is the answer to deleting a paused sandbox.
	DeletePausedStatus int
}

// Server is one team's view of the service.
type Server struct {
	APIURL     string
	GatewayURL string

	bwrap string
	guest *guest.Binaries
	// destroying counts the machines of deleted sandboxes that are still being removed.
	destroying sync.WaitGroup

	mu        sync.Mutex
	opts      Options
	sandboxes map[string]*sandbox
	faults    []*Fault
	calls     Calls
	inFlight  int
	peak      int
}

// Start runs a server until the test ends.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	s := &Server{
		bwrap: testenv.Program(t, "bwrap", "install bubblewrap"),
		guest: guesttest.Binaries(t),
		opts:  opts, sandboxes: map[string]*sandbox{}, calls: Calls{},
	}
	api, gateway := httptest.NewServer(s.controlPlane()), httptest.NewServer(s.gateway())
	s.APIURL, s.GatewayURL = api.URL, gateway.URL
	t.Cleanup(func() {
		api.CloseClientConnections()
		api.Close()
		for _, sb := range s.Sandboxes() {
			s.Kill(sb.ID)
		}
		gateway.CloseClientConnections()
		gateway.Close()
		s.destroying.Wait()
	})
	return s
}

// ProviderOptions point a provider at the server, and at nothing else.
func (s *Server) ProviderOptions() e2b.Options {
	opts := e2b.Options{Template: Template, APIKey: APIKey, APIURL: s.APIURL, GatewayURL: s.GatewayURL, Domain: Domain}
	opts.Guest = s.guest
	if s.cube() {
		opts.Flavor = e2b.FlavorCube
	}
	return opts
}

// SetQuirks replaces the server's quirks.
func (s *Server) SetQuirks(quirks Quirks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.Quirks = quirks
}

func (s *Server) maxLife() time.Duration { return cmp.Or(s.opts.MaxLife, MaxLife) }

func (s *Server) cube() bool { return s.opts.Dialect != E2B }

func (s *Server) now() time.Time { return time.Now().Add(s.opts.ClockSkew).UTC() }
