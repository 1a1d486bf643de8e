package server_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

// largeWorkspace is 50,000 files of 4 KiB and one of 200 MiB, or a tenth of that with -short.
type largeWorkspace struct{ files, bigMiB int }

func newLargeWorkspace() largeWorkspace {
	if testing.Short() {
		return largeWorkspace{5000, 20}
	}
	return largeWorkspace{50_000, 200}
}

func (largeWorkspace) name(i int) string { return fmt.Sprintf("d%03d/f%05d", i/500, i) }

// tree alternates noise with text, which compresses to about half.
func (w largeWorkspace) tree(visit func(workspace.Entry, io.Reader) error) error {
	random := rand.NewChaCha8([32]byte{})
	file := func(name string, size int, text bool) error {
		entry := workspace.Entry{Path: workspace.Root.Child(name), Type: workspace.TypeFile, Size: int64(size), Mode: 0o644, Modified: time.Now().Add(-time.Hour)}
		if !text {
			return visit(entry, io.LimitReader(random, entry.Size))
		}
		raw := make([]byte, size/2)
		_, _ = random.Read(raw)
		return visit(entry, strings.NewReader(hex.EncodeToString(raw)))
	}
	for i := range w.files {
		if i%500 == 0 {
			if err := visit(workspace.Entry{Path: workspace.Root.Child(path.Dir(w.name(i))), Type: workspace.TypeDir, Mode: 0o755}, nil); err != nil {
				return err
			}
		}
		if err := file(w.name(i), 4<<10, i%2 == 0); err != nil {
			return err
		}
	}
	return file("big.bin", w.bigMiB<<20, false)
}

// onDisk writes a copy for the baselines.
func (w largeWorkspace) onDisk(b *testing.B) string {
	dir := b.TempDir()
	apiMust(b, w.tree(func(entry workspace.Entry, content io.Reader) error {
		name := filepath.Join(dir, entry.Path.Rel())
		if content == nil {
			return os.Mkdir(name, 0o755)
		}
		data, err := io.ReadAll(content)
		return errors.Join(err, os.WriteFile(name, data, 0o644), os.Chtimes(name, entry.Modified, entry.Modified))
	}))
	return dir
}

func runIn(b *testing.B, dir, script string) {
	cmd := exec.CommandContext(b.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.TempDir(), "RESTIC_PASSWORD=sample"}
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func secondsFor(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func folderSize(b *testing.B, dir string) (size float64) {
	apiMust(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}

// benchSession is a session with no automatic checkpoints, whose store has a folder of its own.
type benchSession struct {
	*servertest.App
	b         *testing.B
	path, dir string
	box       sandbox.ID
}

func startBenchSession(b *testing.B, provider sandbox.Provider) *benchSession {
	s, policy := &benchSession{b: b, path: apiRoot + apiChat, dir: b.TempDir()}, fleet.DefaultPolicy()
	archiver, err := archive.New(archive.Options{Dir: s.dir})
	apiMust(b, err)
	policy.CheckpointAfter = 0
	s.App = servertest.Start(b, servertest.Options{Providers: []sandbox.NamedProvider{{Name: "bench", Provider: provider}}, Archiver: archiver, Policy: &policy})
	s.resolve()
	return s
}

func (s *benchSession) resolve() {
	s.Admin.Do(http.MethodPut, s.path, "").Want(http.StatusCreated)
	s.box = servertest.Decode[struct{ Sandbox struct{ ID sandbox.ID } }](s.Admin.Do(http.MethodPost, s.path+"/resolve", "")).Sandbox.ID
}

const firstCommit = `git init -q; git config user.name Sample; git config user.email sample@example.com
	git config gc.auto 0; git config core.compression 0; git add -A; git commit -qm first`

var benchProviders = map[string]func(*testing.B) sandbox.Provider{
	"local": func(b *testing.B) sandbox.Provider { return localtest.New(b, local.Options{}) },
	"docker": func(b *testing.B) sandbox.Provider {
		provider, err := docker.New(docker.Options{Host: dockertest.Start(b).Host, Image: dockertest.Image, Guest: guesttest.Binaries(b)})
		apiMust(b, err)
		b.Cleanup(func() { provider.Close() })
		return provider
	},
}

func (s *benchSession) checkpoint() string {
	return servertest.Decode[struct{ ID string }](s.Admin.Do(http.MethodPost, s.path+"/checkpoints", "").Want(http.StatusCreated)).ID
}

func (s *benchSession) exec(line string) {
	s.Admin.Do(http.MethodPost, s.path+"/exec", fmt.Sprintf(`{"command": %q, "timeout_s": 600}`, line)).Want(http.StatusOK, `"exit_code":0`)
}

func median(of int, measure func() float64) float64 {
	all := make([]float64, of)
	for i := range all {
		all[i] = measure()
	}
	slices.Sort(all)
	return all[of/2]
}

// BenchmarkCheckpoints compares checkpoints, through the API, with git and restic on a copy of the same files.
func BenchmarkCheckpoints(b *testing.B) {
	testenv.Program(b, "git", "apt-get install git")
	testenv.Program(b, "restic", "install restic, such as conda-forge's")
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	w := newLargeWorkspace()
	copied, repository := w.onDisk(b), b.TempDir()
	runIn(b, copied, "restic -q init -r "+repository+"; sync")
	restic := secondsFor(func() { runIn(b, copied, "restic -q backup -r "+repository+" .") })
	runIn(b, copied, firstCommit)

	for name, open := range benchProviders {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s := startBenchSession(b, open(b))
				apiMust(b, s.Provider.Workspace(s.box).Import(b.Context(), w.tree))
				s.exec("sync")
				var first float64
				b.ReportMetric(testenv.AddedMemory(func() { first = secondsFor(func() { s.checkpoint() }) }), "first-added-MiB")
				b.ReportMetric(first, "first-s")
				b.ReportMetric(first/restic, "first/restic")
				b.ReportMetric(folderSize(b, s.dir)/folderSize(b, repository), "size/restic-size")
				s.measureOneFile(w, copied)
				s.measureGoingBack(w)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s *benchSession) measureOneFile(w largeWorkspace, copied string) {
	var ours, gits []float64
	var stored float64
	for i := range 7 {
		edit := fmt.Sprintf("echo %d >> %s", i, w.name(i*w.files/7))
		runIn(s.b, copied, edit)
		s.exec(edit)
		before := folderSize(s.b, s.dir)
		gits = append(gits, secondsFor(func() { runIn(s.b, copied, "git add -A && git commit -qm next") }))
		ours = append(ours, secondsFor(func() { s.checkpoint() }))
		stored = max(stored, folderSize(s.b, s.dir)-before)
	}
	slices.Sort(ours)
	slices.Sort(gits)
	s.b.ReportMetric(ours[3]*1000, "one-file-ms")
	s.b.ReportMetric(ours[3]/gits[3], "one-file/git")
	s.b.ReportMetric(stored/1024, "one-file-most-KiB")
}

// measureGoingBack takes for a full restore that of a lost sandbox, which has nothing to archive first.
func (s *benchSession) measureGoingBack(w largeWorkspace) {
	var edit string
	for i := range 10 {
		edit += "echo ruined > " + w.name(i*w.files/10) + ";"
	}
	good := s.checkpoint()
	rewind := median(5, func() float64 {
		s.exec(edit)
		return secondsFor(func() {
			s.Admin.Do(http.MethodPost, s.path+"/rewind", `{"checkpoint_id": "`+good+`"}`).Want(http.StatusOK, `"modified":10`)
		})
	})
	s.exec(edit)
	bad := s.checkpoint()
	diff := median(5, func() float64 {
		return secondsFor(func() { s.Admin.Get(s.path+"/diff?from="+good+"&to="+bad).Want(http.StatusOK, `"modified":10`) })
	})
	apiMust(s.b, s.Provider.Delete(s.b.Context(), s.box))
	s.Admin.Do(http.MethodPost, apiRoot+"/scans", "").Want(http.StatusOK)
	syscall.Sync()
	restore := secondsFor(func() { s.Admin.Do(http.MethodPost, s.path+"/resolve", "").Want(http.StatusOK, `"restored"`) })
	s.b.ReportMetric(restore, "restore-s")
	s.b.ReportMetric(restore/rewind, "rewind-times-faster")
	s.b.ReportMetric(restore/diff, "diff-times-faster")
}

// BenchmarkAppendToALog adds 1 MiB that does not compress to a log of 1 GiB.
func BenchmarkAppendToALog(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	for b.Loop() {
		s := startBenchSession(b, localtest.New(b, local.Options{}))
		s.exec(fmt.Sprintf("head -c %dM /dev/urandom > log", newLargeWorkspace().bigMiB*1024/200))
		s.checkpoint()
		s.exec("head -c 1M /dev/urandom >> log")
		before := folderSize(b, s.dir)
		b.ReportMetric(secondsFor(func() { s.checkpoint() }), "append-s")
		b.ReportMetric((folderSize(b, s.dir)-before)/(1<<20), "stored-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkCommandsBesideCheckpoints has 100 sessions of 200 files each run three commands
// that change a file, and then think for long enough to be saved. Two tenants of one
// server take turns: one has automatic checkpoints, and the other has none.
func BenchmarkCommandsBesideCheckpoints(b *testing.B) {
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	policy := fleet.DefaultPolicy()
	off := policy.Rules
	off.CheckpointAfter = 0
	policy.Tenants = map[fleet.Tenant]fleet.Rules{"off": off}
	app := servertest.Start(b, servertest.Options{Policy: &policy, Background: true})
	const sessions, rounds = 100, 3
	think := policy.CheckpointAfter + 2*time.Second
	exec := func(tenant string, i int, line string) float64 {
		path := fmt.Sprintf("%s/tenants/%s/sessions/s%d/exec", apiRoot, tenant, i)
		return 1000 * secondsFor(func() {
			app.Admin.Do(http.MethodPost, path, `{"command": "`+line+`"}`).Want(http.StatusOK, `"exit_code":0`)
		})
	}
	latencies := map[string][]float64{}
	for b.Loop() {
		for turn, tenant := range []string{"off", "on", "off", "on"} {
			for i := 0; i < sessions && turn < 2; i++ {
				app.Session(tenant, fmt.Sprint("s", i), "", "")
				exec(tenant, i, "head -c 819200 /dev/urandom | split -b 4096 -a 3")
			}
			time.Sleep(think)
			var busy sync.WaitGroup
			seen := make([][]float64, sessions)
			for i := range sessions {
				busy.Go(func() {
					time.Sleep(think * time.Duration(i) / sessions)
					for range rounds {
						for range 3 {
							seen[i] = append(seen[i], exec(tenant, i, "date >> xaaa"))
							time.Sleep(200 * time.Millisecond)
						}
						time.Sleep(think)
					}
				})
			}
			busy.Wait()
			latencies[tenant] = append(latencies[tenant], slices.Concat(seen...)...)
		}
	}
	saved, err := app.DB.CheckpointsOf(b.Context(), fleet.SessionKey{Tenant: "on", ID: "s0"})
	if err != nil || len(saved) < 2*rounds {
		b.Errorf("a busy session has %d checkpoints, %v", len(saved), err)
	}
	at := func(tenant string, share float64) float64 {
		return slices.Sorted(slices.Values(latencies[tenant]))[int(share*float64(len(latencies[tenant])))]
	}
	b.ReportMetric(at("off", 0.5), "off-ms")
	b.ReportMetric(at("on", 0.5)/at("off", 0.5), "on/off")
	b.ReportMetric(at("on", 0.99)/at("off", 0.99), "p99-on/off")
	b.ReportMetric(0, "ns/op")
}
