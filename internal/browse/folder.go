package browse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on listing one folder.
const (
	PageSize         = 200
	MaxFolderEntries = 2_000_000
	MaxFolderTime    = 20 * time.Second
	MaxPatternLength = 255
)

// Query picks a page of a folder.
type Query struct {
	Order Order
	// Filter keeps the names that match it, as in [Find].
	Filter string
	// Around asks for the page that holds this entry, or would hold it. Paging
	// by an entry costs the same at any depth. The default is the first page.
	Around *workspace.Entry
}

// Page is a part of a folder.
type Page struct {
	Entries []workspace.Entry
	// Skipped entries come before these, of Matched in all. Total ignores the filter.
	Skipped, Matched, Total int
	// Earlier and Later are an entry of the page before and of the page after.
	Earlier, Later *workspace.Entry
	// Previous and Next are the files on either side of Query.Around.
	Previous, Next *workspace.Entry
	// Cut says why not every entry was looked at.
	Cut string
}

// limitReached ends a bounded piece of work early, and says why in a sentence.
type limitReached string

func (c limitReached) Error() string { return string(c) }

// limitMessage returns the text of a limit that was reached, and any other error as it is.
func limitMessage(ctx context.Context, err error) (string, error) {
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if why, ok := errors.AsType[limitReached](err); ok {
		return string(why), nil
	}
	return "", err
}

// List reads a folder once, and keeps only the entries near the page.
func List(ctx context.Context, files workspace.Names, dir workspace.Path, q Query) (Page, error) {
	matches, err := matcher(q.Filter)
	if err != nil {
		return Page{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxFolderTime,
		limitReached(fmt.Sprintf("The listing stopped at its limit of %s, so entries are missing.", MaxFolderTime)))
	defer cancel()

	var page Page
	before := topN{n: PageSize + 1, compare: func(a, b workspace.Entry) int { return q.Order.compare(b, a) }}
	after := topN{n: PageSize + 1, compare: q.Order.compare}
	err = files.List(ctx, dir, func(entry workspace.Entry) error {
		if page.Total == MaxFolderEntries {
			return limitReached("The listing stopped at its limit of " + humanize.Comma(MaxFolderEntries) + " entries.")
		}
		page.Total++
		if q.Around != nil && entry.Path == q.Around.Path {
			// A growing file may have changed its place since it was described.
			entry = *q.Around
		}
		switch {
		case !matches(entry.Path.Name()):
		case q.Around != nil && q.Order.compare(entry, *q.Around) < 0:
			before.add(entry)
		default:
			after.add(entry)
		}
		return ctx.Err()
	})
	if page.Cut, err = limitMessage(ctx, err); err != nil {
		return Page{}, err
	}

	near := before.sorted()
	slices.Reverse(near)
	at := len(near)
	near = append(near, after.sorted()...)
	page.Matched = before.seen + after.seen
	page.Skipped = max(0, min(before.seen, page.Matched-1)) / PageSize * PageSize
	start := at - (before.seen - page.Skipped)
	page.Entries = near[start:min(start+PageSize, len(near))]
	page.Earlier, page.Later = entryAt(near, start-1), entryAt(near, start+PageSize)
	if q.Around != nil {
		page.Previous = fileAt(near, at-1)
		if at < len(near) && near[at].Path == q.Around.Path {
			at++
		}
		page.Next = fileAt(near, at)
	}
	return page, nil
}

func entryAt(entries []workspace.Entry, i int) *workspace.Entry {
	if i < 0 || i >= len(entries) {
		return nil
	}
	return &entries[i]
}

func fileAt(entries []workspace.Entry, i int) *workspace.Entry {
	if entry := entryAt(entries, i); entry != nil && entry.Type != workspace.TypeDir {
		return entry
	}
	return nil
}
