package kubetest

import (
	"os/exec"
	"strings"
	"testing"
)

// KillContainer kills every process of a Pod's first container, as the kernel does for a
// cgroup of version 2 that runs out of memory.
func (c *Cluster) KillContainer(t testing.TB, namespace, pod string) {
	t.Helper()
	named := c.Kubectl(t, "get", "pod", pod, "--namespace", namespace, "--output", "jsonpath={.status.containerStatuses[0].containerID}")
	kill := exec.CommandContext(t.Context(), "ctr", "--address", c.at("containerd.sock"), "--namespace", "k8s.io",
		"tasks", "kill", "--all", "--signal", "KILL", strings.TrimPrefix(named, "containerd://"))
	// The container may have ended already, which the test that follows will see.
	if said, err := kill.CombinedOutput(); err != nil {
		t.Logf("kill the container: %v: %s", err, said)
	}
}
