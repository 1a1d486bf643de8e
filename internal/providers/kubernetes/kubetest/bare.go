package kubetest

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/ident"
)

// OffBeat keeps a benchmark's turns from falling in step with the kubelet, which looks at its containers once a second.
func OffBeat() { time.Sleep(rand.N(time.Second)) }

// TimeBarePod returns how long what kubectl run makes takes to run: no claim, no limits and no confinement.
func (c *Cluster) TimeBarePod(t testing.TB) time.Duration {
	t.Helper()
	ctx := t.Context()
	pods := c.Client(t, "default").Pods
	name := strings.ToLower(ident.New[string]("bare-"))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		Containers:                    []corev1.Container{{Name: "bare", Image: Image}},
		TerminationGracePeriodSeconds: new(int64(1)),
	}}
	OffBeat()
	began := time.Now()
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	err := pods.Await(ctx, name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	took := time.Since(began)
	if err := cmp.Or(err, pods.Remove(ctx, name, nil), pods.Await(ctx, name, func(pod *corev1.Pod) bool { return pod == nil })); err != nil {
		t.Fatal(err)
	}
	return took
}
