package kubernetes_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func namesAStrandedVolume(t *testing.T, s site) {
	ctx, node := t.Context(), s.cluster.RemovableVolume(t, s.Name)
	p := s.open(t, kubernetes.Options{StorageClass: s.Name})
	b := create(t, p, request())
	b.sh("echo kept > a")
	must(t, p.Pause(ctx, b.id))
	node.Leave()

	withGrowingTimeout(t, []string{"cannot start", "node that is gone", "volume " + s.Name}, func(timeout time.Duration) error {
		return s.open(t, kubernetes.Options{StartTimeout: timeout}).Resume(ctx, b.id)
	})
	equal(t, "the state", b.state(), sandbox.StatePaused)
	waiting, err := s.Admin.Pods.Find(ctx, b.name)
	must(t, err)
	hurried := s.open(t, kubernetes.Options{StartTimeout: 4 * time.Second})
	says(t, hurried.Resume(ctx, b.id), "cannot start", "skip_save")

	// With an autoscaler at work, the whole of start_timeout is worth waiting.
	must(t, errOf(s.Admin.Events.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: "scale-up"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.Name, Name: b.name, UID: waiting.UID},
		Reason:         "TriggeredScaleUp",
	}, metav1.CreateOptions{})))
	says(t, hurried.Resume(ctx, b.id), "did not start within", "node that is gone")

	node.Return()
	must(t, p.Resume(ctx, b.id))
	equal(t, "the file", b.sh("cat a"), "kept")
}

// A finalizer keeps the Pod as a silent node would.
func namesAStuckPod(t *testing.T, s site) {
	ctx, p := t.Context(), s.open(t, kubernetes.Options{})
	b := create(t, p, request())
	setFinalizers := func(list string) {
		patch := fmt.Appendf(nil, `{"metadata": {"finalizers": %s}}`, list)
		must(t, errOf(s.Admin.Pods.Patch(ctx, b.name, types.MergePatchType, patch, metav1.PatchOptions{})))
	}
	setFinalizers(`["example.com/keep"]`)
	must(t, s.Admin.Pods.Remove(ctx, b.name, nil))
	says(t, s.open(t, kubernetes.Options{StartTimeout: 4 * time.Second}).Resume(ctx, b.id), "still terminating on node", "skip_save")
	setFinalizers("null")
	must(t, p.Resume(ctx, b.id))
}

// The kubelet tries a runtime that it lacks again and again, and says so only in events.
func notesASlowStart(t *testing.T, s site) {
	s.cluster.Create(t, "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nhandler: missing\nmetadata: {name: "+s.Name+"}")
	withGrowingTimeout(t, []string{"not running yet", "FailedCreatePodSandBox"}, func(timeout time.Duration) error {
		var notes []string
		req := request()
		req.Progress = func(note string) { notes = append(notes, note) }
		_, err := s.open(t, kubernetes.Options{RuntimeClass: s.Name, StartTimeout: timeout}).Create(t.Context(), req)
		is(t, "the create", err, sandbox.ErrNotCreated)
		return fmt.Errorf("the notes are %q", notes)
	})
}

// The cluster enforces no policy, so this reads the one that its API server has accepted.
func opensResolvers(t *testing.T, s site) {
	s.cluster.Create(t, s.cluster.Helm(t, "template", "board", kubetest.Chart(t), "--show-only", "templates/networkpolicy.yaml",
		"--set", "image=i,publicURL=u,s3.endpoint=e,s3.bucket=b,sandboxes.internet=true,sandboxes.namespace="+s.Name))
	rules := s.cluster.Kubectl(t, "get", "networkpolicy", "board", "--namespace", s.Name, "--output",
		`jsonpath={range .spec.egress[*]}{.to[*].ipBlock.cidr} ports {.ports[*].port} except {.to[*].ipBlock.except[2]};{end}`)
	equal(t, "the rules", rules, "0.0.0.0/0 ports 53 53 except ;0.0.0.0/0 ports  except 169.254.0.0/16;")
}
