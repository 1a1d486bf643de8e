package db

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
)

// The sizes of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
	// batchSize is how many rows a sequence fetches, or retention deletes, at a time.
	batchSize = 500
)

// Paging asks for one page of a list.
type Paging struct {
	// Cursor is the Next of the page before, in the same list and order.
	Cursor string
	// Limit is [DefaultLimit] if zero, and [MaxLimit] at most.
	Limit int
}

// Size is how many items the page holds at most.
func (p Paging) Size() int { return min(cmp.Or(max(p.Limit, 0), DefaultLimit), MaxLimit) }

// Page is part of a list.
type Page[T any] struct {
	Items []T
	// Next is empty on the last page.
	Next string
	// Partial means that a search looked at only the newest [ShortSearchWindow] sessions.
	Partial bool
}

// listing is an ordered selection of a table's rows. It is made of ranges, each
// of which one index returns in order. Merging them makes a page cost the same
// however large the table is, and however few of its rows match.
type listing struct {
	// ranges do not overlap. With none, the list is empty.
	ranges []clause
	filter clause
	// order is integer columns, of which the last is unique in the table.
	order      []string
	descending bool
}

// The usual orders.
var (
	byNumber = []string{"n"}
	bySeq    = []string{"seq"}
)

// position is a row's values in the columns of an order.
type position []int64

func (p position) cursor() string {
	parts := make([]string, len(p))
	for i, n := range p {
		parts[i] = strconv.FormatInt(n, 10)
	}
	return strings.Join(parts, "_")
}

func badCursor() error {
	return errs.Invalid("cursor is not one that this list gave").
		WithRemedy("Pass next_cursor unchanged, with the same sort, or start again without it.")
}

func (l listing) parse(cursor string) (position, error) {
	if cursor == "" {
		return nil, nil
	}
	parts := strings.SplitN(cursor, "_", len(l.order))
	at := make(position, len(parts))
	for i, part := range parts {
		var err error
		if at[i], err = strconv.ParseInt(part, 10, 64); err != nil || len(parts) != len(l.order) {
			return nil, badCursor()
		}
	}
	return at, nil
}

// after matches the rows that come later than at.
func (l listing) after(at position) clause {
	if at == nil {
		return clause{}
	}
	operator := ">"
	if l.descending {
		operator = "<"
	}
	return clause{"(" + l.keys() + ") " + operator + " (" + placeholders(len(at)) + ")", argsOf(at)}
}

func (l listing) keys() string { return strings.Join(l.order, ", ") }

func (l listing) orderBy() string {
	if l.descending {
		return " ORDER BY " + strings.Join(l.order, " DESC, ") + " DESC"
	}
	return " ORDER BY " + l.keys()
}

// limitClause has a cast because SQLite plans a statement anew whenever a bare LIMIT is bound.
const limitClause = " LIMIT CAST(? AS BIGINT)"

// merge selects the positions of the list's first rows.
func (l listing) merge(r runner, table string, limit int) clause {
	queries := make([]clause, len(l.ranges))
	for i, part := range l.ranges {
		part = part.and(l.filter)
		queries[i] = clause{"SELECT " + l.keys() + " FROM " + table + part.text(), part.args}
		if r.postgres && len(l.ranges) > 1 {
			// SQLite stops a merge early by itself. PostgreSQL does only if each part is ordered.
			queries[i] = clause{"(" + queries[i].sql + l.orderBy() + limitClause + ")", slices.Concat(part.args, []any{limit})}
		}
	}
	all := union(queries)
	return clause{all.sql + l.orderBy() + limitClause, append(all.args, limit)}
}

// selection returns the clauses, from WHERE on, that select the list's first rows.
func (l listing) selection(r runner, table string, limit int) clause {
	if len(l.ranges) == 1 {
		all := l.ranges[0].and(l.filter)
		return clause{all.text() + l.orderBy() + limitClause, slices.Concat(all.args, []any{limit})}
	}
	merged, unique := l.merge(r, table, limit), l.order[len(l.order)-1]
	return clause{" WHERE " + unique + " IN (SELECT " + unique + " FROM (" + merged.sql + ") merged)" + l.orderBy(), merged.args}
}

func (t *table[T]) page(r runner, l listing, paging Paging) (Page[T], error) {
	from, err := l.parse(paging.Cursor)
	if err != nil || len(l.ranges) == 0 {
		return Page[T]{}, err
	}
	l.filter = l.after(from).and(l.filter)
	type placed struct {
		at     [2]int64
		record T
	}
	size := paging.Size()
	query := l.selection(r, t.name, size+1)
	rows, err := scanAll(r, "SELECT "+l.keys()+", "+t.selected()+" FROM "+t.name+query.sql, query.args, func(row *placed) []any {
		return append([]any{&row.at[0], &row.at[1]}[:len(l.order)], t.targets(&row.record)...)
	})
	var page Page[T]
	if len(rows) > size {
		rows, page.Next = rows[:size], position(rows[size-1].at[:len(l.order)]).cursor()
	}
	page.Items = make([]T, len(rows))
	for i, row := range rows {
		page.Items[i] = row.record
	}
	return page, err
}

// pageWhere is for a filter that SQL cannot apply. It reads on until the page is full.
func (t *table[T]) pageWhere(r runner, l listing, paging Paging, keep func(T) bool) (kept Page[T], _ error) {
	for step := (Paging{Cursor: paging.Cursor, Limit: batchSize}); ; {
		batch, err := t.page(r, l, step)
		if err != nil {
			return Page[T]{}, err
		}
		for i, record := range batch.Items {
			if !keep(record) {
				continue
			} else if len(kept.Items) < paging.Size() {
				kept.Items = append(kept.Items, record)
				continue
			}
			// The next page starts at this one, after the i rows before it.
			if kept.Next = step.Cursor; i > 0 {
				batch, err = t.page(r, l, Paging{Cursor: step.Cursor, Limit: i})
				kept.Next = batch.Next
			}
			return kept, err
		}
		if step.Cursor = batch.Next; batch.Next == "" {
			return kept, nil
		}
	}
}

// walk yields a whole list.
func (t *table[T]) walk(r runner, l listing) iter.Seq2[T, error] {
	return walkPages(func(paging Paging) (Page[T], error) { return t.page(r, l, paging) })
}

// walkPages holds no connection while it yields.
func walkPages[T any](fetch func(Paging) (Page[T], error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for paging := (Paging{Limit: batchSize}); ; {
			page, err := fetch(paging)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if paging.Cursor = page.Next; page.Next == "" {
				return
			}
		}
	}
}
