package db

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Limits on a search.
const (
	// MaxSearchLength is in characters.
	MaxSearchLength = 1200
	// ShortSearchWindow is how many of the newest sessions are searched for a
	// text that is too short for the index.
	ShortSearchWindow = 20_000

	// fewMatches can be fetched and sorted at once.
	fewMatches = 2000
	// A shortList is quicker to go through than a common text's matches.
	shortList = 10_000
)

// searchText is what a search looks in. Go folds its case, because the two
// databases would each do it differently.
func searchText(s fleet.Session) string {
	parts := []string{string(s.Key.ID), s.User, s.Title, string(s.LastSandbox)}
	if s.Sandbox != s.LastSandbox {
		parts = append(parts, string(s.Sandbox))
	}
	if s.E2B.ID != "" && string(s.E2B.ID) != string(s.Key.ID) {
		parts = append(parts, string(s.E2B.ID))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		parts = append(parts, name+"="+s.Labels[name])
	}
	// A page shows any run of white space as one space, and accents composed. That is what people type.
	for _, part := range parts {
		if shown := strings.Join(strings.Fields(norm.NFKC.String(part)), " "); shown != part {
			parts = append(parts, shown)
		}
	}
	return foldCase(strings.Join(parts, "\n"))
}

// foldCase goes through upper case, where both Greek sigmas are one letter.
func foldCase(s string) string { return strings.ToLower(strings.ToUpper(s)) }

func searchNeedle(typed string) (string, error) {
	if n := utf8.RuneCountInString(typed); n > MaxSearchLength {
		return "", errs.Invalid("the search text (q) is %d characters long; the limit is %d", n, MaxSearchLength)
	}
	// A mail program copies an address as Name <address>.
	if address := addressInBrackets.FindStringSubmatch(typed); address != nil {
		typed = address[1]
	}
	return foldCase(norm.NFKC.String(strings.TrimSpace(typed))), nil
}

var addressInBrackets = regexp.MustCompile(`^[^<>]*<([^<>\s]+@[^<>\s]+)>[\s,;]*$`)

// search is a list of sessions narrowed by a text.
type search struct {
	r     runner
	list  listing
	scope fleet.Scope
	query SessionQuery
	// words must all be in a session's text, in any order, as a name is in an email address.
	words []string
}

func (s search) page() (Page[fleet.Session], error) {
	from, err := s.list.parse(s.query.Cursor)
	if err != nil {
		return Page[fleet.Session]{}, err
	}
	listed, err := countListed(s.r, s.scope, s.query.SessionFilter)
	if err != nil {
		return Page[fleet.Session]{}, err
	}
	found, err := matching(s.r, slices.MaxFunc(s.words, func(a, b string) int { return utf8.RuneCountInString(a) - utf8.RuneCountInString(b) }))
	found = found.and(when(found.sql != "" && len(s.words) > 1, s.hasWords()))
	switch {
	case err != nil:
		return Page[fleet.Session]{}, err
	case found.sql == "":
		// The window is the same for every sort, so that a plan gets what a page showed.
		newest := listing{ranges: s.list.ranges, order: byNumber, descending: true}.merge(s.r, sessions.name, ShortSearchWindow)
		page, err := s.among(where("n IN ("+newest.sql+")", newest.args...), s.contains())
		page.Partial = listed > ShortSearchWindow
		return page, err
	case listed >= shortList && !s.r.postgres && len(s.list.order) == 1:
		return s.inIndexOrder(found, from)
	}

	matches, err := scanAll(s.r, "SELECT n "+found.sql+limitClause, append(found.args, fewMatches), func(n *int64) []any { return []any{n} })
	switch {
	case err != nil:
		return Page[fleet.Session]{}, err
	case len(matches) < fewMatches:
		return s.among(s.withNumbers(matches), s.filters())
	case listed < shortList:
		s.list.filter = s.contains()
		return sessions.page(s.r, s.list, s.query.Paging)
	}

	// A common text usually fills the page from the next rows of the list. If it
	// does not, its matches lie elsewhere, and all of them are sorted.
	if page, err := s.scanAhead(from); err != nil || page.Next != "" {
		return page, err
	}
	return s.among(where("n IN (SELECT n "+found.sql+")", found.args...), s.filters())
}

// scanAhead goes through the list for no more than a shortList of rows.
func (s search) scanAhead(from position) (Page[fleet.Session], error) {
	next, back := s.list, listing{order: s.list.order, descending: !s.list.descending}
	next.filter = next.after(from)
	head := next.merge(s.r, sessions.name, shortList)
	var edge [2]int64
	found, err := present(scanOne(s.r, "SELECT "+back.keys()+" FROM ("+head.sql+") head"+back.orderBy()+" LIMIT 1", head.args,
		[]any{&edge[0], &edge[1]}[:len(back.order)]...))
	if !found {
		return Page[fleet.Session]{}, err
	}
	s.list.filter = back.after(edge[:len(back.order)]).and(s.contains())
	return sessions.page(s.r, s.list, s.query.Paging)
}

// among returns the page from some sessions, which it sorts itself.
func (s search) among(candidates, filter clause) (Page[fleet.Session], error) {
	s.list.ranges, s.list.filter = only(candidates), filter
	return sessions.page(s.r, s.list, s.query.Paging)
}

// withNumbers passes the numbers as one value, so that one statement serves any count.
func (s search) withNumbers(numbers []int64) clause {
	parts := make([]string, len(numbers))
	for i, n := range numbers {
		parts[i] = strconv.FormatInt(n, 10)
	}
	list := strings.Join(parts, ",")
	if s.r.postgres {
		return where("n = ANY (CAST(? AS BIGINT[]))", "{"+list+"}")
	}
	return where("n IN (SELECT value FROM json_each(?))", "["+list+"]")
}

// hasWords tests a row of session_text.
func (s search) hasWords() (all clause) {
	find := "instr"
	if s.r.postgres {
		find = "strpos"
	}
	for _, word := range s.words {
		all = all.and(where(find+"(session_text.body, ?) > 0", word))
	}
	return all
}

// contains tests one session, without the index.
func (s search) contains() clause {
	words := s.hasWords()
	return where("(SELECT "+words.sql+" FROM session_text WHERE session_text.n = sessions.n)", words.args...)
}

func (s search) filters() clause { return sessionsWhere(s.scope, s.query.SessionFilter) }

// inIndexOrder stops at the end of the page, because FTS5 gives its matches by age.
func (s search) inIndexOrder(found clause, from position) (Page[fleet.Session], error) {
	index, filters := listing{order: []string{"session_search.rowid"}, descending: s.list.descending}, s.filters()
	found = found.and(index.after(from),
		when(filters.sql != "", where("EXISTS (SELECT 1 FROM sessions WHERE sessions.n = session_text.n AND "+filters.sql+")", filters.args...)))
	return s.among(where("n IN (SELECT n "+found.sql+index.orderBy()+limitClause+")", append(found.args, s.query.Size()+1)...), clause{})
}
