package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// threadTimes returns how long each of the machine's threads has run.
func threadTimes() map[string]time.Duration {
	times := map[string]time.Duration{}
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/schedstat")
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread) // One that has ended counts as nothing.
		ran, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.ParseInt(ran, 10, 64)
		times[thread] = time.Duration(nanoseconds)
	}
	return times
}

// machineLoad returns the percentage of one core that everything uses over a time, but for this measuring.
func machineLoad(over time.Duration) float64 {
	var before map[string]time.Duration
	measuring := secondsFor(func() { before = threadTimes() })
	time.Sleep(over)
	var used time.Duration
	for thread, ran := range threadTimes() {
		used += max(ran-before[thread], 0)
	}
	return 100 * (used.Seconds() - measuring) / over.Seconds()
}

// BenchmarkIdleSandboxes counts the server, the guests and the engine, over what the machine used with no sandbox.
// A command that only waits keeps each guest.
func BenchmarkIdleSandboxes(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	count := apiSize(500, 50)
	for name, open := range benchProviders {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				providers := []sandbox.NamedProvider{{Name: "bench", Provider: open(b)}}
				app := servertest.Start(b, servertest.Options{Providers: providers, Background: true})
				empty := machineLoad(10 * time.Second)
				for i := range count {
					path := fmt.Sprint(apiRoot, "/tenants/acme/sessions/s", i)
					app.Admin.Do(http.MethodPut, path, "").Want(http.StatusCreated)
					app.Admin.Do(http.MethodPost, path+"/commands", `{"command": "date > notes; exec sleep 900", "background": true}`).
						Want(http.StatusCreated)
				}
				time.Sleep(time.Minute)
				b.ReportMetric(empty, "empty-%core")
				b.ReportMetric(machineLoad(time.Minute)-empty, "added-%core")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
