package db

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// rowsPerLook bounds one read, so that no snapshot is held for long.
	rowsPerLook = 50_000
	// rewritesPerTurn bounds one write.
	rewritesPerTurn = 50
	// maxPatterns is how many names SQL looks for. With more, every row of the tenants is read.
	maxPatterns = 8
)

// FindMentions implements [fleet.Store].
func (d *DB) FindMentions(ctx context.Context, search fleet.MentionSearch) (fleet.Findings, error) {
	found := fleet.Findings{Sessions: map[fleet.SessionKey]bool{}}
	if len(search.Names.All()) == 0 {
		return found, nil
	}
	for _, table := range textTables {
		s := tableSearch{db: d, search: search, table: table, columns: table.searched(), found: &found}
		if err := s.run(ctx); err != nil {
			return found, fmt.Errorf("search the table %s: %w", table.name, err)
		}
	}
	// An earlier erasure has removed the traces that led it to these sessions' checkpoints.
	earlier, err := d.erasuresNamingSessions(ctx)
	for _, plan := range earlier {
		for _, m := range slices.Concat(plan.Erasure.Expected, plan.Erasure.Mentions) {
			if m.Fate == fleet.FateStored && m.Session != "" && search.Reach.Scope().Has(m.Tenant) {
				found.Sessions[m.Key()] = true
			}
		}
	}
	return found, err
}

// tableSearch looks for names in one table.
type tableSearch struct {
	db      *DB
	search  fleet.MentionSearch
	table   textTable
	columns []textColumn
	found   *fleet.Findings
}

// textRow is a row that may have a name in it.
type textRow struct {
	// key has the values of the table's key, whatever their types.
	key []any
	// owner's Tenant holds a JSON list if the row is a plan, and its ID the plan's id.
	owner  fleet.SessionKey
	values []string
}

func (s tableSearch) run(ctx context.Context) error {
	if len(s.columns) == 0 {
		return nil
	}
	ranges, err := s.ranges(ctx)
	if err != nil {
		return err
	}
	filter := where(s.table.where).and(s.inTenants(), s.mayMatch())
	for _, part := range ranges {
		var toRewrite []textRow
		err := s.read(s.db.reader(ctx), part.and(filter), func(row textRow) {
			if s.count(row) && s.search.Replace {
				toRewrite = append(toRewrite, row)
			}
		})
		if err != nil {
			return err
		}
		for some := range slices.Chunk(toRewrite, rewritesPerTurn) {
			if err := s.db.write(ctx, func(t *tx) error { return s.rewriteAll(t, some) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s tableSearch) ranges(ctx context.Context) (ranges []clause, _ error) {
	if !s.table.number {
		return only(clause{}), nil
	}
	var first, last int64
	bound := func(which string) string {
		return "COALESCE((SELECT " + which + "(" + s.table.key + ") FROM " + s.table.name + "), 0)"
	}
	err := scanOne(s.db.reader(ctx), "SELECT "+bound("MIN")+", "+bound("MAX"), nil, &first, &last)
	for from := first; from <= last; from += rowsPerLook {
		ranges = append(ranges, where(s.table.key+" >= ? AND "+s.table.key+" < ?", from, from+rowsPerLook))
	}
	return ranges, err
}

// inTenants leaves other tenants' rows unread.
func (s tableSearch) inTenants() clause {
	reach := s.search.Reach
	if reach.All || s.table.owner == ownedByNobody || s.table.owner == ownedByPlan {
		return clause{}
	}
	return among(unindexed("tenant"), append([]fleet.Tenant{""}, reach.Tenants...))
}

// mayMatch rules out most rows in SQL. It asks only for a name's ASCII letters and digits,
// because both databases fold those alike, and neither JSON nor a query string escapes them.
func (s tableSearch) mayMatch() clause {
	names := s.search.Names.All()
	if len(names) > maxPatterns {
		return clause{}
	}
	like := " LIKE ?"
	if s.db.postgres != nil {
		like = " ILIKE ?"
	}
	isOther := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	var tests []string
	var patterns []any
	for _, name := range names {
		for _, column := range s.columns {
			tests = append(tests, column.name+" <> '' AND "+column.name+like)
			patterns = append(patterns, "%"+strings.Join(strings.FieldsFunc(name, isOther), "%")+"%")
		}
	}
	return where("("+strings.Join(tests, " OR ")+")", patterns...)
}

var ownerColumns = map[owner]string{
	ownedByNobody:  "'', ''",
	ownedBySession: "tenant, session",
	ownedByItself:  "tenant, id",
	ownedByPlan:    "tenants, id",
}

func (s tableSearch) read(q querier, rows clause, visit func(textRow)) error {
	selected := s.table.key + ", " + ownerColumns[s.table.owner]
	for _, column := range s.columns {
		selected += ", " + column.name
	}
	keys := len(columnNames(s.table.key))
	return q.each("SELECT "+selected+" FROM "+s.table.name+rows.text(), rows.args, func(result *sql.Rows) error {
		row := textRow{key: make([]any, keys), values: make([]string, len(s.columns))}
		var into []any
		for i := range row.key {
			into = append(into, &row.key[i])
		}
		into = append(into, text(&row.owner.Tenant), text(&row.owner.ID))
		for i := range row.values {
			into = append(into, text(&row.values[i]))
		}
		if err := result.Scan(into...); err != nil {
			return err
		}
		visit(row)
		return nil
	})
}

// standing is what an erasure may do with a row.
type standing int

const (
	// unseen rows are another tenant's, or are left to another part of the erasure.
	unseen standing = iota
	// shared rows are no one tenant's, and the caller has only some tenants.
	shared
	inReach
)

// standingOf also returns the session or the tenant under which the row's mentions are listed.
func (s tableSearch) standingOf(row textRow) (standing, fleet.SessionKey) {
	reach := s.search.Reach
	var listedUnder fleet.SessionKey
	switch {
	case s.table.owner == ownedByPlan:
		var plan fleet.Plan
		if json.Unmarshal([]byte(row.owner.Tenant), &plan.Tenants) != nil || string(row.owner.ID) == string(s.search.Plan) {
			return unseen, listedUnder
		}
		if len(plan.Tenants) > 0 && !slices.ContainsFunc(plan.Tenants, reach.Scope().Has) {
			return unseen, listedUnder
		}
		if len(plan.Tenants) == 1 {
			listedUnder.Tenant = plan.Tenants[0]
		}
		if reach.Scope().HasPlan(plan) {
			return inReach, listedUnder
		}
	case row.owner.Tenant == "":
	case s.search.Skip[row.owner] || !reach.Scope().Has(row.owner.Tenant):
		return unseen, listedUnder
	case row.owner.Erased():
		return inReach, fleet.SessionKey{Tenant: row.owner.Tenant}
	default:
		return inReach, row.owner
	}
	if reach.Shared {
		return inReach, listedUnder
	}
	return shared, listedUnder
}

// count adds a row's mentions to the findings, and reports whether any is to be replaced.
func (s tableSearch) count(row textRow) (replaces bool) {
	standing, key := s.standingOf(row)
	if standing == unseen {
		return false
	}
	for i, column := range s.columns {
		r := redaction{names: s.search.Names}
		r.column(column.kind, row.values[i])
		add := func(fate fleet.Fate, count int) {
			s.found.Mentions.Add(fleet.Mention{
				Place:   s.table.place,
				Field:   strings.ReplaceAll(strings.TrimSuffix(column.name, "_name"), "_", " "),
				Tenant:  key.Tenant,
				Session: key.ID,
				Fate:    fate,
				Count:   count,
			})
		}
		if standing == shared {
			// The caller may not read this text, and so learns only that a whole name is in it.
			add(fleet.FateShared, r.replaced)
			continue
		}
		add(fleet.FateReplaced, r.replaced)
		add(cmp.Or(s.table.fixed, fleet.FateFixed), r.fixed)
		add(fleet.FateUnsure, r.unsure)
		if key.ID != "" && r.replaced+r.fixed+r.unsure > 0 {
			s.found.Sessions[key] = true
		}
		replaces = replaces || r.replaced > 0
	}
	return replaces
}
