package e2e

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

var busyMoves = flag.Int("busy-moves", 1, "how many sessions to move to Kubernetes, one by one, under constant writes")

func movesBusySessionsIntoPods(t *testing.T, cluster *kubetest.Cluster) {
	server := install(t, "providers:\n  - {name: local, type: local}\n"+cluster.Namespace(t).Provider("cluster", "memory: 128MiB")).start()
	for n := range *busyMoves {
		moveBusySession(t, server.api, fmt.Sprint("acme/busy-", n))
	}
}

// moveBusySession logs how long each step took, since a slow move is seldom slow twice.
func moveBusySession(t *testing.T, server api, chat string) {
	const mostWrites = 10_000
	server.begin(chat, "{}", "first.txt", "from the start")
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	written := 0
	writing.Go(func() {
		for ; written < mostWrites && ctx.Err() == nil; written++ {
			if _, err := server.try(t.Context(), "PUT", filePath(chat, fmt.Sprint("writes/", written)), "x"); err != nil {
				t.Errorf("write %d failed: %v", written, err)
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	})

	selection := fmt.Sprintf(`{"action": "move", "to": "cluster", "tenant": %q, "session": %q}`, tenantOf(chat), idOf(chat))
	plan := ask[struct{ ID string }](server, "POST", "/plans", selection).ID
	began := time.Now()
	server.call("POST", "/plans/"+plan+"/apply", `{"reason": "The machine is full"}`)
	testenv.Eventually(t, patience, "the move", func() bool { return server.session(chat).Sandbox.Provider == "cluster" })
	stop()
	writing.Wait()

	type step struct {
		Time         time.Time
		Type, Detail string
	}
	steps := []string{fmt.Sprintf("%s moved in %s:", chat, time.Since(began).Round(time.Millisecond))}
	for _, e := range list[step](server, "/events", map[string][]string{"tenant": {tenantOf(chat)}, "session": {idOf(chat)}}) {
		if e.Time.After(began) && !strings.HasPrefix(e.Type, "file.") {
			steps = append(steps, fmt.Sprint(e.Time.Sub(began).Round(time.Millisecond), " ", e.Type, " ", e.Detail))
		}
	}
	t.Log(strings.Join(steps, "\n"))
	if out, _ := server.shell(chat, "ls writes | wc -l"); strings.TrimSpace(out) != strconv.Itoa(written) {
		t.Errorf("%d writes were acknowledged, and the Pod has %s", written, out)
	}
	server.call("DELETE", sessionPath(chat), "")
}
