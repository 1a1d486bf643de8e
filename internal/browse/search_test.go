package browse_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/browse"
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
