package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func confinesPods(t *testing.T, s site) {
	ctx := t.Context()
	unconfined := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "root"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: kubetest.Image}}}}
	if _, err := s.Admin.Pods.Create(ctx, unconfined, metav1.CreateOptions{}); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "restricted") {
		t.Fatalf("the namespace does not enforce restricted Pod Security: %v", err)
	}
	s.cluster.Create(t, "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nhandler: runc\nmetadata: {name: "+s.Name+"}")
	p := s.open(t, kubernetes.Options{
		Image: "localhost:1/unused", User: "1234:99", Disk: 1 << 30, RuntimeClass: s.Name, PullSecrets: []string{"registry"},
		PodLabels: map[string]string{"team": "agents"}, PodAnnotations: map[string]string{"karpenter.sh/do-not-disrupt": "4h"},
		NodeSelector: map[string]string{"kubernetes.io/os": "linux"}, Tolerations: []kubernetes.Toleration{{Key: "sandboxes", Value: "only", Effect: "NoSchedule"}},
	})
	req := request()
	req.Shape = sandbox.Shape{Image: kubetest.Image, Memory: 128 << 20, CPUs: 0.5}
	req.Labels[sandbox.LabelSession] = strings.Repeat("a@b:c+", 21)
	b := create(t, p, req)
	b.sh("echo private > a && chmod 600 a && echo lost > /tmp/b")

	// A new Pod has the profile's shape too.
	must(t, p.Pause(ctx, b.id))
	s.expectContents(t, "claim "+b.name)
	equal(t, "the state", b.state(), sandbox.StatePaused)
	must(t, p.Resume(ctx, b.id))
	for line, want := range map[string]string{
		"echo $(id -u):$(id -g)": "1234:99",
		`grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs`:                  "0000000000000000 1 2",
		"cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes": "134217728",
		"ls /var/run/secrets /run/secrets /tmp/b 2>/dev/null | wc -l":                                  "0",
		"stat -c %a a; cat /home/user/a":                                                               "600\nprivate",
		"(sleep 0 &); while ps -o stat | grep -q Z; do sleep 0.1; done; echo reaped":                   "reaped",
	} {
		equal(t, line, b.sh(line), want)
	}
	pod, err := s.Admin.Pods.Find(ctx, b.name)
	must(t, err)
	spec, limits := pod.Spec, pod.Spec.Containers[0].Resources.Limits
	equal(t, "the settings", fmt.Sprint(*spec.RuntimeClassName, " ", spec.ImagePullSecrets[0].Name, " ", spec.NodeSelector, " ", spec.Tolerations[0].Key, " ", limits.Cpu(), " ", limits.StorageEphemeral()),
		s.Name+" registry map[kubernetes.io/os:linux] sandboxes 500m 2Gi")
	equal(t, "a label of the operator's", pod.Labels["team"], "agents")
	equal(t, "an annotation of the operator's", pod.Annotations["karpenter.sh/do-not-disrupt"], "4h")
	equal(t, "a default annotation", pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false")
	claim, err := s.Admin.Claims.Find(ctx, b.name)
	must(t, err)
	equal(t, "the claim's size", claim.Spec.Resources.Requests.Storage().String(), "1Gi")
	equal(t, "the session", claim.Annotations[sandbox.LabelSession], req.Labels[sandbox.LabelSession])
	equal(t, "the digest", claim.Labels[sandbox.LabelDigest], req.Labels[sandbox.LabelDigest])
}
