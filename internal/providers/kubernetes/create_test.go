package kubernetes_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// withGrowingTimeout expects a start to fail with some words. On a busy machine, a short
// timeout can pass before the cluster has said anything.
func withGrowingTimeout(t *testing.T, words []string, start func(timeout time.Duration) error) {
	t.Helper()
	var err error
	for timeout := 5 * time.Second; timeout < patience; timeout *= 2 {
		if err = start(timeout); !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(fmt.Sprint(err), word) }) {
			return
		}
	}
	says(t, err, words...)
}

func explainsFailedStarts(t *testing.T, s site) {
	t.Cleanup(func() { s.expectContents(t) })
	for name, test := range map[string]struct {
		opts kubernetes.Options
		// without is what its image lacks.
		without string
		says    []string
		remedy  string
		// noted is what the history says while it waits.
		noted string
	}{
		"no node": {
			opts: kubernetes.Options{NodeSelector: map[string]string{"pool": "none"}},
			says: []string{"did not start within", "unschedulable", "node affinity/selector"}, remedy: "node_selector", noted: "unschedulable",
		},
		"no image": {
			opts: kubernetes.Options{Image: "localhost:1/missing"},
			says: []string{"image cannot be pulled", "localhost:1/missing"}, remedy: "pull_secrets", noted: "localhost:1/missing",
		},
		"no volume": {
			opts: kubernetes.Options{StorageClass: "missing"},
			says: []string{"claim is unbound", `"missing" not found`}, remedy: "storage_class", noted: "unbound",
		},
		"no runtime": {opts: kubernetes.Options{RuntimeClass: "missing"}, says: []string{`RuntimeClass "missing" not found`}, remedy: "runtime_class"},
		"no shell":   {without: "sh", says: []string{"container ended", "/bin/sh"}, remedy: "busybox"},
		"no tar":     {without: "tar", says: []string{"lacks tar"}, remedy: "busybox"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.without != "" {
				test.opts.Image = "sandboard.invalid/without:" + test.without
				// Not busybox, whose shell has every tool built in.
				s.cluster.Import(t, test.opts.Image, dockertest.GNULayer(t), dockertest.Pack(t, fstest.MapFS{"bin/.wh." + test.without: {}}))
			}
			var err error
			withGrowingTimeout(t, test.says, func(timeout time.Duration) error {
				var notes []string
				req := request()
				req.Progress = func(note string) { notes = append(notes, note) }
				if test.noted != "" {
					test.opts.StartTimeout = timeout
				}
				_, err = s.open(t, test.opts).Create(t.Context(), req)
				is(t, "the create", err, sandbox.ErrNotCreated)
				if !strings.Contains(fmt.Sprint(notes), test.noted) {
					return fmt.Errorf("the notes are %q", notes)
				}
				return err
			})
			says(t, err, test.remedy)
		})
	}
}

func explainsQuotas(t *testing.T, s site) {
	s.cluster.Kubectl(t, "create", "quota", "small", "--namespace", s.Name, "--hard", "limits.memory=1Gi,requests.storage=5Gi")
	s.cluster.Kubectl(t, "wait", "quota/small", "--namespace", s.Name, "--for", "jsonpath={.status.used}", "--timeout", patience.String())
	for exceeded, opts := range map[string]kubernetes.Options{"requests.storage": {Disk: 6 << 30}, "limits.memory": {Disk: 1 << 30}} {
		_, err := s.open(t, opts).Create(t.Context(), request())
		is(t, "the create", err, sandbox.ErrNotCreated)
		says(t, err, "exceeded quota", exceeded, "ResourceQuota")
		s.expectContents(t)
	}
}

func survivesInterruptedCreates(t *testing.T, s site) {
	front := startFront(t, s)
	p := s.open(t, kubernetes.Options{Kubeconfig: front.kubeconfig})
	for resource, certain := range map[string]bool{"/persistentvolumeclaims": false, "/pods": true} {
		front.set(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, resource) {
				front.pass(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			front.pass(w, r)
		})
		_, err := p.Create(t.Context(), request())
		if err == nil || errors.Is(err, sandbox.ErrNotCreated) != certain {
			t.Errorf("with the answer about %s lost: got %v, want certainly not created = %v", resource, err, certain)
		}
		s.expectContents(t)
	}

	// The API server goes away once the Pod is made, so the sandbox is found later.
	var down atomic.Bool
	front.set(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "no upstream", http.StatusBadGateway)
			return
		}
		down.Store(r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods"))
		front.pass(w, r)
	})
	req := request()
	if _, err := p.Create(t.Context(), req); err == nil || errors.Is(err, sandbox.ErrNotCreated) {
		t.Fatalf("got %v, want an error that leaves it open", err)
	}
	front.set(front.pass)
	var found []sandbox.ID
	must(t, p.List(t.Context(), sandbox.Digest(req.Labels[sandbox.LabelDigest]), func(remote sandbox.Remote) { found = append(found, remote.ID) }))
	if len(found) != 1 {
		t.Fatalf("the list holds %v", found)
	}
	must(t, p.Resume(t.Context(), found[0]))
	must(t, errOf(p.Workspace(found[0]).Write(t.Context(), at("a"), strings.NewReader("works"))))
}
