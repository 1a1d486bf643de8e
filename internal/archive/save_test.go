package archive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

func omitted(saved fleet.Checkpoint) (paths []string) {
	for _, omission := range saved.LeftOut {
		paths = append(paths, omission.Path.Rel())
	}
	return paths
}

func TestExcludedFoldersAreListedAndNotRead(t *testing.T) {
	tree := pt.TreeOf(
		pt.Dir("cache"), pt.File("cache/big", noise(2000)), pt.Dir("app"), pt.Dir("app/cache"), pt.Dir("app/cache/deeper"),
		pt.Dir("docs"), pt.File("docs/cache", "a file, so it stays"),
	)
	both, top, inner := []string{"cache", "app/cache"}, []string{"cache"}, []string{"app/cache"}
	for pattern, want := range map[string][]string{
		"cache": both, "cache/": both, "**/cache": both, "**/cache/**": both, " c*e ": both,
		"/cache": top, "./cache": top, "/workspace/cache/": top, "app/cache": inner, "*/cache": inner, "Cache": nil,
	} {
		saved := save(t, open(t, archive.Options{Dir: t.TempDir(), Exclude: []string{pattern}}), tree)
		if got := omitted(saved); !slices.Equal(got, want) || saved.LeftOutCount != int64(len(want)) || (saved.Files == 1) != slices.Contains(want, "cache") {
			t.Errorf("%q left out %v and kept %d files; want %v left out", pattern, got, saved.Files, want)
		}
	}
}

func TestWhatCannotBeSavedIsNoted(t *testing.T) {
	a := open(t, archive.Options{Dir: t.TempDir()})
	pipe, flagged := pt.Dir("pipe"), pt.File("flagged", "x")
	pipe.Type, flagged.Problem = workspace.TypeOther, "the provider cannot carry its name"
	kept := []pt.Item{pt.File("a", "first"), pt.Link("out", "/etc")}
	saved := save(t, a, pt.TreeOf(append(kept, pipe, flagged, pt.File("a", "second"), pt.File("out/passwd", "x"), pt.File("../up", "x"))...))
	if got, want := omitted(saved), []string{"pipe", "flagged", "a", "out/passwd", "../up"}; !slices.Equal(got, want) {
		t.Fatalf("left out %v, want %v", got, want)
	}
	if !strings.Contains(saved.LeftOut[0].Why, "pipe") || saved.LeftOut[1].Why != flagged.Problem {
		t.Errorf("reasons: %+v", saved.LeftOut)
	}
	pt.WantTree(t, a.Whole(t.Context(), saved), kept)

	var pipes []pt.Item
	for i := range 150 {
		pipe.Path = pt.At(fmt.Sprint(i))
		pipes = append(pipes, pipe)
	}
	if saved = save(t, a, pt.TreeOf(pipes...)); len(saved.LeftOut) != 100 || saved.LeftOutCount != 150 {
		t.Errorf("recorded %d of %d omissions", len(saved.LeftOut), saved.LeftOutCount)
	}
}

func TestLimitsAreNamed(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir, MaxSize: 1024})
	a.Archiver.SetLimits(3, 200)
	sparse, lying := pt.File("sparse", ""), pt.File("lying", noise(1025))
	sparse.Size, lying.Size = 1<<50, 1
	for words, items := range map[string][]pt.Item{
		"larger than 1.0 KiB":    {pt.File("a", noise(1000)), pt.File("b", noise(25))},
		"is larger":              {sparse},
		"limit for an archive":   {lying},
		"more than 3 files":      {pt.Dir("a"), pt.Dir("b"), pt.Dir("c"), pt.Dir("d")},
		"add up to more than 20": {pt.Dir(strings.Repeat("n", 200))},
	} {
		_, err := trySave(t.Context(), a, pt.TreeOf(items...))
		wantCode(t, err, errs.CodeTooLarge, words)
	}
	wantEmpty(t, dir)
	save(t, a, pt.TreeOf(pt.Dir("a"), pt.File("b", noise(1000)), pt.File("c", noise(24))))
}

// A sandbox can make its provider send any tree at all.
func TestWhateverIsSavedCanBeRestored(t *testing.T) {
	a := open(t, archive.Options{Dir: t.TempDir()})
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "b", "..", "", `c\`, "\xff", "sandboard.json"}), 1, 3)
	item := rapid.Custom(func(t *rapid.T) pt.Item {
		rel := strings.Join(names.Draw(t, "names"), "/")
		return rapid.SampledFrom([]pt.Item{pt.File(rel, rel), pt.Dir(rel), pt.Link(rel, "/"), pt.Link(rel, "")}).Draw(t, "item")
	})
	rapid.Check(t, func(r *rapid.T) {
		saved := save(t, a, pt.TreeOf(rapid.SliceOfN(item, 0, 12).Draw(r, "tree")...))
		items, err := pt.Collect(a.Whole(t.Context(), saved))
		var files int64
		for _, item := range items {
			if item.Type == workspace.TypeFile && item.Content == item.Path.Rel() {
				files++
			}
		}
		if err != nil || files != saved.Files {
			r.Fatalf("restored %d of %d files: %v", files, saved.Files, err)
		}
	})
}
