package kubernetes_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func survivesItsPod(t *testing.T, s site) {
	ctx := t.Context()
	p := s.open(t, kubernetes.Options{Guest: guesttest.Binaries(t)})
	var told atomic.Int64
	go func() { _ = p.Changes(ctx, func(sandbox.ID) { told.Add(1) }) }()
	b := create(t, p, request())
	b.sh("echo kept > a")
	// A pause that is over must not make a later loss look like one.
	must(t, p.Pause(ctx, b.id))
	must(t, p.Resume(ctx, b.id))

	eviction := filepath.Join(t.TempDir(), "eviction.json")
	must(t, os.WriteFile(eviction, fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, b.name), 0o600))
	for how, lose := range map[string]func(){
		"evicted": func() {
			s.cluster.Kubectl(t, "create", "--raw", "/api/v1/namespaces/"+s.Name+"/pods/"+b.name+"/eviction", "--filename", eviction)
		},
		"deleted": func() { must(t, s.Admin.Pods.Remove(ctx, b.name, nil)) },
		"ended":   func() { _, _ = b.try("kill 1") },
	} {
		before := told.Load()
		lose()
		b.await(sandbox.StateStopped)
		testenv.Eventually(t, patience, "news of a Pod that was "+how, func() bool { return told.Load() > before })
		is(t, "a command in a Pod that was "+how, errOf(b.try("true")), sandbox.ErrPaused)

		var replicas errgroup.Group
		for range 3 {
			replicas.Go(func() error { return p.Resume(ctx, b.id) })
		}
		must(t, replicas.Wait())
		equal(t, "the file after the Pod was "+how, b.sh("cat a"), "kept")
		s.expectContents(t, "pod "+b.name, "claim "+b.name)
	}
}

func savesADeletedClaim(t *testing.T, s site) {
	ctx, p := t.Context(), s.open(t, kubernetes.Options{})
	b, file := create(t, p, request()), providertest.File("a.txt", "last copy")
	must(t, b.Import(ctx, providertest.TreeOf(file)))
	must(t, s.Admin.Claims.Remove(ctx, b.name, nil))

	equal(t, "the state", b.state(), sandbox.StateDead)
	says(t, p.Pause(ctx, b.id), "being deleted")
	is(t, "a command", errOf(b.try("true")), sandbox.ErrGone)
	providertest.WantTree(t, b.Export(ctx), []providertest.Item{file})
	must(t, p.Delete(ctx, b.id))
	s.expectContents(t)
}

func keepsTheClaimOfAFailedResume(t *testing.T, s site) {
	ctx, p := t.Context(), s.open(t, kubernetes.Options{})
	b := create(t, p, request())
	b.sh("echo kept > a")
	must(t, p.Pause(ctx, b.id))

	nowhere := s.open(t, kubernetes.Options{NodeSelector: map[string]string{"pool": "none"}})
	hurried, hangUp := context.WithCancel(ctx)
	failed := make(chan error, 1)
	go func() { failed <- nowhere.Resume(hurried, b.id) }()
	testenv.Eventually(t, patience, "the Pod", func() bool { return len(s.Contents(t)) == 2 })
	hangUp()
	is(t, "the resume", <-failed, context.Canceled)
	s.expectContents(t, "claim "+b.name)

	withGrowingTimeout(t, []string{"unschedulable"}, func(timeout time.Duration) error {
		return s.open(t, kubernetes.Options{Memory: 1 << 50, StartTimeout: timeout}).Resume(ctx, b.id)
	})
	s.expectContents(t, "claim "+b.name)
	equal(t, "the state", b.state(), sandbox.StatePaused)

	must(t, p.Resume(ctx, b.id))
	equal(t, "the file", b.sh("cat a"), "kept")
}
