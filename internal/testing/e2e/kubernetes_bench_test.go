package e2e

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
)

// BenchmarkKubernetes measures the binary through its API, in turns with a baseline on the same cluster.
func BenchmarkKubernetes(b *testing.B) {
	cluster := kubetest.Start(b)
	ns := cluster.Namespace(b)
	server := install(b, "providers:\n"+ns.Provider("cluster")).start()

	b.Run("WarmCommand", func(b *testing.B) {
		client := api{b, server.url}
		pod := client.begin("acme/warm", "{}", "a.txt", "")
		client.shell("acme/warm", "true")
		var ours, kubectl time.Duration
		for b.Loop() {
			ours += timed(func() { client.shell("acme/warm", "true") })
			kubectl += timed(func() { cluster.Kubectl(b, "exec", "--namespace", ns.Name, pod, "--", "/bin/sh", "-c", "true") })
		}
		if ratio := reportBeside(b, ours, kubectl, "kubectl"); ratio > 0.1 {
			b.Errorf("it was %.1f times faster than kubectl exec; the target is 10", 1/ratio)
		}
	})

	b.Run("FirstCommand", func(b *testing.B) {
		client, bare := api{b, server.url}, cluster.Client(b, "default")
		var ours, pods time.Duration
		for b.Loop() {
			name := strings.ToLower(ident.New[string]("new-"))
			offBeat()
			ours += timed(func() {
				client.call("PUT", sessionPath("acme/"+name), "")
				client.shell("acme/"+name, "true")
			})
			client.end("acme/" + name)

			offBeat()
			pods += timed(func() {
				// What kubectl run makes: no claim, no limits and no confinement.
				_, err := bare.Pods.Create(b.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
					Containers: []corev1.Container{{Name: "bare", Image: kubetest.Image}}, TerminationGracePeriodSeconds: new(int64(1)),
				}}, metav1.CreateOptions{})
				must(b, err)
				must(b, bare.Pods.Await(b.Context(), name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }))
			})
			must(b, bare.Pods.Remove(b.Context(), name, nil))
			must(b, bare.Pods.Await(b.Context(), name, func(pod *corev1.Pod) bool { return pod == nil }))
		}
		if ratio := reportBeside(b, ours, pods, "pod"); ratio > 1.5 {
			b.Errorf("it took %.2f times a bare Pod's start; the target is 1.5", ratio)
		}
	})
}

// offBeat keeps the turns from falling in step with the kubelet, which looks at its containers once a second.
func offBeat() { time.Sleep(rand.N(time.Second)) }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// reportBeside returns the share of the baseline's time that ours took.
func reportBeside(b *testing.B, ours, baseline time.Duration, name string) float64 {
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(float64(baseline)/float64(b.N), name+"-ns/op")
	b.ReportMetric(float64(ours)/float64(baseline), "x-"+name)
	return float64(ours) / float64(baseline)
}
