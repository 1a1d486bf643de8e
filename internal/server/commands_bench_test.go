package server_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// freshJail runs a command in a bubblewrap of its own.
func freshJail(b *testing.B, dir, line string) {
	args := strings.Fields("--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp --tmpfs /dev/shm")
	for _, path := range strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/fonts") {
		args = append(args, "--ro-bind-try", path, path)
	}
	args = append(args, "--bind", dir, "/workspace", "--remount-ro", "/dev", "--remount-ro", "/", "/bin/sh", "-c", line)
	apiMust(b, exec.CommandContext(b.Context(), "bwrap", args...).Run())
}

// benchFleet serves one provider through the API.
type benchFleet struct{ *servertest.App }

func startBenchFleet(b *testing.B, provider sandbox.Provider) *benchFleet {
	return &benchFleet{App: servertest.Start(b, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "bench", Provider: provider}}})}
}

// firstOutput makes a session, runs its first command, and returns its path.
func (f *benchFleet) firstOutput() string {
	session := ident.New[string](apiRoot + apiChat)
	f.Admin.Do(http.MethodPut, session, "").Want(http.StatusCreated)
	f.Admin.Do(http.MethodPost, session+"/exec", `{"command": "echo first"}`).Want(http.StatusOK, `first\n`)
	return session
}

func (f *benchFleet) warmTrue() func() {
	session := f.firstOutput()
	return func() {
		f.Admin.Do(http.MethodPost, session+"/exec", `{"command": "true"}`).Want(http.StatusOK, `"exit_code":0`)
	}
}

// medians reports each work's median in ms. They take turns, so that a slow spell hits
// all alike, of five calls, so that most do not pay for the cleaning up after another.
func medians(b *testing.B, rounds int, works map[string]func()) map[string]float64 {
	times, result := map[string][]float64{}, map[string]float64{}
	for range rounds {
		for name, work := range works {
			for range 5 {
				began := time.Now()
				work()
				times[name] = append(times[name], time.Since(began).Seconds()*1000)
			}
		}
	}
	for name, all := range times {
		slices.Sort(all)
		result[name] = all[len(all)/2]
		b.ReportMetric(result[name], name+"-ms")
	}
	b.ReportMetric(0, "ns/op")
	return result
}

func BenchmarkLocalCommands(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	ours, dir := startBenchFleet(b, localtest.New(b, local.Options{})), b.TempDir()
	// The baseline is the same calls on a provider that does no work, and then the jail.
	idle := startBenchFleet(b, providertest.NewMemory())
	idleTrue := idle.warmTrue()
	freshTrue := func() {
		idleTrue()
		freshJail(b, dir, "true")
	}
	freshFirst := func() {
		idle.firstOutput()
		freshJail(b, dir, "echo first")
	}
	for b.Loop() {
		warm := medians(b, 60, map[string]func(){"true": ours.warmTrue(), "fresh-true": freshTrue})
		first := medians(b, 8, map[string]func(){"first": func() { ours.firstOutput() }, "fresh-first": freshFirst})
		b.ReportMetric(warm["fresh-true"]/warm["true"], "true-times-faster")
		b.ReportMetric(first["first"]/first["fresh-first"], "first/fresh-first")
	}
}

// BenchmarkStreams has 200 commands in 20 sandboxes print the time ten times a second,
// alone and then beside one that prints 1 GiB to a reader that stalls.
func BenchmarkStreams(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	f := startBenchFleet(b, localtest.New(b, local.Options{}))
	var sessions []string
	for range 20 {
		sessions = append(sessions, f.firstOutput())
	}
	start := func(session, line string) (string, eventReader) {
		body := fmt.Sprintf(`{"command": %q, "stdin": true}`, line)
		command := session + "/commands/" + servertest.Decode[struct{ ID string }](f.Admin.Do(http.MethodPost, session+"/commands", body).Want(http.StatusCreated)).ID
		return command, followOutput(b, f.Admin, strings.TrimPrefix(command, apiRoot))
	}
	// delays returns the 99th percentile, in ms, of the time from a line's printing to its arrival.
	delays := func(meanwhile func()) float64 {
		var readers sync.WaitGroup
		var measuring atomic.Bool
		commands, seen := make([]string, 200), make([][]float64, 200)
		for i := range commands {
			var stream eventReader
			commands[i], stream = start(sessions[i%len(sessions)], "for n in {1..1200}; do echo ${EPOCHREALTIME/./}; read -t 0.1; (($? > 128)) || break; done")
			readers.Go(func() {
				for e := stream.next(); e.name != "exit"; e = stream.next() {
					if printed, err := strconv.ParseInt(strings.Fields(e.Text)[0], 10, 64); err == nil && measuring.Load() {
						seen[i] = append(seen[i], time.Since(time.UnixMicro(printed)).Seconds()*1000)
					}
				}
			})
		}
		measuring.Store(true)
		meanwhile()
		measuring.Store(false)
		for _, command := range commands {
			f.Admin.Do(http.MethodPost, command+"/input?close=true", "").Want(http.StatusNoContent)
		}
		readers.Wait()
		all := slices.Sorted(slices.Values(slices.Concat(seen...)))
		return all[len(all)*99/100]
	}
	for b.Loop() {
		var missing int64
		added := testenv.AddedMemory(func() {
			b.ReportMetric(delays(func() { time.Sleep(5 * time.Second) }), "alone-p99-ms")
			b.ReportMetric(delays(func() {
				began := time.Now()
				command, stalled := start(sessions[0], "yes | head -c 1073741824")
				f.Admin.Get(command+"?wait_s=600").Want(http.StatusOK, `"exit_code":0`)
				b.ReportMetric(time.Since(began).Seconds(), "flood-s")
				_, missing, _ = stalled.rest()
			}), "beside-p99-ms")
		})
		if missing == 0 {
			b.Error("no gap was marked")
		}
		b.ReportMetric(added, "added-MiB")
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkFailingCommand prints the same traceback, and either succeeds or fails. Each call comes
// straight after the last, so it also pays for the sorting of earlier failures in the background.
func BenchmarkFailingCommand(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	f := &benchFleet{App: servertest.Start(b, servertest.Options{Background: true})}
	session := f.firstOutput()
	exiting := func(code int) func() {
		body := fmt.Sprintf(`{"command": "echo \"KeyError: 'amount'\" >&2; exit %d"}`, code)
		return func() { f.Admin.Do(http.MethodPost, session+"/exec", body).Want(http.StatusOK, "KeyError") }
	}
	for b.Loop() {
		took := medians(b, 200, map[string]func(){"succeeds": exiting(0), "fails": exiting(1)})
		b.ReportMetric(took["fails"]/took["succeeds"], "fails/succeeds")
	}
}
