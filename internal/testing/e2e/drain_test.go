package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// A writer works in one session, through each replica in turn.
type writer struct {
	session      string
	acknowledged []string
	told         bool
}

// work fails the test for any call that fails, unless its replica was killed under it.
func (w *writer) work(ctx context.Context, t *testing.T, replicas []*process, killed *atomic.Pointer[process]) {
	for n := 0; n < maxCalls && ctx.Err() == nil; n++ {
		replica, file := replicas[n%len(replicas)], fmt.Sprintf("%d.txt", n)
		if replica == killed.Load() {
			continue
		}
		answer, err := replica.try(t.Context(), "PUT", filePath(w.session, file), w.session+file+"\n")
		if _, answered := errors.AsType[refusal](err); err != nil && (answered || replica != killed.Load()) {
			t.Errorf("%s: write %d failed: %v", w.session, n, err)
		}
		if err == nil {
			w.acknowledged = append(w.acknowledged, file)
			w.told = w.told || strings.Contains(string(answer), `"moved"`)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

func drainsDockerIntoPods(t *testing.T, cluster *kubetest.Cluster) {
	const sessions = 12
	s3, ns := s3test.Start(t), cluster.Namespace(t)
	_, replicas := startReplicas(t, bucket(s3, s3.Endpoint)+"providers:\n"+dockerProvider(t, "box")+ns.Provider("cluster", "memory: 128MiB"))
	var writers []*writer
	for n := range sessions {
		name := fmt.Sprint("acme/chat-", n)
		replicas[n%2].begin(name, fmt.Sprintf(`{"user": "user%d@example.com", "title": "Report %[1]d"}`, n), "first.txt", "from the start")
		writers = append(writers, &writer{session: name})
	}
	var killed atomic.Pointer[process]
	var writing sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writing.Wait()
	defer stop()
	for _, w := range writers {
		writing.Go(func() { w.work(ctx, t, replicas, &killed) })
	}

	// The replica that takes the click carries the plan out, so that is the one to kill.
	admin, survivor := signIn(t, replicas[0]), replicas[1]
	admin.visit("/providers")
	admin.ClickText("Drain…")
	admin.Choose(`dialog[open] [name="to"]`, "cluster")
	admin.Screenshots("drain-dialog")
	admin.ClickText("Cordon and preview")
	admin.WaitText("main", "Only /workspace travels")
	admin.Screenshots("drain-preview")
	page := strings.TrimPrefix(admin.URL(), admin.url)
	admin.Type(`#apply [name="reason"]`, "The Docker host is full")
	admin.Click("#apply button")
	moved := func() int {
		return len(list[event](survivor.api, "/events", map[string][]string{"type": {"session.moved"}}))
	}
	testenv.Eventually(t, 2*patience, "a third of the moves", func() bool { return moved() >= sessions/3 })
	killed.Store(replicas[0])
	replicas[0].kill()
	if moved() == sessions {
		t.Error("the replica was killed only after the last move")
	}

	admin.ExpectError("WebSocket")
	admin.url = survivor.url // Cookies do not tell ports apart.
	admin.visit(page)
	admin.Screenshots("drain-running")
	testenv.Eventually(t, 3*patience, "every move", func() bool { return moved() == sessions })
	admin.WaitText("#facts", fmt.Sprintf("%d of %d done", sessions, sessions))
	admin.visit("/providers")
	admin.WaitText("main", "Cordoned by")
	admin.Screenshots("drained")
	stop()
	writing.Wait()

	told := 0
	for _, w := range writers {
		if box := survivor.session(w.session).Sandbox; box.Provider != "cluster" {
			t.Errorf("%s has %+v", w.session, box)
		}
		out, outcome := survivor.shell(w.session, "cat *.txt")
		for _, file := range w.acknowledged {
			if !strings.Contains(out, w.session+file+"\n") {
				t.Errorf("%s of %s was acknowledged, and is missing", file, w.session)
			}
		}
		if w.told || outcome == "moved" {
			told++
		}
	}
	// The reply that told a caller may have died with the replica.
	if told < sessions*2/3 {
		t.Errorf("only %d callers were told of the move", told)
	}
	testenv.Eventually(t, patience, "one sandbox for each session, and none on Docker", func() bool {
		fleet := survivor.scan()
		return len(fleet) == sessions && !slices.ContainsFunc(fleet, func(s sandbox) bool { return s.Provider != "cluster" || s.Class != "bound" })
	})
}
