package providertest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Every provider must carry oddNames. It may flag or refuse hardNames instead.
var (
	oddNames = []string{
		"a#1.txt", "a%20b.txt", "a b.txt", "90%.txt", "a+b?.txt", "-rf", "报告.txt", `it's "quoted".txt`,
		"$(id) `id` *;&.txt", ".hidden", "...", strings.Repeat("n", workspace.MaxNameLength),
	}
	hardNames = []string{"two\nlines.txt", "\nleading.txt", "byte-\xff.txt", `back\slash.txt`, " spaces "}
)

const manyFiles = 300

// noise returns repeatable bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return string(data)
}

func sampleItems() []Item {
	items := []Item{
		Dir("docs"), Dir("docs/empty").WithMode(0o750), File("docs/report.txt", "0123456789"), Link("docs/up", "../run.sh"),
		File("run.sh", "#!/bin/sh\n").WithMode(0o755), File("empty.txt", ""), File("big.bin", noise(3<<20+17)),
		Dir("links"),
		Link("links/inside", "../docs/report.txt"), Link("links/absolute", "/workspace/docs/report.txt"),
		Link("links/chain", "inside"), Link("links/folder", "../docs"), Link("links/root", "/workspace"),
		Link("links/dangling", "nothing"), Link("links/loop", "loop"),
		Link("links/outside", "/bin/sh"), Link("links/climbing", "../../bin/sh"), Link("links/outside-folder", "/bin"),
		Link("links/sly", "/workspace/../bin/sh"), Link("links/lookalike", "/workspace2/a.txt"),
		Dir("odd"),
	}
	for _, name := range oddNames {
		items = append(items, File("odd/"+name, name))
	}
	items = append(items, Dir("many"))
	for i := range manyFiles {
		items = append(items, File(fmt.Sprintf("many/%03d.txt", i), "x"))
	}
	return items
}

// RunFiles checks the contract of [workspace.Files], on what fill makes of a tree.
func RunFiles(t *testing.T, fill func(*testing.T, workspace.Tree) workspace.Files) {
	items := sampleItems()
	for _, name := range hardNames {
		items = append(items, File("many/"+name, name))
	}
	files := fill(t, TreeOf(items...))
	for _, test := range []struct {
		name string
		run  func(*testing.T, workspace.Files)
	}{
		{"StatAndListDescribeEntries", describesEntries},
		{"ReadsAnyRange", readsRanges},
		{"MissingAndWrongTypeAreToldApart", refusesWrongPaths},
		{"FollowsLinksThatStayInside", followsInsideLinks},
		{"RefusesLinksThatLeaveOrLoop", refusesOutsideLinks},
		{"OddNamesGiveTheirOwnBytes", carriesOddNames},
		{"ListingStopsWhenAsked", stopsListing},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, files) })
	}
}

// differs compares what every provider must keep of an entry.
func differs(got, want workspace.Entry) bool {
	if got.Path != want.Path || got.Type != want.Type || got.Problem != "" {
		return true
	}
	if want.Type == workspace.TypeSymlink {
		return got.Target != want.Target
	}
	return got.Mode != want.Mode || got.Modified.Unix() != want.Modified.Unix() || want.Type == workspace.TypeFile && got.Size != want.Size
}

func describesEntries(t *testing.T, files workspace.Files) {
	root, err := files.Stat(t.Context(), workspace.Root)
	if err != nil || root.Type != workspace.TypeDir || root.Path != workspace.Root {
		t.Errorf("Stat of the root = %+v, %v", root, err)
	}
	top, docs := list(t, files, workspace.Root), list(t, files, At("docs"))
	if len(top) != 7 || len(docs) != 3 || len(list(t, files, At("docs/empty"))) != 0 {
		t.Errorf("listings hold too much or too little: %v, %v", top, docs)
	}
	listings := map[workspace.Path]map[string]workspace.Entry{workspace.Root: top, At("docs"): docs}
	for _, want := range sampleItems() {
		listing, ok := listings[want.Path.Parent()]
		if !ok {
			continue
		}
		got, err := files.Stat(t.Context(), want.Path)
		if err != nil || differs(got, want.Entry) {
			t.Errorf("Stat = %+v, %v; want %+v", got, err, want.Entry)
		}
		if got = listing[want.Path.Name()]; got.Target == "" {
			got.Target = want.Target
		}
		if differs(got, want.Entry) {
			t.Errorf("listed %+v, want %+v", got, want.Entry)
		}
	}
}

func readsRanges(t *testing.T, files workspace.Files) {
	wantContent(t, files, "empty.txt", "")
	const size = 3<<20 + 17
	content := noise(size)
	file, err := files.Open(t.Context(), At("big.bin"))
	must(t, err)
	defer file.Close()
	abandoned, err := file.Read(t.Context(), 0, size)
	must(t, err)
	must(t, errOf(abandoned.Read(make([]byte, 10))))
	_ = abandoned.Close()
	for _, r := range [][2]int64{{size - 100, 100}, {0, 1}, {1<<20 - 3, 70000}, {5, 0}, {size - 5, 1000}, {size, 10}, {size + 10, 10}, {0, size}} {
		want := content[min(r[0], size):min(r[0]+r[1], size)]
		if got, err := readRange(t.Context(), file, r[0], r[1]); err != nil || got != want {
			t.Errorf("Read(%d, %d) gave %d bytes, %v; want the %d there", r[0], r[1], len(got), err, len(want))
		}
	}
}

func refusesWrongPaths(t *testing.T, files workspace.Files) {
	ctx := t.Context()
	for _, path := range []workspace.Path{At("nothing"), At("nothing/deeper.txt"), At("docs/report")} {
		for _, err := range []error{errOf(files.Stat(ctx, path)), errOf(files.Open(ctx, path)), files.List(ctx, path, ignore)} {
			wantCode(t, string(path), err, errs.CodeFileNotFound)
			wantErr(t, string(path), err, fs.ErrNotExist)
		}
	}
	wantCode(t, "opening a folder", errOf(files.Open(ctx, At("docs"))), errs.CodeInvalid)
	wantCode(t, "opening the root", errOf(files.Open(ctx, workspace.Root)), errs.CodeInvalid)
	wantCode(t, "listing a file", files.List(ctx, At("run.sh"), ignore), errs.CodeInvalid)
	wantCode(t, "a path through a file", errOf(files.Stat(ctx, At("run.sh/x"))), errs.CodeInvalid, errs.CodeFileNotFound)
}

func followsInsideLinks(t *testing.T, files workspace.Files) {
	for _, rel := range []string{"links/inside", "links/absolute", "links/chain", "links/folder/report.txt", "links/root/docs/report.txt"} {
		wantContent(t, files, rel, "0123456789")
	}
	// The second link's ".." counts from where it really is, not from the path asked for.
	wantContent(t, files, "links/folder/up", "#!/bin/sh\n")
	file, err := files.Open(t.Context(), At("links/inside"))
	must(t, err)
	defer file.Close()
	if entry := file.Entry(); entry.Path != At("links/inside") || entry.Size != 10 || entry.Modified.Unix() != sampleTime.Unix() {
		t.Errorf("an opened link = %+v, want its own path with the file's size and time", entry)
	}
	if entries := list(t, files, At("links/folder")); entries["report.txt"].Size != 10 {
		t.Errorf("listing through a link = %v", entries)
	}
	if entry, err := files.Stat(t.Context(), At("links/folder/report.txt")); err != nil || entry.Path != At("links/folder/report.txt") {
		t.Errorf("Stat through a link = %+v, %v", entry, err)
	}
}

func refusesOutsideLinks(t *testing.T, files workspace.Files) {
	ctx := t.Context()
	links := list(t, files, At("links"))
	for _, name := range []string{"outside", "climbing", "sly", "outside-folder", "loop", "dangling", "lookalike"} {
		entry, err := files.Stat(ctx, At("links/"+name))
		if err != nil || entry.Type != workspace.TypeSymlink || links[name].Type != workspace.TypeSymlink {
			t.Errorf("%s must show as a link: Stat = %+v, %v; listed as %+v", name, entry, err, links[name])
		}
	}
	for _, rel := range []string{"outside", "climbing", "sly", "outside-folder/sh", "loop", "loop/x"} {
		wantCode(t, "open "+rel, errOf(files.Open(ctx, At("links/"+rel))), errs.CodeInvalid)
	}
	wantCode(t, "stat through a link", errOf(files.Stat(ctx, At("links/outside-folder/sh"))), errs.CodeInvalid)
	wantCode(t, "list outside", files.List(ctx, At("links/outside-folder"), ignore), errs.CodeInvalid)
	wantCode(t, "open dangling", errOf(files.Open(ctx, At("links/dangling"))), errs.CodeFileNotFound)
	wantCode(t, "open lookalike", errOf(files.Open(ctx, At("links/lookalike"))), errs.CodeInvalid, errs.CodeFileNotFound)
}

func carriesOddNames(t *testing.T, files workspace.Files) {
	odd := list(t, files, At("odd"))
	for _, name := range oddNames {
		if odd[name].Size != int64(len(name)) || odd[name].Problem != "" {
			t.Errorf("%q is listed as %+v", name, odd[name])
		}
		wantContent(t, files, "odd/"+name, name)
	}
	many := list(t, files, At("many"))
	flagged := 0
	for _, entry := range many {
		if entry.Problem != "" {
			flagged++
		}
	}
	for _, name := range hardNames {
		if entry, ok := many[name]; ok && entry.Problem == "" {
			wantContent(t, files, "many/"+name, name)
		} else if flagged--; flagged < 0 {
			t.Errorf("%q is neither listed nor flagged", name)
		}
	}
	if len(many) != manyFiles+len(hardNames) {
		t.Errorf("listed %d entries, want %d", len(many), manyFiles+len(hardNames))
	}
}

func stopsListing(t *testing.T, files workspace.Files) {
	enough, visits := errors.New("enough"), 0
	err := files.List(t.Context(), At("many"), func(workspace.Entry) error {
		visits++
		return enough
	})
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("List = %v after %d visits, want the visitor's error after one", err, visits)
	}
}

// RunBulk checks the contract of [workspace.Bulk], on what fill makes of a tree.
func RunBulk(t *testing.T, fill func(*testing.T, workspace.Tree) workspace.Bulk) {
	items := append(sampleItems(), Dir("docs/node_modules"), Dir("docs/node_modules/.git"), File("docs/node_modules/.git/x", "x"))
	for _, name := range hardNames {
		items = append(items, Dir("docs/"+name), File("docs/"+name+"/"+name, name))
	}
	ctx, files := t.Context(), fill(t, TreeOf(items...))
	walk := func(req workspace.WalkRequest) (map[workspace.Path]workspace.Entry, error) {
		found := map[workspace.Path]workspace.Entry{}
		err := files.Walk(ctx, req, func(entry workspace.Entry) error {
			if _, twice := found[entry.Path]; twice {
				t.Errorf("%q was visited twice", entry.Path)
			}
			found[entry.Path] = entry
			return nil
		})
		return found, err
	}

	found, err := walk(workspace.WalkRequest{Dir: workspace.Root})
	must(t, err)
	for _, want := range items {
		got := found[want.Path]
		got.Target = cmp.Or(got.Target, want.Target)
		if differs(got, want.Entry) {
			t.Errorf("walked %+v, want %+v", got, want.Entry)
		}
	}
	if len(found) != len(items) {
		t.Errorf("walked %d entries, want %d", len(found), len(items))
	}
	WantTree(t, files.Pack(ctx, workspace.Root), items)

	found, err = walk(workspace.WalkRequest{Dir: At("links/folder")})
	if _, ok := found[At("links/folder/node_modules/.git/x")]; err != nil || !ok {
		t.Errorf("a walk through a link gave %v, %v", found, err)
	}
	packed, err := Collect(files.Pack(ctx, At("links/folder")))
	if err != nil || len(packed) != len(found) || !packed[0].Path.Within(At("links/folder")) {
		t.Errorf("a pack through a link gave %d entries, %v; want %d", len(packed), err, len(found))
	}
	for rel, code := range map[string]errs.Code{"nothing": errs.CodeFileNotFound, "run.sh": errs.CodeInvalid, "links/outside-folder": errs.CodeInvalid} {
		wantCode(t, "walk "+rel, errOf(walk(workspace.WalkRequest{Dir: At(rel)})), code)
	}
	wantCode(t, "pack outside", errOf(Collect(files.Pack(ctx, At("links/outside-folder")))), errs.CodeInvalid)
}
