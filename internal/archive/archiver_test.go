package archive_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code errs.Code, words string) {
	t.Helper()
	if errs.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %q (%v), want %q with %q", errs.CodeOf(err), err, code, words)
	}
}

func open(t testing.TB, opts archive.Options) *archivetest.Store {
	t.Helper()
	return archivetest.Open(t, opts)
}

func save(t testing.TB, a *archivetest.Store, tree workspace.Tree) fleet.Checkpoint {
	t.Helper()
	return a.Take(t, tree)
}

func trySave(ctx context.Context, a *archivetest.Store, tree workspace.Tree) (fleet.Checkpoint, error) {
	return a.Try(ctx, a.Request(workspace.Source{Whole: tree}))
}

// objects returns the paths of the session's objects that match a pattern.
func objects(t testing.TB, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, archivetest.Folder, pattern))
	must(t, err)
	return paths
}

func storedBytes(t testing.TB, dir string) (n int64) {
	for _, path := range objects(t, dir, "*") {
		info, err := os.Stat(path)
		must(t, err)
		n += info.Size()
	}
	return n
}

func zipPath(dir string, saved fleet.Checkpoint) string {
	return filepath.Join(dir, string(saved.ID)+".zip")
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) != 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(data)
	return string(data)
}

// logLines returns text in which every line differs, and which compresses.
func logLines(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%08d INFO step finished in %d ms\n", i, i*7919%1000)
	}
	return text.String()[:size]
}

// brokenTree fails in the middle of a file, after size bytes.
func brokenTree(size int, cause error) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return visit(pt.File("a.bin", "").Entry, io.MultiReader(strings.NewReader(noise(size)), iotest.ErrReader(cause)))
	}
}

func conform(t *testing.T, a *archivetest.Store) {
	pt.RunFiles(t, func(t *testing.T, tree workspace.Tree) workspace.Files { return a.Files(save(t, a, tree)) })
	pt.RunTree(t, func(t *testing.T, tree workspace.Tree) workspace.Tree { return a.Whole(t.Context(), save(t, a, tree)) })
	pt.WantTree(t, a.Whole(t.Context(), save(t, a, pt.TreeOf())), nil)
}

func TestArchiveReadsLikeAWorkspace(t *testing.T) {
	conform(t, open(t, archive.Options{Dir: t.TempDir()}))
}

func TestUnzipOfAnExportGivesTheWorkspaceBack(t *testing.T) {
	unzip := testenv.Program(t, "unzip", "install unzip")
	dir, out, log := t.TempDir(), t.TempDir(), logLines(3<<20+5)
	script := pt.File("src/run.sh", "#!/bin/sh\n").WithMode(0o750)
	a := open(t, archive.Options{Dir: dir, Exclude: []string{"cache"}})
	saved := save(t, a, pt.TreeOf(
		pt.Dir("src"), script, pt.Dir("empty"), pt.File("报告.log", log), pt.Link("latest", "src/run.sh"), pt.Dir("cache"),
	))
	if stored := storedBytes(t, dir); saved.Files != 2 || saved.Bytes != int64(len(log))+10 || max(saved.Size-stored, stored-saved.Size) > 2 || saved.Size > saved.Bytes/3 {
		t.Errorf("contents = %+v, for %d bytes stored", saved.Contents, stored)
	}
	var exported bytes.Buffer
	must(t, archive.WriteZip(&exported, saved, a.Whole(t.Context(), saved)))
	must(t, os.WriteFile(zipPath(dir, saved), exported.Bytes(), 0o600))
	cmd := exec.Command(unzip, "-q", zipPath(dir, saved), "-d", out)
	cmd.Env = []string{"LC_ALL=C.UTF-8", "TZ=Asia/Tokyo"}
	if said, err := cmd.CombinedOutput(); err != nil || len(said) > 0 {
		t.Fatalf("unzip: %v: %s", err, said)
	}
	for name, want := range map[string]string{
		"workspace/报告.log": log, "workspace/latest": script.Content,
		"left-out.txt": "\"/workspace/cache\": it is excluded by the pattern cache\n",
	} {
		if got, err := os.ReadFile(filepath.Join(out, name)); err != nil || string(got) != want {
			t.Errorf("%s = %.80q, %v", name, got, err)
		}
	}
	if info, err := os.Stat(filepath.Join(out, "workspace/src/run.sh")); err != nil || info.Mode() != 0o750 || !info.ModTime().Equal(script.Modified) {
		t.Errorf("run.sh = %v, %v", info, err)
	}
	wantEmpty(t, filepath.Join(out, "workspace/empty"))
}

func TestRangesAtChunkEdges(t *testing.T) {
	// Text that repeats has no place to cut, so it is cut at the largest size.
	const block = 2 << 20
	a, text := open(t, archive.Options{Dir: t.TempDir()}), strings.Repeat("0123456789\n", block)
	for _, size := range []int{block - 1, block, block + 1, 2 * block, 2*block + 1} {
		file, err := a.Files(save(t, a, pt.TreeOf(pt.File("a.log", text[:size])))).Open(t.Context(), pt.At("a.log"))
		must(t, err)
		for _, offset := range []int{0, block - 1, block, size - 1, size} {
			reader, err := file.Read(t.Context(), int64(offset), 1<<62)
			must(t, err)
			if got, err := io.ReadAll(reader); err != nil || string(got) != text[min(offset, size):size] {
				t.Errorf("%d bytes from %d: got %d, %v", size, offset, len(got), err)
			}
			must(t, reader.Close())
		}
	}
}

func TestAFolderThatSpansManyPages(t *testing.T) {
	const count = 1<<16 + 10
	a := open(t, archive.Options{Dir: t.TempDir()})
	items := make([]pt.Item, count)
	for i := range items {
		items[i] = pt.Dir(fmt.Sprint(i))
	}
	items[count-1] = pt.File("last.txt", "found")
	files, listed := a.Files(save(t, a, pt.TreeOf(items...))), 0
	must(t, files.List(t.Context(), workspace.Root, func(workspace.Entry) error {
		listed++
		return nil
	}))
	if got, err := pt.ReadFile(t.Context(), files, pt.At("last.txt")); err != nil || got != "found" || listed != count {
		t.Errorf("listed %d, read %q, %v", listed, got, err)
	}
}

func TestAnyTimeIsKept(t *testing.T) {
	a := open(t, archive.Options{Dir: t.TempDir()})
	for _, year := range []int{1901, 1975, 2400, 12000} {
		item := pt.File("a", "")
		item.Modified = time.Date(year, 6, 1, 0, 0, 0, 7, time.UTC)
		if entry, err := a.Files(save(t, a, pt.TreeOf(item))).Stat(t.Context(), item.Path); err != nil || !entry.Modified.Equal(item.Modified) {
			t.Errorf("%d came back as %v, %v", year, entry.Modified, err)
		}
	}
}

func TestFailedSaveKeepsNothing(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir})
	for _, cause := range []error{sandbox.ErrGone, io.ErrUnexpectedEOF, fmt.Errorf("read: %w", io.EOF)} {
		if _, err := trySave(t.Context(), a, brokenTree(20<<20, cause)); !errors.Is(err, cause) {
			t.Errorf("got %v, want %v", err, cause)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := trySave(cancelled, a, pt.TreeOf(pt.File("a", "a"))); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled save gave %v", err)
	}
	wantEmpty(t, dir)
}

func TestFullDiskIsAClearFailure(t *testing.T) {
	testenv.OnSmallDisk(t, 1<<20, func(dir string) {
		a := open(t, archive.Options{Dir: dir})
		_, err := trySave(t.Context(), a, pt.TreeOf(pt.File("big.bin", noise(2<<20))))
		wantCode(t, err, errs.CodeDiskFull, "full")
		wantEmpty(t, dir)
		items := []pt.Item{pt.File("small.bin", noise(800<<10))}
		pt.WantTree(t, a.Whole(t.Context(), save(t, a, pt.TreeOf(items...))), items)
	})
}

func TestBadOptionsNameTheirKey(t *testing.T) {
	s3 := func(endpoint, bucket, key string) archive.Options {
		return archive.Options{S3: &archive.S3{Endpoint: endpoint, Bucket: bucket, AccessKey: key, SecretKey: key}}
	}
	for want, all := range map[string][]archive.Options{
		"archives.max_size":      {{MaxSize: -1}},
		"archives.exclude":       {{Exclude: []string{"[a"}}, {Exclude: []string{""}}, {Exclude: []string{"../a"}}, {Exclude: []string{"a/**/b"}}},
		"archives.s3.endpoint":   {s3("", "bucket", "k"), s3("ftp://example.com", "bucket", "k"), s3("https://me:hunter2@example.com", "bucket", "k")},
		"archives.s3.bucket":     {s3("example.com", "", "k")},
		"archives.s3.access_key": {s3("example.com", "bucket", "")},
	} {
		for _, opts := range all {
			if _, err := archive.New(opts); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: got %v, want a word on %s", opts, err, want)
			}
		}
	}
}
