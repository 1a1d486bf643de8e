package db

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Limits on a search.
const (
	// MaxSearchLength is in characters.
	MaxSearchLength = 1200
	// ShortSearchWindow is how many of the newest sessions are searched for a
	// text that is too short for the index.
	ShortSearchWindow = 20_000

	trigram = 3
	// fewMatches can be fetched and sorted at once.
	fewMatches = 2000
)

// searchText is what a search looks in. Go folds its case, because the two
// databases would each do it differently.
func searchText(s lifecycle.Session) string {
	parts := []string{string(s.Key.ID), s.User, s.Title, string(s.LastSandbox)}
	if s.Sandbox != s.LastSandbox {
		parts = append(parts, string(s.Sandbox))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		parts = append(parts, name+"="+s.Labels[name])
	}
	return foldCase(strings.Join(parts, "\n"))
}

// foldCase goes through upper case, where both Greek sigmas are one letter.
func foldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }

func searchNeedle(typed string) (string, error) {
	if n := utf8.RuneCountInString(typed); n > MaxSearchLength {
		return "", lifecycle.Invalid("the search text (q) is %d characters long; the limit is %d", n, MaxSearchLength)
	}
	return foldCase(strings.TrimSpace(typed)), nil
}

// search is a list of sessions narrowed by a text.
type search struct {
	r      runner
	list   listing
	scope  lifecycle.Scope
	query  SessionQuery
	needle string
}

func (s search) page() (Page[lifecycle.Session], error) {
	if utf8.RuneCountInString(s.needle) < trigram {
		return s.short()
	}
	if !s.r.postgres && len(s.list.order) == 1 {
		return s.inIndexOrder()
	}
	// A rare text is fetched from the index and sorted. A common one is soon met
	// by going through the list.
	var matches int
	probe := s.indexed()
	if err := scanOne(s.r, "SELECT COUNT(*) FROM ("+probe.sql+limitClause+") found", append(probe.args, fewMatches), &matches); err != nil {
		return Page[lifecycle.Session]{}, err
	}
	if matches < fewMatches {
		s.list.ranges, s.list.filter = only(where("n IN ("+probe.sql+")", probe.args...)), s.filters()
	} else {
		s.list.filter = s.contains()
	}
	return sessions.page(s.r, s.list, s.query.Paging)
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// phrase is the needle as FTS5 takes a literal text.
func (s search) phrase() string { return `"` + strings.ReplaceAll(s.needle, `"`, `""`) + `"` }

// indexed selects the numbers of all sessions that hold the needle.
func (s search) indexed() clause {
	if s.r.postgres {
		return where("SELECT n FROM session_text WHERE body LIKE ?", "%"+likeEscaper.Replace(s.needle)+"%")
	}
	return where("SELECT rowid FROM session_search WHERE session_search MATCH ?", s.phrase())
}

// contains tests one session, without the index.
func (s search) contains() clause {
	find := "instr"
	if s.r.postgres {
		find = "strpos"
	}
	return where("(SELECT "+find+"(body, ?) FROM session_text WHERE session_text.n = sessions.n) > 0", s.needle)
}

// filters are the list's own, for when the text leads.
func (s search) filters() clause {
	return within(Narrow(s.scope, s.query.Tenant), unindexed("tenant")).
		and(equals(unindexed("provider"), s.query.Provider), equals(unindexed("state"), s.query.State))
}

// inIndexOrder stops at the end of the page, because FTS5 gives its matches by age.
func (s search) inIndexOrder() (Page[lifecycle.Session], error) {
	from, err := s.list.parse(s.query.Cursor)
	if err != nil {
		return Page[lifecycle.Session]{}, err
	}
	found := listing{order: []string{"session_search.rowid"}, descending: s.list.descending}
	matching := where("session_search MATCH ?", s.phrase()).and(found.after(from), s.filters())
	s.list.ranges = only(where(
		"n IN (SELECT n FROM session_search CROSS JOIN sessions ON n = session_search.rowid"+matching.text()+found.orderBy()+limitClause+")",
		append(matching.args, s.query.size()+1)...))
	return sessions.page(s.r, s.list, s.query.Paging)
}

// short takes the same window for every sort, so that a plan gets what a page showed.
func (s search) short() (Page[lifecycle.Session], error) {
	byAge := listing{ranges: s.list.ranges, order: byNumber, descending: true}
	edge := byAge.merge(s.r, sessions.name, ShortSearchWindow+1)
	var seen, oldest int64
	if err := scanOne(s.r, "SELECT COUNT(*), COALESCE(MIN(n), 0) FROM ("+edge.sql+") recent", edge.args, &seen, &oldest); err != nil {
		return Page[lifecycle.Session]{}, err
	}
	partial := seen > ShortSearchWindow
	s.list.filter = when(partial, where("n > ?", oldest)).and(s.contains())
	page, err := sessions.page(s.r, s.list, s.query.Paging)
	page.Partial = partial
	return page, err
}
