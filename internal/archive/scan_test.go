package archive_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// live is a real folder, which counts what is read of it.
type live struct {
	*testing.T
	root *os.Root
	read []string
	// beforeRead, if set, runs between a scan's two steps.
	beforeRead func()
}

func newLive(t *testing.T) *live {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return &live{T: t, root: root}
}

func (l *live) write(name, content string) {
	must(l, errors.Join(l.root.MkdirAll(path.Dir(name), 0o755), l.root.WriteFile(name, []byte(content), 0o644)))
}

func (l *live) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	return dirsync.Walk(ctx, l.root, exclude, visit)
}

func (l *live) Read(ctx context.Context, paths []workspace.Path) workspace.Tree {
	for _, path := range paths {
		l.read = append(l.read, path.Rel())
	}
	if l.beforeRead != nil {
		l.beforeRead()
	}
	return dirsync.Read(ctx, l.root, paths)
}

func (l *live) Check(ctx context.Context, spans []workspace.Span) ([]workspace.Path, error) {
	return dirsync.Check(ctx, l.root, spans)
}

func (l *live) try(a *archivetest.Store) (fleet.Checkpoint, error) {
	req := a.Request(workspace.Source{Scanner: l})
	l.read, req.IfChanged = nil, true
	return a.Try(l.Context(), req)
}

func (l *live) take(a *archivetest.Store) fleet.Checkpoint {
	l.Helper()
	saved, err := l.try(a)
	must(l, err)
	return saved
}

func wantChanges(t *testing.T, a *archivetest.Store, from, to fleet.Checkpoint, want ...string) {
	t.Helper()
	changes, err := a.Diff(t.Context(), from, to)
	var got []string
	for _, c := range changes.Shown() {
		got = append(got, string(c.Kind())+" "+c.Path.Rel())
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the changes are %q (%v), want %q", got, err, want)
	}
}

func TestAScanReadsOnlyWhatChangedAndMissesNothing(t *testing.T) {
	a, l := open(t, archive.Options{Dir: t.TempDir(), Exclude: []string{"cache"}}), newLive(t)
	for _, name := range []string{"same", "edited", "a", "b", "mode", "gone/deep/file", "cache/big"} {
		l.write(name, "old "+name[:1])
	}
	info, err := l.root.Stat("edited")
	must(t, errors.Join(err, l.root.Chtimes("a", info.ModTime(), info.ModTime()), l.root.Chtimes("b", info.ModTime(), info.ModTime())))
	first := l.take(a)

	// Neither the edit nor the swap changes a size or a date.
	l.write("edited", "new e")
	l.write("cache/more", "excluded")
	must(t, errors.Join(
		l.root.Chtimes("edited", info.ModTime(), info.ModTime()), l.root.Rename("a", "c"), l.root.Rename("b", "a"), l.root.Rename("c", "b"),
		l.root.Chmod("mode", 0o755), l.root.RemoveAll("gone"), l.root.Mkdir("empty", 0o755), l.root.Symlink("same", "link"),
	))
	second := l.take(a)
	wantChanges(t, a, first, second, "modified a", "modified b", "modified edited", "added empty", "added link", "modified mode", "removed gone/deep/file")
	if want := []string{"a", "b", "edited", "mode"}; !slices.Equal(l.read, want) || second.Changing || second.Changes.String() != "4 changed, 2 added, 1 removed" {
		t.Errorf("it read %v, want %v, and saved %+v", l.read, want, second.Contents)
	}

	must(t, l.root.Chtimes("same", time.Now(), time.Now()))
	if _, err := l.try(a); !errors.Is(err, fleet.ErrUnchanged) || !slices.Equal(l.read, []string{"same"}) {
		t.Errorf("after a touch it read %v and gave %v", l.read, err)
	}
}

func TestACheckpointSaysIfFilesChangedMeanwhile(t *testing.T) {
	for name, meddle := range map[string]func(*live){
		"an edit":    func(l *live) { l.write("a", "edited meanwhile") },
		"a removal":  func(l *live) { must(l, l.root.Remove("a")) },
		"a new file": func(l *live) { l.write("c", "new") },
		"a link":     func(l *live) { must(l, errors.Join(l.root.Remove("a"), l.root.Symlink("b", "a"))) },
	} {
		a, l := open(t, archive.Options{Dir: t.TempDir()}), newLive(t)
		l.write("a", "a")
		l.write("b", "b")
		l.beforeRead = func() { meddle(l) }
		if saved := l.take(a); !saved.Changing || restoreError(t, a, saved) != nil {
			t.Errorf("%s gave %+v", name, saved.Contents)
		}
	}
}

func TestOnlyWhatChangedIsStored(t *testing.T) {
	dir, random := t.TempDir(), noise(12<<20)
	a := open(t, archive.Options{Dir: dir})
	items := []pt.Item{pt.File("big.log", random[:10<<20])}
	for i := range 20_000 {
		items = append(items, pt.File(fmt.Sprint(i), random[i*100:][:100]))
	}
	first := save(t, a, pt.TreeOf(items...))
	if n := len(objects(t, dir, "*")); n > 4 {
		t.Errorf("20,000 files are %d objects", n)
	}
	grows := func(what string, most int64) fleet.Checkpoint {
		before, saved := storedBytes(t, dir), save(t, a, pt.TreeOf(items...))
		if grown := storedBytes(t, dir) - before; grown > most || grown > saved.Size+2 {
			t.Errorf("%s stored %d bytes and reported %d; want at most %d", what, grown, saved.Size, most)
		}
		return saved
	}
	grows("no change", 1<<10)
	items[777] = pt.File("776", "changed")
	wantChanges(t, a, first, grows("one small file", 64<<10), "modified 776")
	items[0] = pt.File("big.log", random[:11<<20])
	grows("a megabyte appended", 4<<20)
	items[0] = pt.File("big.log", "a new first line\n"+random[:11<<20])
	grows("a line put in front", 3<<20)
	items[0] = pt.File("renamed.log", random[:10<<20])
	pt.WantTree(t, a.Whole(t.Context(), grows("an older version under a new name", 128<<10)), items)
}

func TestAScanThatFailsFallsBackOnTheWholeTree(t *testing.T) {
	a, items := open(t, archive.Options{Dir: t.TempDir()}), []pt.Item{pt.File("a", "whole")}
	saved, err := a.Try(t.Context(), a.Request(workspace.Source{Scanner: lyingScanner{}, Whole: pt.TreeOf(items...)}))
	must(t, err)
	pt.WantTree(t, a.Whole(t.Context(), saved), items)
}

// lyingScanner lists one file, and sends another.
type lyingScanner struct{ workspace.Scanner }

func (lyingScanner) Walk(_ context.Context, _ workspace.Exclusions, visit func(workspace.Entry) error) error {
	return visit(pt.File("a", "a").Entry)
}

func (lyingScanner) Read(context.Context, []workspace.Path) workspace.Tree {
	return pt.TreeOf(pt.File("../b", "b"))
}
