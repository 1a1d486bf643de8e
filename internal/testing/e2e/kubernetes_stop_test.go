package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// This takes 200 MB at most, and first checks that the Pod's limit is in force.
const passMemoryLimit = `grep -qx 67108864 /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null && ` +
	`dd if=/dev/zero of=/dev/null bs=200M count=1`

func saysWhyAPodStopped(t *testing.T, cluster *kubetest.Cluster) {
	const chat = "acme/stopped"
	ns, s := cluster.Namespace(t), sessionPath(chat)
	server := install(t, "policy: {scan_every: 1h}\nproviders:\n"+ns.Provider("cluster", "memory: 64MiB")).start()
	id := server.begin(chat, "{}", "a.txt", "kept")
	// interrupt returns the answer to a command, during which stop is called.
	interrupt := func(line, marker string, stop func()) string {
		answered := make(chan string, 1)
		go func() {
			answer, err := server.try(t.Context(), "POST", s+"/exec", fmt.Sprintf(`{"command": %q}`, line+"; touch "+marker+"; sleep 80"))
			answered <- fmt.Sprint(string(answer), err)
		}()
		testenv.Eventually(t, patience, "the command to get that far", func() bool {
			_, err := server.try(t.Context(), "GET", filePath(chat, marker), "")
			return err == nil || len(answered) > 0
		})
		if len(answered) == 0 {
			stop()
		}
		return <-answered
	}
	expect := func(what, got string, words ...string) {
		t.Helper()
		for _, word := range words {
			if !strings.Contains(got, word) {
				t.Errorf("%s does not say %q: %s", what, word, got)
			}
		}
	}

	// With cgroups version 2 the kernel kills the rest of the container too. With version 1 the test does.
	answer := interrupt(passMemoryLimit, "too-much", func() { cluster.KillContainer(t, ns.Name, id) })
	expect("the answer", answer, `"exit_code":137`, `"out_of_memory"`)
	if out, outcome := server.shell(chat, "cat a.txt"); out != "kept" || outcome != "resumed" {
		t.Errorf("the next command: %q, %s", out, outcome)
	}

	eviction := filepath.Join(t.TempDir(), "eviction.json")
	must(t, os.WriteFile(eviction, fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, id), 0o600))
	answer = interrupt("true", "waiting", func() {
		cluster.Kubectl(t, "create", "--raw", "/api/v1/namespaces/"+ns.Name+"/pods/"+id+"/eviction", "--filename", eviction)
	})
	expect("the answer", answer, "command_lost", "evicted", "EvictionByEvictionAPI")
	server.shell(chat, "true")

	expect("the list of commands", server.call("GET", s+"/commands", ""), `"out_of_memory"`, "EvictionByEvictionAPI")
	expect("the history", server.call("GET", "/events?type=sandbox.paused", ""), "ran out of memory", "EvictionByEvictionAPI")
}
