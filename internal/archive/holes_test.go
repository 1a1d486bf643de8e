package archive_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// writeSparse makes a file that is a hole, but for some texts at their offsets.
func (l *live) writeSparse(name string, size int64, texts map[int64]string) {
	file, err := l.root.Create(name)
	must(l, err)
	defer file.Close()
	must(l, errors.Join(file.Truncate(size), file.Chmod(0o644)))
	for offset, text := range texts {
		_, err := file.WriteAt([]byte(text), offset)
		must(l, err)
	}
}

type noHooks struct{}

func (noHooks) Grow() error                               { return nil }
func (noHooks) Made(*os.File, string, workspace.Entry)    {}
func (noHooks) Done(file *os.File, _ workspace.Path)      { _ = file.Close() }
func (noHooks) Explain(_ workspace.Path, err error) error { return err }

// overTheWire passes a tree through the stream that a guest speaks.
func overTheWire(t *testing.T, tree workspace.Tree) workspace.Tree {
	var stream bytes.Buffer
	must(t, dirsync.Send(&stream, tree))
	return dirsync.Receive(&stream, func(err error) error { return err })
}

// Were any step to read the hole, this would take hours.
func TestAHoleCountsForNothingAndComesBack(t *testing.T) {
	const size = 4 << 40
	a, l := open(t, archive.Options{Dir: t.TempDir(), MaxSize: 64 << 10}), newLive(t)
	texts := map[int64]string{0: "start", 17 << 30: "middle", size - 3: "end"}
	l.writeSparse("disk", size, texts)
	l.writeSparse("void", 17<<30, nil)
	saved := save(t, a, overTheWire(t, scanned(t, l)))
	if saved.Bytes > 3*dirsync.BlockSize || saved.Size > 8<<10 || saved.Format != fleet.FormatSparse {
		t.Errorf("it saved %+v", saved.Contents)
	}
	if _, err := l.try(a); !errors.Is(err, fleet.ErrUnchanged) {
		t.Errorf("a scan of the same files gave %v", err)
	}
	a.Drop(t)
	must(t, a.Archiver.VerifyRow(t.Context(), "test", saved))

	back := newLive(t)
	must(t, dirsync.Apply(t.Context(), back.root, nil, overTheWire(t, a.Whole(t.Context(), saved)), noHooks{}))
	file, err := back.root.Open("disk")
	must(t, err)
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != size || info.Sys().(*syscall.Stat_t).Blocks*512 > 1<<20 {
		t.Errorf("it came back as %+v, %v", info, err)
	}
	stored, err := a.Files(saved).Open(t.Context(), pt.At("disk"))
	must(t, err)
	for offset, text := range texts {
		from := max(offset-1<<20, 0)
		want := string(make([]byte, offset-from)) + text
		content, err := stored.Read(t.Context(), from, int64(len(want)))
		must(t, err)
		for _, source := range []io.Reader{content, io.NewSectionReader(file, from, int64(len(want)))} {
			if got, err := io.ReadAll(source); err != nil || string(got) != want {
				t.Errorf("%q at %d did not come back: %v", text, offset, err)
			}
		}
		must(t, content.Close())
	}
	changes, err := a.DiffLive(t.Context(), saved, fleet.Checkpoint{}, workspace.Source{Scanner: back})
	if err != nil || len(changes) > 0 {
		t.Errorf("the copy differs by %v, %v", changes, err)
	}

	l.writeSparse("disk", size, map[int64]string{1 << 30: noise(65 << 10)})
	_, err = l.try(a)
	wantCode(t, err, errs.CodeTooLarge, "larger than 64 KiB")
}

func TestAFileHasOneHashWhetherItsZerosAreHolesOrNot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a, l := open(t, archive.Options{Dir: t.TempDir()}), newLive(t)
	for round := range 12 {
		size := int64(round)<<19 + random.Int64N(2)*random.Int64N(9<<20)
		texts := map[int64]string{}
		for range min(random.Int64N(4), size) {
			offset := random.Int64N(size)
			texts[offset] = noise(int(min(random.Int64N(1<<20), size-offset)))
		}
		l.writeSparse("file", size, texts)
		content, err := l.root.ReadFile("file")
		must(t, err)
		skipped := l.take(a)
		file := pt.File("file", string(content))
		file.Mode = 0o644
		wantChanges(t, a, skipped, save(t, a, pt.TreeOf(file)))
		if got, err := pt.ReadFile(t.Context(), a.Files(skipped), file.Path); err != nil || got != file.Content {
			t.Fatalf("round %d came back wrong: %v", round, err)
		}
	}
}

// The release that wrote this checkpoint listed each 512 KiB of a hole as a chunk.
func TestHolesInFormat2OpenAndCompareAsEqual(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format2-holes")))
	a, l := open(t, archive.Options{Dir: dir}), newLive(t)
	ids, err := a.List(t.Context())
	must(t, err)
	a.Rows, _, err = a.Read(t.Context(), ids)
	must(t, err)
	old := a.Rows[0]

	must(t, dirsync.Apply(t.Context(), l.root, nil, a.Whole(t.Context(), old), noHooks{}))
	want := "start" + string(make([]byte, 20<<20)) + strings.Repeat("middle", 200_000) + string(make([]byte, 9<<20+7))
	if got, err := l.root.ReadFile("disk"); err != nil || string(got) != want {
		t.Fatalf("it came back wrong: %v", err)
	}
	if changes, err := a.DiffLive(t.Context(), old, old, workspace.Source{Scanner: l}); err != nil || len(changes) > 0 {
		t.Errorf("the copy differs by %v, %v", changes, err)
	}
	again := save(t, a, scanned(t, l))
	if old.Format != fleet.FormatPacked || again.Format != fleet.FormatSparse || again.Changes.Total() > 0 {
		t.Errorf("%+v was followed by %+v", old.Contents, again.Contents)
	}
	wantChanges(t, a, old, again)
	wantChanges(t, a, again, old)
	a.Drop(t, old)
	must(t, restoreError(t, a, again))
}

// scanned streams a whole workspace through a scanner, which knows of holes.
func scanned(t *testing.T, scanner workspace.Scanner) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		var files []workspace.Path
		err := scanner.Walk(t.Context(), nil, func(entry workspace.Entry) error {
			if entry.Type != workspace.TypeFile {
				return visit(entry, nil)
			}
			files = append(files, entry.Path)
			return nil
		})
		if err != nil {
			return err
		}
		return scanner.Read(t.Context(), files)(visit)
	}
}
