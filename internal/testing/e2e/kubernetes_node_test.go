package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func goesOnWithoutALostNode(t *testing.T, cluster *kubetest.Cluster) {
	const chat = "acme/stranded"
	ns, s := cluster.Namespace(t), sessionPath(chat)
	lost := cluster.RemovableVolume(t, ns.Name)
	server := install(t, "providers:\n"+ns.Provider("cluster", "memory: 128MiB", "storage_class: "+ns.Name)).start()
	old := server.begin(chat, "{}", "a.txt", "saved by the pause")
	server.call("POST", s+"/pause", "{}")
	lost.Leave()
	cluster.Volume(t, ns.Name)

	newest := list[struct{ ID string }](server.api, s+"/checkpoints", nil)[0].ID
	for _, call := range [][2]string{{"/resolve", "{}"}, {"/restore", fmt.Sprintf(`{"archive_id": %q}`, newest)}} {
		_, err := server.try(t.Context(), "POST", s+call[0], call[1])
		for _, words := range []string{"cannot start", "node that is gone", "volume " + ns.Name, "skip_save"} {
			if !strings.Contains(fmt.Sprint(err), words) {
				t.Errorf("%s does not say %q: %v", call[0], words, err)
			}
		}
	}
	server.call("POST", s+"/restore", fmt.Sprintf(`{"archive_id": %q, "skip_save": true, "reason": "The node is gone"}`, newest))
	if out, outcome := server.shell(chat, "cat a.txt"); out != "saved by the pause" || outcome != "restored" {
		t.Errorf("after the restore: %q, %s", out, outcome)
	}
	testenv.Eventually(t, patience, "the old claim and its waiting Pod to go", func() bool {
		return !strings.Contains(strings.Join(ns.Contents(t), " "), old)
	})
}
