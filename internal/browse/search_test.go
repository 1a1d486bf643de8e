package browse_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/browse"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestFindPutsExactNamesFirst(t *testing.T) {
	files := treeOf("old-report.xlsx", "out/", "out/q3/", "out/q3/Report.xlsx", "out/notes.txt", "locked/")
	for pattern, want := range map[string]string{
		"report.xlsx":              "out/q3/Report.xlsx old-report.xlsx",
		"*.TXT":                    "out/notes.txt",
		"q3":                       "out/q3",
		"out/*.txt":                "out/notes.txt",
		"/workspace/out/notes.txt": "out/notes.txt",
		"nothing":                  "",
	} {
		results := must(browse.Find(t.Context(), files, pattern))
		if wantEntries(t, results.Entries, want); results.Searched != 6 || results.Unreadable != 1 || results.Cut != "" {
			t.Errorf("%s: %+v", pattern, results)
		}
	}
}

func TestRecentKeepsTheNewestFiles(t *testing.T) {
	results := must(browse.Recent(t.Context(), treeOf(append(numbered("a/%d", 1000), "b", "a/")...)))
	if wantEntries(t, results.Entries[:3], "b a/999 a/998"); len(results.Entries) != browse.MaxResults || results.Matched != 1001 {
		t.Errorf("%d of %d", len(results.Entries), results.Matched)
	}
}

func TestASearchThatIsCutSaysSoAndHasSeenTheAgentsOwnFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for dir, why := range map[string]string{"slow": "limit of 10s", "endless": "limit of 500,000 entries"} {
			files := treeOf("node_modules/", "node_modules/"+dir+"/", "a/", "a/b/", "a/b/c/", "a/b/c/report")
			results := must(browse.Find(t.Context(), files, "report"))
			if wantEntries(t, results.Entries, "a/b/c/report"); !strings.Contains(results.Cut, why) {
				t.Errorf("%s: %q", dir, results.Cut)
			}
		}
	})
}

func TestASearchThatFailsOrIsCancelledIsNotAnEmptyResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, err := browse.Recent(t.Context(), treeOf("broken/")); !errors.Is(err, errBroken) {
			t.Errorf("got %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := browse.Recent(ctx, treeOf("slow/")); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNamesAreFoundAsAPersonReadsThem(t *testing.T) {
	for _, test := range []struct {
		name, typed string
		found       bool
	}{
		{"two  spaces.txt", "two spaces", true},
		{"one space.txt", "one  space", true},
		{"new\nline.txt", "new line", true},
		{"new\nline.txt", `new\nline`, true},
		{"tab\there.txt", "tab here*", true},
		{"re\u0301sume\u0301.pdf", "RÉSUMÉ", true},
		{"résumé.pdf", "re\u0301sum?.*", true},
		{"Screenshot 9.41.00\u202fAM.png", "00 am.png", true},
		{"no\u00a0break\u200b.txt", "no break.txt", true},
		{"ΟΔΟΣ.txt", "οδος", true},
		{"ｒｅｐｏｒｔ.txt", "report", true},
		{"\xff.txt", `\xff`, true},
		{"twospaces.txt", "two spaces", false},
		{"resume.pdf", "résumé", false},
	} {
		files := treeOf(test.name)
		found, filtered := must(browse.Find(t.Context(), files, test.typed)), must(browse.List(t.Context(), files, workspace.Root, browse.Query{Filter: test.typed}))
		if (found.Matched == 1) != test.found || filtered.Matched != found.Matched {
			t.Errorf("%q finds %q %d times, and filters to %d", test.typed, test.name, found.Matched, filtered.Matched)
		}
	}
}

func TestBracketsBesideAWildcardMayBeText(t *testing.T) {
	if found := must(browse.Find(t.Context(), treeOf("report [final].md", "report.md"), "report [final]*")); found.Matched != 1 {
		t.Errorf("found %v", found.Entries)
	}
}
