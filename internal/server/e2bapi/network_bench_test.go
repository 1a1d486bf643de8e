package e2bapi_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/sampleweb"
)

// bounds times a server with the default policy, through our own API.
type bounds struct {
	*fixture
	b *testing.B
}

func (s bounds) call(method, path, body string) *servertest.Reply {
	return s.Admin.With("Content-Type", "application/json").Do(method, "/api/v1/tenants/"+path, body)
}

func (s bounds) sh(session, line string) string {
	result := servertest.Decode[struct{ Stdout, Stderr string }](s.call(http.MethodPost, session+"/exec", fmt.Sprintf(`{"command": %q}`, line)).Want(http.StatusOK))
	if result.Stderr != "" {
		s.b.Fatal(result.Stderr)
	}
	return result.Stdout
}

func (s bounds) open(session string) string {
	s.call(http.MethodPut, session, "")
	s.sh(session, "true")
	return session
}

// commandTime is the median of warm commands that come 10 ms apart, for as long as more says.
func (s bounds) commandTime(session string, more func(done int) bool) time.Duration {
	var times []time.Duration
	for more(len(times)) {
		began := time.Now()
		s.sh(session, "true")
		times = append(times, time.Since(began))
		time.Sleep(10 * time.Millisecond)
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func hundred(done int) bool { return done < 100 }

func (s bounds) reportSlowing(alone, beside time.Duration) {
	s.b.ReportMetric(float64(alone)/float64(time.Millisecond), "ms-alone")
	s.b.ReportMetric(float64(beside)/float64(alone), "times-as-long")
}

// keptRequests prints the seconds that a request takes on a kept connection, through a tunnel if there is a proxy.
const keptRequests = `python3 -c '
import http.client, os, sys, time
host, proxy = sys.argv[1], os.environ["http_proxy"].removeprefix("http://")
link = http.client.HTTPConnection(proxy or host)
if proxy:
    link.set_tunnel(host)
times = []
for _ in range(2000):
    began = time.perf_counter()
    link.request("GET", "/zeros/10")
    link.getresponse().read()
    times.append(time.perf_counter() - began)
print(sorted(times)[1000], end="")' `

// downloads prints the seconds that it takes to read a size through a tunnel. It leaves some others open, and unread.
const downloads = `python3 -c '
import os, socket, sys, time
host, size, stalled = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def ask():
    link = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    link.sendall(f"CONNECT {host} HTTP/1.1\r\n\r\n".encode())
    link.recv(100)
    link.sendall(f"GET /zeros/{size} HTTP/1.0\r\n\r\n".encode())
    return link
held = [ask() for _ in range(stalled)]
began, link, into = time.perf_counter(), ask(), bytearray(1 << 20)
while link.recv_into(into): pass
print(time.perf_counter() - began, end="")' `

// BenchmarkOutbound is on Docker.
func BenchmarkOutbound(b *testing.B) {
	engine, web := dockertest.Start(b), sampleweb.Start(b)
	engine.Import(b, pythonImage, dockertest.PythonLayer(b))
	provider, err := docker.New(docker.Options{Host: engine.Host, Image: pythonImage, Guest: guesttest.Binaries(b)})
	must(b, err)
	b.Cleanup(func() { provider.Close() })
	f := start(b, servertest.Options{Providers: named(provider), Profiles: reaching(b, web), Background: true})
	session := bounds{f, b}.open("acme/sessions/a")
	secondsOf := func(b *testing.B, line string) float64 {
		seconds, err := strconv.ParseFloat(bounds{f, b}.sh(session, line), 64)
		must(b, err)
		return seconds
	}
	b.Run("request", func(b *testing.B) {
		direct, err := exec.Command("sh", "-c", "PATH=/usr/bin http_proxy= "+keptRequests+web.Plain.String()).Output()
		must(b, err)
		baseline, _ := strconv.ParseFloat(string(direct), 64)
		b.ReportMetric(baseline*1000, "ms-direct")
		b.ReportMetric((secondsOf(b, keptRequests+web.Plain.String())-baseline)*1000, "ms-gained")
	})
	b.Run("download", func(b *testing.B) {
		const size = 1 << 30
		id := f.session("a").Sandbox
		var ours, bare float64
		for range 3 {
			ours += secondsOf(b, fmt.Sprint(downloads, web.Plain, " ", size, " 0"))
			bare += streamInto(b, engine, id, size).Seconds()
		}
		b.ReportMetric(3*size/ours/1e6, "MB/s")
		b.ReportMetric(100*bare/ours, "%-of-exec")
	})
	b.Run("command-beside-downloads", func(b *testing.B) {
		s := bounds{f, b}
		alone := s.commandTime(session, hundred)
		for _, stalled := range []int{100, 0, 0, 0, 0, 0, 0, 0} {
			line := fmt.Sprint("timeout 60 ", downloads, web.Plain, " ", int64(1)<<40, " ", stalled)
			s.call(http.MethodPost, session+"/commands", fmt.Sprintf(`{"command": %q, "background": true}`, line)).Want(http.StatusCreated)
		}
		time.Sleep(3 * time.Second)
		s.reportSlowing(alone, s.commandTime(session, hundred))
	})
}

// streamInto is the baseline of a download: the same bytes, into an exec.
func streamInto(b *testing.B, engine *dockertest.Engine, id sandbox.ID, size int) time.Duration {
	const drain = "import sys\ninto = bytearray(1 << 20)\nwhile sys.stdin.buffer.raw.readinto(into): pass"
	options := client.ExecCreateOptions{Cmd: []string{"python3", "-c", drain}, AttachStdin: true, AttachStdout: true}
	created, err := engine.Client.ExecCreate(b.Context(), string(id), options)
	must(b, err)
	attached, err := engine.Client.ExecAttach(b.Context(), created.ID, client.ExecAttachOptions{})
	must(b, err)
	defer attached.Close()
	began, block := time.Now(), make([]byte, 256<<10)
	for range size / len(block) {
		must(b, errOf(attached.Conn.Write(block)))
	}
	must(b, attached.CloseWrite())
	must(b, errOf(io.Copy(io.Discard, attached.Reader)))
	return time.Since(began)
}

// BenchmarkNeighbours times one tenant's commands, while another does its worst.
func BenchmarkNeighbours(b *testing.B) {
	for name, open := range map[string]func(testing.TB) sandbox.Provider{
		"local":  onLocal,
		"docker": func(t testing.TB) sandbox.Provider { return onDocker(t, docker.Options{}) },
	} {
		b.Run(name+"/busy-loops", func(b *testing.B) {
			s := bounds{start(b, servertest.Options{Providers: named(open(b)), Background: true}), b}
			quiet, loud := s.open("acme/sessions/a"), s.open("loud/sessions/a")
			alone := s.commandTime(quiet, hundred)
			s.sh(loud, `for i in $(seq 200); do timeout 60 sh -c 'sleep 3; while :; do :; done' >/dev/null 2>&1 & done`)
			time.Sleep(4 * time.Second)
			s.reportSlowing(alone, s.commandTime(quiet, hundred))
			s.call(http.MethodDelete, loud+"?purge=true", "")
		})
		b.Run(name+"/creates", func(b *testing.B) {
			// The cap bounds what the benchmark leaves running. The rate is the default.
			policy := fleet.DefaultPolicy()
			policy.MaxLive = map[string]int{"local": 1500, "docker": 100}[name]
			s := bounds{start(b, servertest.Options{Providers: named(open(b)), Policy: &policy, Background: true}), b}
			quiet := s.open("acme/sessions/a")
			alone := s.commandTime(quiet, hundred)
			_, key := s.E2BKey("loud")
			var creates sync.WaitGroup
			var left atomic.Int64
			left.Store(1500)
			for range left.Load() {
				creates.Go(func() {
					defer left.Add(-1)
					s.withKey(key).Do(http.MethodPost, "/sandboxes", `{"timeout": 600}`)
				})
			}
			s.reportSlowing(alone, s.commandTime(quiet, func(done int) bool { return done == 0 || left.Load() > 0 }))
			creates.Wait()
		})
	}
}
