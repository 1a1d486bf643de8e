package kubernetes_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// A front stands before the API server, where a load balancer would.
type front struct {
	*httptest.Server
	kubeconfig string
	pass       http.HandlerFunc
	handler    atomic.Pointer[http.HandlerFunc]
}

func startFront(t *testing.T, s site) *front {
	config, _, err := kubeapi.Load(s.Kubeconfig)
	must(t, err)
	config.NextProtos = []string{"http/1.1"} // For upgrades.
	target, err := url.Parse(config.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	must(t, err)
	f := &front{pass: proxy.ServeHTTP}
	f.set(f.pass)
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*f.handler.Load())(w, r) }))
	t.Cleanup(f.Close)
	f.kubeconfig = kubetest.Kubeconfig(t, f.URL, s.Name)
	return f
}

func (f *front) set(handler http.HandlerFunc) { f.handler.Store(&handler) }

func survivesOutages(t *testing.T, s site) {
	ctx, front := t.Context(), startFront(t, s)
	opts := kubernetes.Options{Kubeconfig: front.kubeconfig, Guest: guesttest.Binaries(t)}
	b := create(t, s.open(t, opts), request())
	b.sh("echo kept > a")

	// A new provider has no connection to the guest yet.
	expectUnknown := func(opts kubernetes.Options, words ...string) {
		t.Helper()
		p := s.open(t, opts)
		files := p.Workspace(b.id)
		says(t, errOf(p.Get(ctx, b.id)), words...)
		for call, err := range map[string]error{
			"Get": errOf(p.Get(ctx, b.id)), "List": p.List(ctx, "", func(sandbox.Remote) {}), "Changes": p.Changes(ctx, func(sandbox.ID) {}),
			"Pause": p.Pause(ctx, b.id), "Resume": p.Resume(ctx, b.id), "Delete": p.Delete(ctx, b.id), "Create": errOf(p.Create(ctx, request())),
			"Stat": errOf(files.Stat(ctx, at("a"))), "Export": errOf(providertest.Collect(files.Export(ctx))),
			"Status": errOf(p.Features().Hosts.Host(b.id).Status(ctx, "any")),
		} {
			wantUnknown(t, fmt.Sprint(call, " with ", words), err)
		}
	}
	front.set(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	})
	expectUnknown(opts, "too many requests", "shedding load")
	front.set(http.NotFound)
	expectUnknown(opts, "could not find")
	expectUnknown(kubernetes.Options{Kubeconfig: kubetest.Kubeconfig(t, "http://127.0.0.1:0", s.Name), Guest: opts.Guest}, "connection refused", "API server is up")

	front.set(front.pass)
	role := []string{"patch", "role", s.Name, "--namespace", s.Name, "--patch"}
	granted := s.cluster.Kubectl(t, "get", "role", s.Name, "--namespace", s.Name, "--output", "jsonpath={.rules}")
	s.cluster.Kubectl(t, append(role, `{"rules": [{"apiGroups": [""], "resources": ["pods", "persistentvolumeclaims"], "verbs": ["get"]}]}`)...)
	testenv.Eventually(t, patience, "exec to be refused", func() bool {
		return errOf(s.open(t, opts).Workspace(b.id).Stat(ctx, at("a"))) != nil
	})
	_, err := s.open(t, opts).Features().Hosts.Host(b.id).Resources(ctx, true)
	wantUnknown(t, "a guest that may not be reached", err)
	says(t, err, "pods/exec", "rbac.yaml")
	s.cluster.Kubectl(t, append(role, `{"rules": []}`)...)
	testenv.Eventually(t, patience, "all to be refused", func() bool { return errOf(b.p.Get(ctx, b.id)) != nil })
	expectUnknown(opts, "forbidden", "rbac.yaml")

	s.cluster.Kubectl(t, append(role, `{"rules": `+granted+`}`)...)
	testenv.Eventually(t, patience, "the role to be back", func() bool { return errOf(b.p.Get(ctx, b.id)) == nil })
	// As before Kubernetes 1.30, and with every watch cut short.
	front.set(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "websocket" {
			http.Error(w, "SPDY only", http.StatusBadRequest)
		} else if !r.URL.Query().Has("watch") {
			front.pass(w, r)
		} else {
			w.Header().Set("Content-Type", "application/json")
		}
	})
	must(t, b.p.Close()) // So that the next command needs a new exec.
	equal(t, "the file", b.sh("cat a"), "kept")
	s.expectContents(t, "pod "+b.name, "claim "+b.name)
	must(t, b.p.Delete(ctx, b.id))
	s.expectContents(t)
}

func wantUnknown(t *testing.T, what string, err error) {
	t.Helper()
	definite := []error{sandbox.ErrGone, sandbox.ErrPaused, sandbox.ErrNoGuest, process.ErrUnknown, fs.ErrNotExist}
	if err == nil || errs.CodeOf(err) == errs.CodeUnsupported || slices.ContainsFunc(definite, func(answer error) bool { return errors.Is(err, answer) }) {
		t.Errorf("%s: got %v, want an error that says nothing about the sandbox", what, err)
	}
}
