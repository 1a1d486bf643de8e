package kubernetes_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

// patience is reached only by a failing test.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	// The tests mostly wait for the kubelet. A flag on the command line still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

// site is a namespace of the shared cluster.
type site struct {
	cluster *kubetest.Cluster
	kubetest.Namespace
}

// open returns a provider with the chart's role, unless the options name a kubeconfig.
func (s site) open(t testing.TB, opts kubernetes.Options) *kubernetes.Provider {
	t.Helper()
	opts.Kubeconfig, opts.Image = cmp.Or(opts.Kubeconfig, s.Kubeconfig), cmp.Or(opts.Image, kubetest.Image)
	opts.Guest = cmp.Or(opts.Guest, guesttest.Binaries(t))
	p, err := kubernetes.New(opts)
	must(t, err)
	t.Cleanup(func() { must(t, p.Close()) })
	return p
}

func (s site) expectContents(t testing.TB, want ...string) {
	t.Helper()
	equal(t, "what is in the namespace", strings.Join(s.Contents(t), ", "), strings.Join(want, ", "))
}

func request() sandbox.CreateRequest {
	session := fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: ident.New[fleet.SessionID]("chat@")}}
	return sandbox.CreateRequest{Labels: fleet.Deployment("test").Labels(session, ident.New[fleet.Attempt](""))}
}

// box is a sandbox of a test.
type box struct {
	sandbox.Workspace
	t    testing.TB
	p    *kubernetes.Provider
	id   sandbox.ID
	name string
}

func create(t testing.TB, p *kubernetes.Provider, req sandbox.CreateRequest) box {
	t.Helper()
	remote, err := p.Create(t.Context(), req)
	must(t, err)
	return box{p.Workspace(remote.ID), t, p, remote.ID, string(remote.ID)}
}

func (b box) try(line string) (sandbox.ExecResult, error) {
	return providertest.CommandsIn(b.p, b.id).Exec(b.t.Context(), sandbox.Command{Line: line, Dir: workspace.Root, Timeout: patience})
}

func (b box) sh(line string) string {
	b.t.Helper()
	result, err := b.try(line)
	if err != nil || result.ExitCode != 0 {
		b.t.Fatalf("%s: %v, exit code %d: %s%s", line, err, result.ExitCode, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(string(result.Stdout))
}

func (b box) state() sandbox.State {
	b.t.Helper()
	remote, err := b.p.Get(b.t.Context(), b.id)
	if errors.Is(err, sandbox.ErrGone) {
		return sandbox.StateGone
	}
	must(b.t, err)
	return remote.State
}

func (b box) await(want sandbox.State) {
	b.t.Helper()
	testenv.Eventually(b.t, patience, "the sandbox to be "+string(want), func() bool { return b.state() == want })
}

var at = providertest.At

func errOf[T any](_ T, err error) error { return err }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func is(t testing.TB, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

// says looks in an error and its remedy.
func says(t testing.TB, err error, words ...string) {
	t.Helper()
	said := fmt.Sprint(err, " ", errs.RemedyOf(err))
	for _, word := range words {
		if err == nil || !strings.Contains(said, word) {
			t.Errorf("want an error with %q, got %s", word, said)
		}
	}
}
