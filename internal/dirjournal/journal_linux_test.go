package dirjournal_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/dirjournal"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/testing/randomshell"
)

const plenty = 1000

func TestEachCutEqualsACopyHoweverFewFoldersAreWatched(t *testing.T) {
	for seed, watches := range []int{plenty, plenty, plenty, 3, 3, 0} {
		t.Run(fmt.Sprintf("seed %d with %d watches", seed, watches), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, dirjournal.Options{Watches: watches})
			commands := randomshell.New(uint64(seed), "")
			lines := map[journal.StepID]string{}
			copies := map[journal.StepID]tree{}
			for range 80 {
				line := commands.Next()
				id := f.step(line)
				lines[id] = line
				copies[id] = f.live()
			}
			for _, cut := range f.save(journal.Query{}) {
				if len(cut.Steps) == 0 {
					if len(cut.changed) > 0 {
						t.Fatalf("no step is blamed for %v", cut.changed)
					}
					continue
				}
				id := cut.Steps[0]
				if wrong := differences(cut.state, copies[id]); len(wrong) > 0 || cut.Overlap || cut.Gap {
					t.Fatalf("after %s, %s, the cut %+v differs in %v", id, lines[id], cut.Cut, wrong)
				}
				delete(copies, id)
			}
			if len(copies) > 0 {
				t.Errorf("%d steps have no cut", len(copies))
			}
		})
	}
}

func TestWhatChangesBetweenStepsIsNoStepsWork(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	f.step("echo 1 > a")
	f.shell("echo 2 > a")
	f.step("echo 3 > b")
	f.shell("rm b")
	f.expectChanges("[step-1] [/workspace/a]", "[] [/workspace/a]", "[step-2] [/workspace/b]", "[] [/workspace/b]")
}

func TestStepsThatOverlapAreBothSuspects(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	first := f.begin("")
	f.step("echo 1 > a")
	f.shell("echo 2 > b")
	f.End(first)
	f.expectChanges("[step-2 step-1] [/workspace/a] overlap", "[step-1] [/workspace/b]")
}

func TestWritesOfDifferentFilesAtOnceAreToldApart(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	f.step("mkdir real; ln -s real link")
	f.save(journal.Query{})
	first := f.begin("/workspace/link/new/a")
	second := f.begin("/workspace/real/new/b")
	f.shell("mkdir real/new; echo 1 > real/new/a; echo 2 > real/new/b")
	f.step("echo 3 > c")
	f.End(second)
	f.End(first)
	f.expectChanges(
		"[step-4] [/workspace/c]",
		"[step-3] [/workspace/real/new /workspace/real/new/b]",
		"[step-2] [/workspace/real/new/a]",
	)
}

func TestMoreEventsThanTheKernelQueuesLoseNothing(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	f.step("mkdir d")
	id := f.begin("")
	for i := range 12_000 { // Each makes two events, and the queue holds 16,384.
		f.must(os.WriteFile(filepath.Join(f.dir, fmt.Sprint(i%10)), nil, 0o600))
	}
	f.shell("echo last > d/last")
	f.End(id)
	f.save(journal.Query{})
	if wrong := differences(f.saved, f.live()); len(wrong) > 0 {
		t.Errorf("the cut differs in %v", wrong)
	}
}

func TestAFullJournalBlamesNobodyAndLosesNothing(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty, MaxCuts: 2})
	f.step("echo 1 > a")
	f.step("echo 2 > b")
	f.step("echo 3 > c")
	f.expectChanges("[step-1] [/workspace/a]")
	f.expectChanges("[step-2 step-3] [/workspace/b /workspace/c] gap")
}

func TestALargeFileAndAnExcludedFolderAreNotSetAside(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	f.exclude = []string{"node_modules"}
	f.step("truncate -s 17M large; mkdir node_modules; echo 1 > node_modules/a")
	f.expectChanges("[step-1] [/workspace/large /workspace/node_modules]")
	if got := f.saved["/workspace/large"]; !strings.HasSuffix(got, notSetAside) {
		t.Errorf("the large file is %.50q", got)
	}
}

func TestAServerThatHasLostItsPlaceGetsAWholeCut(t *testing.T) {
	f := newFixture(t, dirjournal.Options{Watches: plenty})
	f.step("echo 1 > a")
	f.save(journal.Query{})
	f.Forget(f.at)
	f.step("echo 2 > b")
	f.at = journal.Position{}
	f.saved = tree{}
	cuts := f.save(journal.Query{})
	if !slices.ContainsFunc(cuts, func(cut savedCut) bool { return cut.Whole }) || len(differences(f.saved, f.live())) > 0 {
		t.Errorf("got %+v", cuts)
	}
	if _, err := f.Patches(f.at.Journal, 1, 1); err == nil {
		t.Error("a cut that was forgotten can still be read")
	}
}
