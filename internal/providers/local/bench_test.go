package local

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// fill writes a workspace in which most files are small and a few hold most of
// the bytes. One file in three is noise, as images are; the rest is log text.
func fill(b *testing.B, dir string, files, total int) {
	const pool = 16 << 20
	source := rand.NewChaCha8([32]byte{})
	random, noise := rand.New(source), make([]byte, pool)
	_, _ = source.Read(noise)
	var text []byte
	for len(text) < pool {
		text = fmt.Appendf(text, "%s order=%d customer=%x took=%dms\n",
			[]string{"INFO paid", "INFO shipped", "WARN retrying", "DEBUG cache miss"}[random.IntN(4)], len(text), random.Uint32(), random.IntN(900))
	}
	weights := func(i int) int {
		switch {
		case i%100 == 0:
			return 1000
		case i%10 == 0:
			return 40
		}
		return 4
	}
	sum := 0
	for i := range files {
		sum += weights(i)
	}
	for i := range files {
		size := total*weights(i)/sum + 1
		content := [][]byte{noise, text, text}[i%3][random.IntN(pool-size):][:size]
		folder := filepath.Join(dir, fmt.Sprint(i/1000), fmt.Sprint(i/50))
		must(b, os.MkdirAll(folder, 0o755))
		must(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), content, 0o644))
	}
}

// BenchmarkArchiveAndRestore compares 1 GiB in 10,000 files with zip -1 and
// unzip. Our times include making the result durable; theirs do not.
func BenchmarkArchiveAndRestore(b *testing.B) {
	zip, unzip := testenv.Program(b, "zip", "install zip"), testenv.Program(b, "unzip", "install unzip")
	files, total := 10_000, 1<<30
	if testing.Short() {
		files, total = 1000, 100<<20
	}
	p, ctx := open(b, b.TempDir()), b.Context()
	w := create(b, p, "source")
	fill(b, w.dir(), files, total)

	took := map[string]time.Duration{}
	var memory, size float64
	timed := func(step string, run func()) {
		syscall.Sync() // No step pays for what the one before left unwritten.
		memory = max(memory, testenv.AddedMemory(func() {
			start := time.Now()
			run()
			took[step] += time.Since(start)
		}))
	}
	run := func(program string, args ...string) func() {
		return func() {
			cmd := exec.CommandContext(ctx, program, args...)
			cmd.Dir = w.dir()
			must(b, cmd.Run())
		}
	}
	for b.Loop() {
		scratch, restored := b.TempDir(), create(b, p, "restored")
		baseline := filepath.Join(scratch, "baseline.zip")
		var archiver *archivetest.Store
		var saved fleet.Checkpoint
		timed("zip", run(zip, "-1", "-qry", baseline, "."))
		timed("archive", func() { archiver, saved = save(b, w, scratch) })
		timed("unzip", run(unzip, "-q", baseline, "-d", filepath.Join(scratch, "unzipped")))
		timed("restore", func() { must(b, restored.Import(ctx, archiver.Whole(ctx, saved))) })

		if _, again := save(b, restored, filepath.Join(scratch, "again")); saved.Files != int64(files) || again.Bytes != saved.Bytes || saved.Bytes < int64(total) {
			b.Fatalf("saved %d files of %d bytes, and restored %d bytes", saved.Files, saved.Bytes, again.Bytes)
		}
		info, err := os.Stat(baseline)
		must(b, err)
		size = float64(saved.Size) / float64(info.Size())
		must(b, p.Delete(ctx, restored.id))
		must(b, os.RemoveAll(scratch))
	}
	b.ReportMetric(0, "ns/op")
	for step, d := range took {
		b.ReportMetric(d.Seconds()/float64(b.N), step+"-s")
	}
	b.ReportMetric(float64(took["archive"])/float64(took["zip"]), "archive/zip")
	b.ReportMetric(float64(took["restore"])/float64(took["unzip"]), "restore/unzip")
	b.ReportMetric(size, "size/zip-size")
	b.ReportMetric(memory, "added-MiB")
}
