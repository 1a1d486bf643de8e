package db

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sandboard/sandboard/internal/fleet"
)

// Commands are found by whole words. Unlike parts of words, those cost a search the same among any number of commands.
const (
	maxWords      = 300
	maxWordLength = 100
	// searchedGroups bounds the groups of failures whose commands one search lists.
	searchedGroups = 50
	// lookAhead is how many commands PostgreSQL goes through before it asks its index, which has no order.
	lookAhead = 5000
)

func wordsOf(line string) (words []string) {
	separates := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(foldCase(line), separates) {
		if len(word) <= maxWordLength && len(words) < maxWords {
			words = withOne(words, word)
		}
	}
	return words
}

// IndexCommands implements [fleet.Store].
func (d *DB) IndexCommands(ctx context.Context) (more bool, _ error) {
	type line struct {
		n    int64
		id   fleet.CommandID
		text string
	}
	const query = `SELECT n, id, CASE WHEN terminal THEN '' ELSE line END FROM commands
		WHERE n > (SELECT COALESCE(MAX(n), 0) FROM command_words) ORDER BY n` + limitClause
	lines, err := scanAll(d.reader(ctx), query, []any{batchSize}, func(l *line) []any { return []any{&l.n, text(&l.id), text(&l.text)} })
	if len(lines) == 0 {
		return false, err
	}
	for i, l := range lines {
		lines[i].text = strings.Join(wordsOf(l.text), " ")
	}
	return len(lines) == batchSize, d.write(ctx, func(t *tx) error {
		for _, l := range lines {
			// An erasure may have taken it since, and its number may have been given out again.
			const insert = "INSERT INTO command_words (n, words) SELECT n, ? FROM commands WHERE id = ? AND n = ? ON CONFLICT DO NOTHING"
			if err := t.exec(insert, l.text, l.id, l.n); err != nil {
				return err
			}
		}
		return nil
	})
}

// CommandQuery asks for commands of any session, newest first. Zero fields match everything.
type CommandQuery struct {
	// Text has words that a line must all have. With InErrors, it may be part of a failure's text instead.
	Text     string
	InErrors bool
	Tenant   fleet.Tenant
	Failed   bool
	Group    fleet.GroupID
	Paging
}

// commandSearch finds the numbers of one page of commands, and of one more.
type commandSearch struct {
	runner
	scope fleet.Scope
	query CommandQuery
	from  position
}

// SearchCommands leaves terminals out.
func (d *DB) SearchCommands(ctx context.Context, scope fleet.Scope, query CommandQuery) (page Page[fleet.FoundCommand], err error) {
	s := commandSearch{runner: d.reader(ctx), scope: Narrow(scope, query.Tenant), query: query}
	if s.from, err = (listing{order: byNumber}).parse(query.Cursor); err != nil {
		return page, err
	}
	numbers, err := s.find()
	if err != nil {
		return page, err
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	slices.Reverse(numbers)
	if size := query.Size(); len(numbers) > size {
		numbers = numbers[:size]
		page.Next = position(numbers[size-1:]).cursor()
	}
	page.Items, err = foundCommands(s, among("c.n", numbers).and(within(s.scope, unindexed("c.tenant"))), "c.n DESC", len(numbers))
	return page, err
}

func (s commandSearch) find() ([]int64, error) {
	needle, err := searchNeedle(s.query.Text)
	switch {
	case err != nil:
		return nil, err
	case s.query.Group != "":
		return s.newest(failures.name, only(where("grp = ?", s.query.Group)))
	case needle == "" && s.query.Failed:
		return s.newest(failures.name, only(clause{}))
	case needle == "":
		return s.newest(commands.name, only(where("NOT terminal")))
	}
	byLine, err := s.withWords(wordsOf(needle))
	if err != nil || !s.query.InErrors {
		return byLine, err
	}
	rows, err := withText(needle)
	if err != nil {
		return nil, err
	}
	rows = rows.and(within(s.scope, "tenant"))
	groups, err := scanAll(s, "SELECT grp FROM failure_hours"+rows.text()+" GROUP BY grp ORDER BY MAX(latest) DESC"+limitClause,
		append(rows.args, searchedGroups), func(id *fleet.GroupID) []any { return []any{text(id)} })
	if len(groups) == 0 {
		return byLine, err
	}
	byError, err := s.newest(failures.name, split(only(clause{}), "grp", groups))
	return append(byLine, byError...), err
}

func (s commandSearch) numbers(query clause) ([]int64, error) {
	return scanAll(s, query.sql, query.args, func(n *int64) []any { return []any{n} })
}

func (s commandSearch) newest(table string, ranges []clause) ([]int64, error) {
	l := listing{ranges: ranges, order: byNumber, descending: true}
	l.filter = l.after(s.from).and(within(s.scope, unindexed("tenant")))
	return s.numbers(l.merge(s.runner, table, s.query.Size()+1))
}

func (s commandSearch) withWords(words []string) ([]int64, error) {
	if len(words) == 0 {
		return nil, nil
	}
	wanted := within(s.scope, unindexed("c.tenant")).and(
		when(s.query.Failed, where("EXISTS (SELECT 1 FROM failures f WHERE f.n = c.n AND f.step = c.id)")))
	size := s.query.Size() + 1
	if !s.postgres {
		order := listing{order: []string{"command_search.rowid"}, descending: true}
		matching, err := s.matchingInSQLite(words)
		if err != nil {
			return nil, err
		}
		rows := matching.and(order.after(s.from), wanted)
		query := "SELECT c.n FROM command_search CROSS JOIN commands c ON c.n = command_search.rowid" + rows.text() + order.orderBy() + limitClause
		return s.numbers(where(query, append(rows.args, size)...))
	}
	order := listing{order: byNumber, descending: true}
	hasWords := where("string_to_array(words, ' ') @> string_to_array(?, ' ')", strings.Join(words, " "))
	// OFFSET keeps the planner from merging the two queries, and so from choosing for itself.
	among := func(candidates, rest clause) ([]int64, error) {
		query := "SELECT n FROM (" + candidates.sql + " OFFSET 0) w JOIN commands c USING (n)" + rest.text() + order.orderBy() + limitClause
		return s.numbers(where(query, slices.Concat(candidates.args, rest.args, []any{size})...))
	}
	after := order.after(s.from)
	next := where("SELECT n, words FROM command_words"+after.text()+order.orderBy()+limitClause, append(after.args, lookAhead)...)
	if found, err := among(next, hasWords.and(wanted)); err != nil || len(found) == size {
		return found, err
	}
	all := hasWords.and(after)
	return among(where("SELECT n FROM (SELECT n FROM command_words"+all.text()+" OFFSET 0) m"+order.orderBy(), all.args...), wanted)
}

// matchingInSQLite asks the index for the longest word alone if that is rare, since it is slow to step through a common one.
func (s commandSearch) matchingInSQLite(words []string) (clause, error) {
	const rare = 500
	match := func(words ...string) clause {
		return where("command_search MATCH ?", `"`+strings.Join(words, `" "`)+`"`)
	}
	if len(words) == 1 {
		return match(words...), nil
	}
	rows := match(slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) }))
	found, err := s.numbers(where("SELECT rowid FROM command_search"+rows.text()+limitClause, append(slices.Clone(rows.args), rare)...))
	if len(found) == rare {
		return match(words...), err
	}
	for _, word := range words {
		rows = rows.and(where("(SELECT instr(' ' || w.words || ' ', ?) FROM command_words w WHERE w.n = c.n) > 0", " "+word+" "))
	}
	return rows, err
}

// foundCommands reads commands, which the clause calls c, with their sessions and failures.
func foundCommands(q querier, rows clause, order string, limit int) (found []fleet.FoundCommand, _ error) {
	query := "SELECT c." + strings.Join(columnNames(commands.columns), ", c.") + `, s.user_name, s.title,
			COALESCE(g.id, ''), COALESCE(g.kind, ''), COALESCE(g.body, '')
		FROM commands c CROSS JOIN sessions s
		LEFT JOIN failures f ON f.n = c.n AND f.step = c.id LEFT JOIN failure_groups g ON g.id = f.grp` +
		rows.text() + " AND s.tenant = c.tenant AND s.id = c.session AND NOT c.terminal ORDER BY " + order + limitClause
	err := q.each(query, append(rows.args, limit), func(row *sql.Rows) error {
		var one fleet.FoundCommand
		more := []any{text(&one.User), text(&one.Title), text(&one.Group), text(&one.Fault.Kind), text(&one.Fault.Text)}
		err := row.Scan(append(commands.fields(&one.CommandRun), more...)...)
		found = append(found, one)
		return err
	})
	return found, err
}

// SlowCommands returns the oldest of those that someone waits for, and that began before a time.
func (d *DB) SlowCommands(ctx context.Context, scope fleet.Scope, before time.Time, limit int) ([]fleet.FoundCommand, error) {
	rows := where("c.state = 'running' AND NOT c.background AND c.started + 0 < ? AND s.sandbox_state = 'running'", before)
	return foundCommands(d.reader(ctx), rows.and(within(scope, unindexed("c.tenant"))), "c.n", limit)
}
