package e2e

import (
	"strings"
	"testing"
	"time"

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
		client := api{b, server.url}
		var ours, pods time.Duration
		for b.Loop() {
			name := strings.ToLower(ident.New[string]("new-"))
			kubetest.OffBeat()
			ours += timed(func() {
				client.call("PUT", sessionPath("acme/"+name), "")
				client.shell("acme/"+name, "true")
			})
			client.end("acme/" + name)
			pods += cluster.TimeBarePod(b)
		}
		if ratio := reportBeside(b, ours, pods, "pod"); ratio > 1.5 {
			b.Errorf("it took %.2f times a bare Pod's start; the target is 1.5", ratio)
		}
	})
}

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
