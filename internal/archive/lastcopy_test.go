package archive_test

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// mapFile maps a file's first page, as a database does.
func (l *live) mapFile(name string) []byte {
	file, err := l.root.OpenFile(name, os.O_RDWR, 0)
	must(l, err)
	defer file.Close()
	memory, err := syscall.Mmap(int(file.Fd()), 0, 3, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(l, err)
	l.Cleanup(func() { _ = syscall.Munmap(memory) })
	return memory
}

func TestAWriteThroughAMappingIsInTheNextCheckpoint(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is mapped")
	}
	a, l := open(t, archive.Options{Dir: t.TempDir()}), newLive(t)
	l.write("db", "...")
	memory := l.mapFile("db")
	copy(memory, "OLD")
	l.take(a)
	copy(memory, "NEW")
	if got, err := pt.ReadFile(t.Context(), a.Files(l.take(a)), pt.At("db")); err != nil || got != "NEW" {
		t.Errorf("it holds %q, %v", got, err)
	}
}

// stampless is a file system on which no change ever shows.
type stampless struct {
	*live
	// earlier has a guest from before there were checks.
	earlier bool
}

func still(entry workspace.Entry) workspace.Entry {
	entry.Stamp, entry.Modified = 1, time.Unix(1, 0)
	return entry
}

func (s stampless) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return s.live.Walk(ctx, exclude, func(entry workspace.Entry) error { return visit(still(entry)) })
}

func (s stampless) Read(ctx context.Context, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return s.live.Read(ctx, paths)(func(entry workspace.Entry, content io.Reader) error { return visit(still(entry), content) })
	}
}

func (s stampless) Check(ctx context.Context, spans []workspace.Span) ([]workspace.Path, error) {
	if s.earlier {
		return nil, workspace.ErrCannotScan
	}
	return s.live.Check(ctx, spans)
}

func TestWhatMustBeReadIsHashedInPlaceAndSentOnlyIfItDiffers(t *testing.T) {
	for earlier, sent := range map[bool][]string{false: {"hole", "large", "small"}, true: {"hole", "large", "same", "same-hole", "small"}} {
		a, l := open(t, archive.Options{Dir: t.TempDir()}), newLive(t)
		large := noise(3 << 20)
		l.write("same", large)
		l.write("large", large+"OLD")
		l.write("small", "OLD")
		l.writeSparse("hole", 17<<30, nil)
		l.writeSparse("same-hole", 17<<30, map[int64]string{1 << 30: "kept"})
		source := workspace.Source{Scanner: stampless{l, earlier}}
		first, err := a.Try(t.Context(), a.Request(source))
		must(t, err)

		l.write("large", large+"NEW")
		l.write("small", "NEW")
		l.writeSparse("hole", 17<<30, map[int64]string{9 << 30: "NEW"})
		l.read, source.MustRead = nil, workspace.NewPathSet(workspace.Root)
		last, err := a.Try(t.Context(), a.Request(source))
		must(t, err)
		wantChanges(t, a, first, last, "modified hole", "modified large", "modified small")
		if !slices.Equal(l.read, sent) {
			t.Errorf("%v were sent, want %v", l.read, sent)
		}
	}
}

func TestPastTheLimitAPartIsSavedAndAllIsCompared(t *testing.T) {
	a, l := open(t, archive.Options{Dir: t.TempDir(), MaxSize: 1024}), newLive(t)
	for _, name := range []string{"docs/report", "docs/other", "gone/file", "notes"} {
		l.write(name, "good")
	}
	good := l.take(a)
	l.write("docs/report", "ruin")
	l.write("notes", "changed too")
	l.write("huge", noise(2000))
	must(t, l.root.RemoveAll("gone"))

	l.read = nil
	changes, err := a.DiffLive(t.Context(), good, good, workspace.Source{Scanner: l})
	if err != nil || changes.Count().String() != "2 changed, 1 added, 1 removed" || !slices.Equal(l.read, []string{"docs/report"}) {
		t.Errorf("a comparison read %v, and gave %v, %v", l.read, changes, err)
	}
	part := workspace.Source{Scanner: l}.Under(workspace.NewPathSet(pt.At("docs/report"), pt.At("gone/file")))
	saved, err := a.Try(t.Context(), a.Request(part))
	must(t, errors.Join(err, restoreError(t, a, saved)))
	wantChanges(t, a, good, saved, "modified docs/report", "removed gone/file")
}
