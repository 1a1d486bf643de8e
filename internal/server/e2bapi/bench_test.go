package e2bapi_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// medians takes turns at some pieces of work, and returns the median seconds of each.
func medians(turns int, works ...func()) []float64 {
	took := make([][]float64, len(works))
	for range turns {
		for i, work := range works {
			began := time.Now()
			work()
			took[i] = append(took[i], time.Since(began).Seconds())
		}
	}
	middle := make([]float64, len(works))
	for i := range took {
		middle[i] = slices.Sorted(slices.Values(took[i]))[turns/2]
	}
	return middle
}

// BenchmarkE2BProtocol does the same work in one sandbox, through this protocol and through our own API.
func BenchmarkE2BProtocol(b *testing.B) {
	size := int64(1 << 30)
	if testing.Short() {
		size = 64 << 20
	}
	for name, open := range map[string]func(testing.TB) sandbox.Provider{
		"local": onLocal, "docker": func(b testing.TB) sandbox.Provider { return onDocker(b, docker.Options{}) },
	} {
		b.Run(name, func(b *testing.B) {
			policy := fleet.DefaultPolicy()
			policy.CheckpointAfter = 0
			f := start(b, servertest.Options{Providers: named(open(b)), Policy: &policy})
			s, ours := f.create(`{"timeout": 3600}`), f.Bearer(f.key)
			transfer := func(c *servertest.Client, method, path string) func() {
				return func() {
					var body io.Reader
					if method != http.MethodGet {
						body = io.LimitReader(rand.NewChaCha8([32]byte{}), size)
					}
					response, err := c.Stream(method, path, body)
					must(b, err)
					defer response.Body.Close()
					if n, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK || body == nil && n != size {
						b.Fatalf("%s %s: status %d, %d bytes, %v", method, path, response.StatusCode, n, err)
					}
				}
			}
			for b.Loop() {
				command := medians(301, func() { s.run("echo hi").Want(http.StatusOK, "exit status 0") }, func() {
					run := servertest.Decode[struct{ ID string }](ours.Do(http.MethodPost, own(s.ID)+"/commands", `{"command": "echo hi", "shell": "/bin/sh"}`))
					ours.Get(own(s.ID)+"/commands/"+run.ID+"/output").Want(http.StatusOK, `"exit_code":0`)
				}, func() {
					ours.Do(http.MethodPost, own(s.ID)+"/exec", `{"command": "echo hi"}`).Want(http.StatusOK, `"exit_code":0`)
				})
				b.ReportMetric(command[0]*1000, "command-ms")
				b.ReportMetric(command[0]/command[1], "command/streamed")
				b.ReportMetric(command[0]/command[2], "command/exec")

				var up, down []float64
				file := own(s.ID) + "/file?path=/workspace/big"
				b.ReportMetric(testenv.AddedMemory(func() {
					up = medians(3, transfer(s.envd, http.MethodPost, files("big")), transfer(ours, http.MethodPut, file))
					down = medians(3, transfer(s.envd, http.MethodGet, files("big")), transfer(ours, http.MethodGet, file))
				}), "added-MiB")
				b.ReportMetric(up[0], "upload-s")
				b.ReportMetric(up[0]/up[1], "upload/own")
				b.ReportMetric(down[0], "download-s")
				b.ReportMetric(down[0]/down[1], "download/own")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
