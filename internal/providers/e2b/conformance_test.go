package e2b_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	eachDialect(t, func(t *testing.T, f fixture) {
		providertest.Run(t, providertest.Suite{Provider: f.provider, Reconnect: func() sandbox.Provider { return f.restarted().provider }})
	})
}

// fixture is a provider and the loopback server that it talks to.
type fixture struct {
	*e2btest.Server
	t        testing.TB
	provider *e2b.Provider
}

func newFleet(t testing.TB, opts e2btest.Options) fixture {
	t.Helper()
	return fixture{Server: e2btest.Start(t, opts), t: t}.restarted()
}

func eachDialect(t *testing.T, test func(*testing.T, fixture)) {
	for name, dialect := range map[string]e2btest.Dialect{"E2B": e2btest.E2B, "Cube": e2btest.Cube, "EarlyCube": e2btest.EarlyCube} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFleet(t, e2btest.Options{Dialect: dialect}))
		})
	}
}

// restarted has a provider that has kept nothing.
func (f fixture) restarted() fixture { return f.with(func(*e2b.Options) {}) }

func (f fixture) with(change func(*e2b.Options)) fixture {
	f.t.Helper()
	opts := f.ProviderOptions()
	change(&opts)
	var err error
	f.provider, err = e2b.New(opts)
	must(f.t, err)
	return f
}

// box is one sandbox of a fleet.
type box struct {
	sandbox.Workspace
	providertest.Commands
	t  testing.TB
	id sandbox.ID
}

func (f fixture) box(id sandbox.ID) box {
	return box{f.provider.Workspace(id), providertest.CommandsIn(f.provider, id), f.t, id}
}

func (f fixture) tryCreate() (sandbox.Remote, error) {
	session := fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: ident.New[fleet.SessionID]("")}}
	return f.provider.Create(f.t.Context(), sandbox.CreateRequest{Labels: deployment.Labels(session, "1")})
}

func (f fixture) create() box {
	f.t.Helper()
	remote, err := f.tryCreate()
	must(f.t, err)
	return f.box(remote.ID)
}

// seen is the sandbox as the server knows it.
func (f fixture) seen(b box) e2btest.Sandbox { return f.Sandbox(string(b.id)) }

func (b box) write(rel, content string) {
	b.t.Helper()
	must(b.t, errOf(b.Write(b.t.Context(), at(rel), strings.NewReader(content))))
}

func (b box) read(rel string) (string, error) {
	return providertest.ReadFile(b.t.Context(), b, at(rel))
}

func (b box) wantFile(rel, want string) {
	b.t.Helper()
	if got, err := b.read(rel); err != nil || got != want {
		b.t.Errorf("%s holds %.80q, %v; want %.80q", rel, got, err, want)
	}
}

// sh runs a command that must succeed, and returns what it printed.
func (b box) sh(line string) string {
	b.t.Helper()
	result, err := b.Exec(b.t.Context(), sandbox.Command{Line: line})
	if err != nil || result.ExitCode != 0 {
		b.t.Fatalf("%s: exit code %d, %s, %v", line, result.ExitCode, result.Stderr, err)
	}
	return string(result.Stdout)
}

const deployment fleet.Deployment = "test"

var at = providertest.At

func errOf[T any](_ T, err error) error { return err }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// wantUnknown wants a failure that says nothing definite of a sandbox or a file.
func wantUnknown(t testing.TB, err error) {
	t.Helper()
	if errs.CodeOf(err) != errs.CodeProviderUnavailable || errors.Is(err, sandbox.ErrGone) || errs.RemedyOf(err) == "" {
		t.Errorf("got %v (%s), want an unavailable provider and a remedy", err, errs.CodeOf(err))
	}
}

func (f fixture) wantCalls(want map[e2btest.Route]int) {
	f.t.Helper()
	calls := f.TakeCalls()
	for route, n := range want {
		if calls.To(route) != n {
			f.t.Errorf("%d calls to %s, want %d; all calls: %v", calls.To(route), route, n, calls)
		}
	}
}

type calls = map[e2btest.Route]int
