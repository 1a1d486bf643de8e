package browse

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on searching a workspace.
const (
	MaxResults       = 200
	MaxSearchEntries = 500_000
	MaxSearchTime    = 10 * time.Second
)

// Results are the best entries of a search.
type Results struct {
	Entries []workspace.Entry
	// Matched entries were found among Searched.
	Matched, Searched int
	// Unreadable counts the folders that could not be listed.
	Unreadable int
	// Cut says why a part of the workspace was not searched.
	Cut string
}

// Find looks through the workspace for names that hold the pattern, or match it
// as a wildcard, as a person would read them. A pattern with a slash is tried on whole
// paths. Exact names come first, then the shallowest. Links are not followed.
func Find(ctx context.Context, files Walker, pattern string) (Results, error) {
	matches, err := matcher(pattern)
	if err != nil {
		return Results{}, err
	}
	pattern = fold(pattern)
	keep := func(e workspace.Entry) bool { return matches(e.Path.Name()) }
	if strings.Contains(pattern, "/") {
		keep = func(e workspace.Entry) bool { return matches(string(e.Path)) || matches(e.Path.Rel()) }
	}
	rank := func(e workspace.Entry) int {
		depth := strings.Count(string(e.Path), "/")
		if fold(e.Path.Name()) == pattern {
			return depth - workspace.MaxPathLength
		}
		return depth
	}
	return search(ctx, files, keep, func(a, b workspace.Entry) int {
		if c := cmp.Compare(rank(a), rank(b)); c != 0 {
			return c
		}
		return compareNames(string(a.Path), string(b.Path))
	})
}

// Recent returns the files that changed last, newest first.
func Recent(ctx context.Context, files Walker) (Results, error) {
	isFile := func(e workspace.Entry) bool { return e.Type == workspace.TypeFile }
	return search(ctx, files, isFile, func(a, b workspace.Entry) int {
		return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path))
	})
}

// Walker is the part of [workspace.Bulk] that gives no file's contents.
type Walker interface {
	Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error
}

// search relies on a walk's order: one that is cut has seen the agent's own files.
func search(
	ctx context.Context, files Walker, keep func(workspace.Entry) bool, compare func(a, b workspace.Entry) int,
) (Results, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxSearchTime,
		limitReached(fmt.Sprintf("The search stopped at its limit of %s.", MaxSearchTime)))
	defer cancel()
	var results Results
	best := topN{n: MaxResults, compare: compare}
	err := files.Walk(ctx, workspace.WalkRequest{Dir: workspace.Root}, func(entry workspace.Entry) error {
		if results.Searched == MaxSearchEntries {
			return limitReached("The search stopped at its limit of " + humanize.Comma(MaxSearchEntries) + " entries.")
		}
		results.Searched++
		if entry.Type == workspace.TypeDir && entry.Problem != "" {
			results.Unreadable++
		}
		if keep(entry) {
			best.add(entry)
		}
		return ctx.Err()
	})
	results.Cut, err = limitMessage(ctx, err)
	if err != nil {
		return Results{}, err
	}
	results.Entries, results.Matched = best.sorted(), best.seen
	return results, nil
}
