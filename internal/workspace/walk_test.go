package workspace_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/workspace"
)

// folders maps each folder to its entries, and counts listings.
type folders struct {
	workspace.Names
	entries map[workspace.Path][]workspace.Entry
	listed  int
}

func (f *folders) List(_ context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	f.listed++
	for _, entry := range f.entries[dir] {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func byTreeOrder(a, b workspace.Path) int {
	return strings.Compare(workspace.TreeOrder(a), workspace.TreeOrder(b))
}

func TestAWalkForOnePageVisitsThatPageAndListsFewFolders(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tree := &folders{entries: map[workspace.Path][]workspace.Entry{}}
	dirs := []workspace.Path{workspace.Root}
	var all []workspace.Path
	for i := range 600 {
		parent := dirs[random.IntN(len(dirs))]
		entry := workspace.Entry{Path: parent.Child(fmt.Sprint([]string{"a", "a-", "a."}[i%3], i)), Type: workspace.TypeFile}
		if random.IntN(3) == 0 {
			entry.Type = workspace.TypeDir
			dirs = append(dirs, entry.Path)
		}
		tree.entries[parent] = append(tree.entries[parent], entry)
		all = append(all, entry.Path)
	}
	slices.SortFunc(all, byTreeOrder)

	const limit = 7
	for i, after := range append([]workspace.Path{""}, all...) {
		var got []workspace.Path
		tree.listed = 0
		req := workspace.WalkRequest{Dir: workspace.Root, After: after, Limit: limit}
		err := workspace.WalkByListing(t.Context(), tree, req, func(entry workspace.Entry) error {
			if byTreeOrder(entry.Path, after) > 0 {
				got = append(got, entry.Path)
			}
			return nil
		})
		slices.SortFunc(got, byTreeOrder)
		want := all[i:min(i+limit, len(all))]
		if err != nil || len(got) < len(want) || !slices.Equal(got[:len(want)], want) || tree.listed > len(dirs)/4 {
			t.Fatalf("after %q: listed %d folders, and got %v, %v; want %v", after, tree.listed, got, err, want)
		}
	}
}
