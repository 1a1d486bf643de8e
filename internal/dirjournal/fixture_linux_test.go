package dirjournal_test

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandboard/sandboard/internal/dirjournal"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

// tree describes each path by its type, mode and content.
type tree map[workspace.Path]string

const notSetAside = "not set aside"

type fixture struct {
	*testing.T
	*dirjournal.Journal
	dir     string
	exclude []string
	steps   int
	// saved is what a server would have, at a position.
	saved tree
	at    journal.Position
}

func newFixture(t *testing.T, opts dirjournal.Options) *fixture {
	opts.Dir = t.TempDir()
	opts.SpoolDir = t.TempDir()
	// Every process passes for one of the journal's own, so that the machine's others are no suspects.
	opts.Marker = ""
	f := &fixture{T: t, Journal: dirjournal.New(opts), dir: opts.Dir, saved: tree{}}
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) shell(line string) {
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir = f.dir
	_ = cmd.Run() // A random command may fail.
}

func (f *fixture) begin(claim workspace.Path) journal.StepID {
	f.Helper()
	f.steps++
	id := journal.StepID(fmt.Sprint("step-", f.steps))
	if !f.BeginCall(journal.Step{ID: id, Exclude: f.exclude, Claim: []byte(claim)}) {
		f.Fatal("the journal is not kept")
	}
	return id
}

func (f *fixture) step(line string) journal.StepID {
	f.Helper()
	id := f.begin("")
	f.shell(line)
	f.End(id)
	return id
}

func describe(entry workspace.Entry, content string) string {
	return fmt.Sprintf("%s %o %s%s", entry.Type, entry.Mode, entry.Target, content)
}

// live reads the folder without any of the code under test.
func (f *fixture) live() tree {
	f.Helper()
	all := tree{}
	f.must(filepath.Walk(f.dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == f.dir {
			return err
		}
		entry := workspace.Entry{Type: workspace.TypeOf(info.Mode()), Mode: info.Mode().Perm()}
		var content []byte
		switch {
		case info.Mode().IsRegular():
			content, err = os.ReadFile(name)
		case entry.Type == workspace.TypeSymlink:
			entry.Target, err = os.Readlink(name)
		}
		all[workspace.Root+workspace.Path(name[len(f.dir):])] = describe(entry, string(content))
		return err
	}))
	return all
}

// savedCut is a cut with the state that it leads to, and the paths that differ from the state before.
type savedCut struct {
	journal.Cut
	state   tree
	changed []workspace.Path
}

// save applies all cuts to the saved state, as the server would.
func (f *fixture) save(query journal.Query) (all []savedCut) {
	f.Helper()
	query.After = f.at
	listing, err := f.List(query)
	f.must(err)
	if len(listing.Cuts) == 0 {
		return nil
	}
	f.at = journal.Position{Journal: listing.Journal, Cut: listing.Cuts[len(listing.Cuts)-1].Number}
	patches, err := f.Patches(listing.Journal, listing.Cuts[0].Number, f.at.Cut)
	f.must(err)
	next := dirsync.Receive(bufio.NewReaderSize(patches, dirsync.BufferSize), func(err error) error { return err })
	for _, cut := range listing.Cuts {
		before := maps.Clone(f.saved)
		if cut.Whole {
			clear(f.saved)
		}
		f.must(next(f.remove))
		f.must(next(f.put))
		all = append(all, savedCut{cut, maps.Clone(f.saved), differences(before, f.saved)})
	}
	if listing.More {
		all = append(all, f.save(journal.Query{})...)
	}
	return all
}

func (f *fixture) remove(entry workspace.Entry, _ io.Reader) error {
	maps.DeleteFunc(f.saved, func(path workspace.Path, _ string) bool { return path.Within(entry.Path) })
	return nil
}

func (f *fixture) put(entry workspace.Entry, content io.Reader) (err error) {
	if parent := entry.Path.Parent(); parent != workspace.Root && f.saved[parent] == "" {
		return fmt.Errorf("%s came before its folder", entry.Path)
	}
	var data []byte
	switch {
	case content != nil:
		data, err = io.ReadAll(content)
	case entry.Type == workspace.TypeFile:
		data = []byte(notSetAside)
	}
	f.saved[entry.Path] = describe(entry, string(data))
	return err
}

func differences(a, b tree) (paths []workspace.Path) {
	all := maps.Clone(a)
	maps.Copy(all, b)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if a[path] != b[path] {
			paths = append(paths, path)
		}
	}
	return paths
}

// changesBySteps describes each cut that changed something, as "[step-1] [/workspace/a]".
func changesBySteps(cuts []savedCut) (lines []string) {
	for _, cut := range cuts {
		if len(cut.changed) == 0 {
			continue
		}
		line := fmt.Sprint(cut.Steps, cut.changed)
		if cut.Overlap {
			line += " overlap"
		}
		if cut.Gap {
			line += " gap"
		}
		lines = append(lines, line)
	}
	return lines
}

func (f *fixture) expectChanges(want ...string) {
	f.Helper()
	if got := changesBySteps(f.save(journal.Query{CutNow: true})); !slices.Equal(got, want) {
		f.Errorf("got %q, want %q", got, want)
	}
}
