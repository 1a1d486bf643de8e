package e2bapi_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// BenchmarkCells runs cells through the official client, beside Jupyter's server in the same local sandbox.
func BenchmarkCells(b *testing.B) {
	const install = "micromamba create -p /usr/local/jupyter -c conda-forge jupyter_server ipykernel"
	jupyter := testenv.Program(b, "/usr/local/jupyter/bin/jupyter-server", install)
	f := start(b, servertest.Options{Background: true})
	for b.Loop() {
		script := testenv.Node(b, testenv.E2BEnv(f.E2BURL, f.key), "jupyter.js", filepath.Dir(jupyter))
		script.Stderr = b.Output()
		said, err := script.Output()
		must(b, err)
		var took struct {
			Ours, Theirs struct{ First, Warm, Memory float64 }
			ServerStart  float64
		}
		must(b, json.Unmarshal(said, &took))
		b.ReportMetric(took.Ours.First, "first-ms")
		b.ReportMetric(took.Theirs.First/took.Ours.First, "first-x-faster")
		b.ReportMetric((took.ServerStart+took.Theirs.First)/took.Ours.First, "first-x-faster-than-cold-server")
		b.ReportMetric(took.Ours.Warm, "warm-ms")
		b.ReportMetric(took.Theirs.Warm/took.Ours.Warm, "warm-x-faster")
		b.ReportMetric(took.Ours.Memory, "MiB")
		b.ReportMetric(took.Ours.Memory/took.Theirs.Memory, "memory/jupyter")
	}
	b.ReportMetric(0, "ns/op")
}
