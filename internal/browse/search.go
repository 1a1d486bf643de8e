package browse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on searching a workspace.
const (
	MaxResults       = 200
	MaxSearchEntries = 500_000
	MaxSearchTime    = 10 * time.Second
	// maxQueuedBytes bounds the paths of the folders that wait to be listed.
	maxQueuedBytes = 16 << 20
	// listsAtOnce hides a remote provider's latency.
	listsAtOnce = 4
)

// generatedFolders are made by tools, and are searched last, so that a search that
// is cut has seen the agent's own files.
var generatedFolders = []string{"node_modules", ".git", ".venv", "venv", "site-packages", "__pycache__", ".cache"}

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
func Find(ctx context.Context, files workspace.Names, pattern string) (Results, error) {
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
func Recent(ctx context.Context, files workspace.Names) (Results, error) {
	isFile := func(e workspace.Entry) bool { return e.Type == workspace.TypeFile }
	return search(ctx, files, isFile, func(a, b workspace.Entry) int {
		return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Path, b.Path))
	})
}

// walk goes through a workspace breadth first.
type walk struct {
	files workspace.Names
	keep  func(workspace.Entry) bool

	mu          sync.Mutex
	next, last  []workspace.Path
	queuedBytes int
	best        topN
	results     Results
}

func search(ctx context.Context, files workspace.Names, keep func(workspace.Entry) bool, compare func(a, b workspace.Entry) int) (Results, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxSearchTime,
		limitReached(fmt.Sprintf("The search stopped at its limit of %s.", MaxSearchTime)))
	defer cancel()
	w := walk{files: files, keep: keep, next: []workspace.Path{workspace.Root}, best: topN{n: MaxResults, compare: compare}}
	var err error
	for err == nil && len(w.next)+len(w.last) > 0 {
		err = w.level(ctx)
	}
	if w.results.Cut, err = limitMessage(ctx, err); err != nil {
		return Results{}, err
	}
	w.results.Entries, w.results.Matched = w.best.sorted(), w.best.seen
	return w.results, nil
}

func (w *walk) level(ctx context.Context) error {
	dirs := w.next
	if w.next = nil; len(dirs) == 0 {
		dirs, w.last = w.last, nil
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	for _, dir := range dirs {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return w.list(groupCtx, dir) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (w *walk) list(ctx context.Context, dir workspace.Path) error {
	err := w.files.List(ctx, dir, func(entry workspace.Entry) error { return cmp.Or(ctx.Err(), w.visit(entry)) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queuedBytes -= len(dir)
	if dir != workspace.Root && IsPathError(err) {
		w.results.Unreadable++
		return nil
	}
	return err
}

func (w *walk) visit(entry workspace.Entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.results.Searched == MaxSearchEntries:
		return limitReached("The search stopped at its limit of " + humanize.Comma(MaxSearchEntries) + " entries.")
	case w.queuedBytes > maxQueuedBytes:
		return limitReached("The search stopped because there are too many folders.")
	}
	w.results.Searched++
	if w.keep(entry) {
		w.best.add(entry)
	}
	switch {
	case entry.Type != workspace.TypeDir:
		return nil
	case entry.Problem != "" || len(entry.Path) > workspace.MaxPathLength:
		w.results.Unreadable++
		return nil
	case slices.Contains(generatedFolders, entry.Path.Name()):
		w.last = append(w.last, entry.Path)
	default:
		w.next = append(w.next, entry.Path)
	}
	w.queuedBytes += len(entry.Path)
	return nil
}

// IsPathError reports whether err is about one path, which is missing or
// unreadable, and not about the whole workspace.
func IsPathError(err error) bool {
	code := errs.CodeOf(err)
	return code == errs.CodeFileNotFound || code == errs.CodeInvalid || code == errs.CodeForbidden
}
