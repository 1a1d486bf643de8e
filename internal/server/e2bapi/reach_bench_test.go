package e2bapi_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// reach times the ways into a sandbox, through our own API and through E2B's.
type reach struct {
	*fixture
	ours *servertest.Client
	// exec runs a command in a sandbox with the provider's own call.
	exec func(id sandbox.ID, command ...string)
	// The baselines of a sandbox's life. Each returns how long its work took, and may be nil.
	pauseAndUnpause, remove, run func() time.Duration
}

func startReach(b *testing.B, provider sandbox.Provider) *reach {
	policy := fleet.DefaultPolicy()
	policy.CheckpointAfter = 0
	f := start(b, servertest.Options{Providers: named(provider), Policy: &policy})
	return &reach{fixture: f, ours: f.Bearer(f.key)}
}

// BenchmarkReachDocker reports each work's median, and its ratio to a baseline that takes turns with it.
func BenchmarkReachDocker(b *testing.B) {
	ctx, server := b.Context(), dockertest.Start(b)
	engine := server.Client
	provider, err := docker.New(docker.Options{Host: server.Host, Image: dockertest.Image, Guest: guesttest.Binaries(b)})
	must(b, err)
	b.Cleanup(func() { provider.Close() })
	r := startReach(b, provider)
	r.exec = func(id sandbox.ID, command ...string) {
		created, err := engine.ExecCreate(ctx, string(id), client.ExecCreateOptions{Cmd: command, AttachStdout: true})
		must(b, err)
		attached, err := engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
		must(b, err)
		defer attached.Close()
		must(b, errOf(io.Copy(io.Discard, attached.Reader)))
	}
	create := func(command ...string) string {
		made, err := engine.ContainerCreate(ctx, client.ContainerCreateOptions{
			Config:     &container.Config{Image: dockertest.Image, Cmd: command},
			HostConfig: &container.HostConfig{NetworkMode: "none"},
		})
		must(b, err)
		return made.ID
	}
	sleeper := func() string {
		id := create("sleep", "100000")
		must(b, errOf(engine.ContainerStart(ctx, id, client.ContainerStartOptions{})))
		return id
	}
	remove := func(id string) {
		must(b, errOf(engine.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true})))
	}
	bare := sleeper()
	defer remove(bare)
	r.pauseAndUnpause = whole(func() {
		must(b, errOf(engine.ContainerPause(ctx, bare, client.ContainerPauseOptions{})))
		must(b, errOf(engine.ContainerUnpause(ctx, bare, client.ContainerUnpauseOptions{})))
	})
	r.remove = func() time.Duration {
		id := sleeper()
		return timed(func() { remove(id) })
	}
	r.run = func() time.Duration { return server.TimeBareRun(b) }
	r.measure(b)
}

// BenchmarkReachKubernetes times the same work. A Pod's start has its baseline in BenchmarkKubernetes.
func BenchmarkReachKubernetes(b *testing.B) {
	cluster := kubetest.Start(b)
	ns := cluster.Namespace(b)
	provider, err := kubernetes.New(kubernetes.Options{Kubeconfig: ns.Kubeconfig, Image: kubetest.Image, Guest: guesttest.Binaries(b)})
	must(b, err)
	b.Cleanup(func() { provider.Close() })
	r, api := startReach(b, provider), cluster.Client(b, ns.Name)
	r.exec = func(id sandbox.ID, command ...string) {
		exec, err := api.Exec(string(id), "", command)
		must(b, err)
		defer exec.Close()
		must(b, exec.Receive(io.Discard, io.Discard))
	}
	r.measure(b)
}

func errOf[T any](_ T, err error) error { return err }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// work returns how long the part that counts took.
type work = func() time.Duration

func whole(do func()) work { return func() time.Duration { return timed(do) } }

// compare runs a benchmark in which the works take turns with a baseline, each several times in a row.
func (r *reach) compare(b *testing.B, name string, turns, inARow int, baseline work, works map[string]work) {
	if testing.Short() {
		turns = max(turns/4, 1)
	}
	if baseline != nil {
		works["baseline"] = baseline
	}
	b.Run(name, func(b *testing.B) {
		took := map[string][]time.Duration{}
		for b.Loop() {
			for range turns {
				for name, do := range works {
					for range inARow {
						took[name] = append(took[name], do())
					}
				}
			}
		}
		b.ReportMetric(0, "ns/op")
		for name, all := range took {
			b.ReportMetric(median(all).Seconds()*1000, name+"-ms")
			if baseline == nil || name == "baseline" {
				continue
			}
			if ratio := median(all).Seconds() / median(took["baseline"]).Seconds(); ratio > 1 {
				b.ReportMetric(ratio, name+"-times-as-long")
			} else {
				b.ReportMetric(1/ratio, name+"-times-faster")
			}
		}
	})
}

func median(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

func (r *reach) open() (s box, session string, id sandbox.ID) {
	s = r.create(`{"timeout": 3600}`)
	record := r.session(s.ID)
	return s, own(string(record.Key.ID)), record.Sandbox
}

func (r *reach) sh(session, line string) {
	body := fmt.Sprintf(`{"command": %q, "timeout_s": 600}`, line)
	r.ours.Do(http.MethodPost, session+"/exec", body).Want(http.StatusOK, `"exit_code":0`)
}

// page returns the address of a session's Files tab.
func page(session, query string) string {
	return "/sessions/acme/" + path.Base(session) + "/files?" + query
}

func (r *reach) measure(b *testing.B) {
	r.smallCalls(b)
	r.manyWrites(b)
	r.life(b)
	r.manyFiles(b)
}

func (r *reach) smallCalls(b *testing.B) {
	s, session, id := r.open()
	kibibyte, support := strings.Repeat("x", 1024), r.Person("sam", auth.Support)
	r.sh(session, "mkdir small && cd small && touch $(seq 20)")
	s.write("a", kibibyte)
	bare := whole(func() { r.exec(id, "true") })
	r.compare(b, "Read", 20, 5, bare, map[string]work{
		"api": whole(func() { r.ours.Get(session+"/file?path=/workspace/a").Want(http.StatusOK, kibibyte) }),
		"e2b": whole(func() { s.envd.Get(files("a")).Want(http.StatusOK, kibibyte) }),
	})
	r.compare(b, "List", 20, 5, bare, map[string]work{
		"api": whole(func() { r.ours.Get(session+"/files?path=/workspace/small").Want(http.StatusOK, "small/20") }),
		"e2b": whole(func() { s.rpc("/filesystem.Filesystem/ListDir", `{"path": "small"}`).Want(http.StatusOK, "small/20") }),
		"tab": whole(func() { support.Get(page(session, "path=/workspace/small")).Want(http.StatusOK, "20") }),
	})
	r.compare(b, "True", 20, 5, bare, map[string]work{
		"api": whole(func() { r.sh(session, "true") }),
		"e2b": whole(func() { s.run("true").Want(http.StatusOK, "exit status 0") }),
	})
	r.compare(b, "Write", 20, 5, bare, map[string]work{
		"api": whole(func() { r.ours.Do(http.MethodPut, session+"/file?path=/workspace/a", kibibyte).Want(http.StatusOK) }),
		"e2b": whole(func() { s.write("a", kibibyte) }),
	})
}

func (r *reach) manyWrites(b *testing.B) {
	const count = 200
	s, session, _ := r.open()
	content := strings.Repeat("x", 1024)
	var packed, parts bytes.Buffer
	archive, form := tar.NewWriter(&packed), multipart.NewWriter(&parts)
	for i := range count {
		name := fmt.Sprint("many/", i)
		must(b, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		must(b, errOf(io.WriteString(archive, content)))
		part, err := form.CreateFormFile("file", name)
		must(b, err)
		must(b, errOf(io.WriteString(part, content)))
	}
	must(b, archive.Close())
	must(b, form.Close())
	afresh := func(do func()) work {
		return func() time.Duration {
			r.sh(session, "rm -rf many")
			return timed(do)
		}
	}
	r.compare(b, "Write200", 5, 1, afresh(func() {
		for i := range count {
			r.ours.Do(http.MethodPut, fmt.Sprint(session, "/file?path=/workspace/many/", i), content).Want(http.StatusOK)
		}
	}), map[string]work{
		"api": afresh(func() { r.ours.Do(http.MethodPut, session+"/files", packed.String()).Want(http.StatusOK) }),
	})
	r.compare(b, "Write200E2B", 5, 1, afresh(func() {
		for i := range count {
			s.write(fmt.Sprint("many/", i), content)
		}
	}), map[string]work{
		"e2b": afresh(func() {
			s.envd.With("Content-Type", form.FormDataContentType()).Do(http.MethodPost, "/files", parts.String()).Want(http.StatusOK)
		}),
	})
}

func (r *reach) life(b *testing.B) {
	turns := 9
	if r.run == nil { // Each turn starts a Pod.
		turns = 3
	}
	s, _, _ := r.open()
	_, session, _ := r.open()
	r.compare(b, "PauseResumeOutput", turns, 1, r.pauseAndUnpause, map[string]work{
		"api": whole(func() {
			r.ours.Do(http.MethodPost, session+"/pause", "").Want(http.StatusOK)
			r.sh(session, "echo first")
		}),
		"e2b": whole(func() {
			r.control.Do(http.MethodPost, s.path()+"/pause", "").Want(http.StatusNoContent)
			r.control.Do(http.MethodPost, s.path()+"/connect", `{"timeout": 3600}`).Want(http.StatusCreated)
			s.run("echo first").Want(http.StatusOK, "exit status 0")
		}),
	})
	// end waits for the archive and the removal, so that they slow no other work.
	end := func(session string) { r.ours.Do(http.MethodDelete, session, "").Want(http.StatusOK) }
	r.compare(b, "Kill", turns, 1, r.remove, map[string]work{
		"e2b": func() time.Duration {
			s, session, id := r.open()
			s.write("a", "kept")
			defer testenv.Eventually(b, time.Minute, "the sandbox to go", func() bool {
				return errors.Is(errOf(r.Provider.Get(b.Context(), id)), sandbox.ErrGone)
			})
			defer end(session)
			return timed(func() { r.control.Do(http.MethodDelete, s.path(), "").Want(http.StatusNoContent) })
		},
	})
	r.compare(b, "FirstOutput", turns, 1, r.run, map[string]work{
		"api": func() time.Duration {
			session := own(ident.New[string]("new-"))
			defer end(session)
			return timed(func() {
				r.ours.Do(http.MethodPut, session, "").Want(http.StatusCreated)
				r.sh(session, "echo first")
			})
		},
		"e2b": func() time.Duration {
			var s box
			defer func() { end(own(string(r.session(s.ID).Key.ID))) }()
			return timed(func() {
				s = r.create(`{"timeout": 3600}`)
				s.run("echo first").Want(http.StatusOK, "exit status 0")
			})
		},
	})
}

func (r *reach) manyFiles(b *testing.B) {
	folders := 200
	if testing.Short() {
		folders = 20
	}
	s, session, id := r.open()
	support := r.Person("sam", auth.Support)
	r.sh(session, fmt.Sprintf(`set -e; text=$(seq 1000 1200); for d in $(seq %d); do mkdir $d
		for f in $(seq 150); do echo "$d $f $text" > $d/$f.txt; done; done; touch 7/needle`, folders))
	r.compare(b, "Zip", 3, 1, whole(func() { r.exec(id, "sh", "-c", "tar -cf - /workspace 2>/dev/null | gzip >/dev/null") }), map[string]work{
		"api": whole(func() { r.ours.Get(session+"/zip").Want(http.StatusOK, "workspace/7/needle", "workspace/20/150.txt") }),
	})
	r.compare(b, "Find", 9, 1, whole(func() { r.exec(id, "find", "/workspace", "-name", "needle") }), map[string]work{
		"tab": whole(func() { support.Get(page(session, "q=needle")).Want(http.StatusOK, "7%2Fneedle") }),
		"e2b": whole(func() { s.rpc("/filesystem.Filesystem/ListDir", `{"depth": 3}`).Want(http.StatusOK, "7/needle") }),
	})
}
