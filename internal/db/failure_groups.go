package db

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// FailureQuery asks for groups of failures, those with the most users first.
type FailureQuery struct {
	// Since is taken back to the start of its hour. Zero is the last [fleet.FailureWindow].
	Since  time.Time
	Tenant fleet.Tenant
	// Text is part of a group's, in any case.
	Text string
	// Muted lists those in place of the others.
	Muted bool
	// Spreading keeps only the groups that are.
	Spreading bool
	Paging
}

// groupReader reads groups as some tenants have met them.
type groupReader struct {
	querier
	scope fleet.Scope
	now   time.Time
}

func (g groupReader) since(since time.Time) clause {
	since = cmp.Or(since, g.now.Add(-fleet.FailureWindow))
	return where("hour >= ?", since.Truncate(time.Hour)).and(within(g.scope, "tenant"))
}

func withText(typed string) (clause, error) {
	needle, err := searchNeedle(typed)
	pattern := "%" + likeEscaper.Replace(needle) + "%"
	return when(needle != "", where(`grp IN (SELECT id FROM failure_groups WHERE folded LIKE ? ESCAPE '\')`, pattern)), err
}

// isMuted holds for a group that is muted for everyone, or for each tenant of the scope.
func (g groupReader) isMuted() clause {
	muted := where("SELECT grp FROM failure_mutes WHERE tenant = ''")
	if !g.scope.All {
		own := among("tenant", g.scope.Tenants)
		muted = union([]clause{muted, where("SELECT grp FROM failure_mutes"+own.text()+" GROUP BY grp HAVING COUNT(*) = ?",
			append(own.args, len(g.scope.Tenants))...)})
	}
	return where("grp IN ("+muted.sql+")", muted.args...)
}

func not(c clause) clause { return where("NOT ("+c.sql+")", c.args...) }

// spreading returns those of some groups that are.
func (g groupReader) spreading(groups clause) ([]fleet.GroupID, error) {
	var live int
	counted := countedIn(g.scope).and(where("state IN ('running', 'paused')"))
	if err := scanOne(g, "SELECT "+sumOfTotals+" FROM session_counts"+counted.text(), counted.args, &live); err != nil {
		return nil, err
	}
	quiet := g.now.Add(-fleet.QuietAfter)
	active := g.since(quiet).and(where("latest > ?", quiet), groups, not(g.isMuted()))
	old := where("o.grp = active.grp AND o.hour < ?", g.now.Add(-fleet.FailureWindow).Truncate(time.Hour)).and(within(g.scope, "o.tenant"))
	met := where("m.grp = active.grp").and(within(g.scope, "m.tenant"))
	// Most groups are old, and CASE keeps their hours from being added up.
	query := "SELECT grp FROM (SELECT DISTINCT grp FROM failure_hours" + active.text() + ") active" +
		" WHERE CASE WHEN EXISTS (SELECT 1 FROM failure_hours o" + old.text() + ") THEN 0" +
		" ELSE (SELECT SUM(users) FROM failure_hours m" + met.text() + ") END >= ?" +
		" AND (SELECT kind FROM failure_groups WHERE id = active.grp) <> ?"
	least := max(fleet.SpreadingUsers, live/fleet.SessionsPerSpreadingUser)
	args := slices.Concat(active.args, old.args, met.args, []any{least, fleet.FaultOther})
	return scanAll(g, query, args, func(id *fleet.GroupID) []any { return []any{text(id)} })
}

// HasFailures reports whether a query could find anything, muted or not.
func (d *DB) HasFailures(ctx context.Context, scope fleet.Scope, query FailureQuery, now time.Time) (bool, error) {
	g := groupReader{d.reader(ctx), Narrow(scope, query.Tenant), now}
	rows, err := withText(query.Text)
	if err != nil {
		return false, err
	}
	rows = rows.and(g.since(query.Since))
	return present(scanOne(g, "SELECT 1 FROM failure_hours"+rows.text()+" LIMIT 1", rows.args, new(int)))
}

// FailureGroups costs by the number of groups, hours and tenants, and not by that of failures.
func (d *DB) FailureGroups(ctx context.Context, scope fleet.Scope, query FailureQuery, now time.Time) (page Page[fleet.FailureGroup], _ error) {
	g := groupReader{d.reader(ctx), Narrow(scope, query.Tenant), now}
	skipped, err := strconv.Atoi(cmp.Or(query.Cursor, "0"))
	if err != nil || skipped < 0 {
		return page, badCursor()
	}
	rows, err := withText(query.Text)
	if err != nil {
		return page, err
	}
	rows = rows.and(when(query.Muted, g.isMuted()), when(!query.Muted, not(g.isMuted())))
	if query.Spreading {
		ids, err := g.spreading(clause{})
		if err != nil || len(ids) == 0 {
			return page, err
		}
		rows = rows.and(among("grp", ids[:min(len(ids), MaxLimit)]))
	}
	size := query.Size()
	if page.Items, err = g.sums(rows, query.Since, size+1, skipped); len(page.Items) > size {
		page.Items = page.Items[:size]
		page.Next = strconv.Itoa(skipped + size)
	}
	return page, cmp.Or(err, g.describe(page.Items, query.Since))
}

// FailureGroup sums up all that is kept of a group.
func (d *DB) FailureGroup(ctx context.Context, scope fleet.Scope, id fleet.GroupID, now time.Time) (fleet.FailureGroup, error) {
	g := groupReader{d.reader(ctx), scope, now}
	found, err := g.sums(where("grp = ?", id), Ever, 1, 0)
	if err != nil || len(found) == 0 {
		return fleet.FailureGroup{}, cmp.Or[error](err, fleet.GroupNotFound(id))
	}
	err = g.describe(found, Ever)
	return found[0], err
}

// Ever is a Since that leaves nothing out.
var Ever = time.Unix(1, 0)

func (g groupReader) sums(rows clause, since time.Time, limit, offset int) ([]fleet.FailureGroup, error) {
	rows = g.since(since).and(rows)
	// Grouping by an expression keeps SQLite on the index by hour, which reads no older rows.
	query := `SELECT id, kind, body, total, sessions, users, latest FROM (
		SELECT ` + unindexed("grp") + ` AS grp, CAST(SUM(total) AS BIGINT) AS total, CAST(SUM(sessions) AS BIGINT) AS sessions,
			CAST(SUM(users) AS BIGINT) AS users, MAX(latest) AS latest
		FROM failure_hours` + rows.text() + ` GROUP BY 1 ORDER BY 4 DESC, 2 DESC, 1` + limitClause + ` OFFSET CAST(? AS BIGINT)
	) sums JOIN failure_groups ON id = grp ORDER BY users DESC, total DESC, id`
	return scanAll(g, query, append(rows.args, limit, offset), func(f *fleet.FailureGroup) []any {
		return []any{text(&f.ID), text(&f.Kind), text(&f.Text), &f.Count, &f.Sessions, &f.Users, asTime(&f.Last)}
	})
}

// describe adds all but the sums.
func (g groupReader) describe(groups []fleet.FailureGroup, since time.Time) error {
	if len(groups) == 0 {
		return nil
	}
	byID := map[fleet.GroupID]*fleet.FailureGroup{}
	for i := range groups {
		groups[i].Hours = map[time.Time]int{}
		byID[groups[i].ID] = &groups[i]
	}
	named := among("grp", slices.Sorted(maps.Keys(byID)))
	rows := named.and(g.since(since))
	spreading, err := g.spreading(named)
	for _, id := range spreading {
		byID[id].Spreading = true
	}
	return cmp.Or(err, g.addHours(byID, rows), g.addPlaces(byID, rows), g.addFirsts(byID), g.addMutes(byID, named))
}

func (g groupReader) addHours(groups map[fleet.GroupID]*fleet.FailureGroup, rows clause) error {
	query := "SELECT grp, hour, " + sumOfTotals + " FROM failure_hours" + rows.text() + " GROUP BY grp, hour"
	return g.each(query, rows.args, func(row *sql.Rows) error {
		var id fleet.GroupID
		var hour time.Time
		var total int
		if err := row.Scan(text(&id), asTime(&hour), &total); err != nil {
			return err
		}
		groups[id].Hours[hour.UTC()] = total
		return nil
	})
}

func (g groupReader) addPlaces(groups map[fleet.GroupID]*fleet.FailureGroup, rows clause) error {
	query := "SELECT grp, tenant, profile, image FROM failure_hours" + rows.text() + " GROUP BY 1, 2, 3, 4 ORDER BY SUM(total) DESC, 2, 3, 4"
	return g.each(query, rows.args, func(row *sql.Rows) error {
		var place failureRow
		if err := row.Scan(text(&place.group), text(&place.session.Tenant), text(&place.profile), text(&place.image)); err != nil {
			return err
		}
		group := groups[place.group]
		group.Tenants = withOne(group.Tenants, place.session.Tenant)
		group.Profiles = withOne(group.Profiles, place.profile)
		group.Images = withOne(group.Images, place.image)
		return nil
	})
}

func withOne[T comparable](set []T, one T) []T {
	if slices.Contains(set, one) {
		return set
	}
	return append(set, one)
}

func (g groupReader) addFirsts(groups map[fleet.GroupID]*fleet.FailureGroup) error {
	tenants := within(g.scope, "tenant")
	named := among("id", slices.Sorted(maps.Keys(groups)))
	first := where("grp = failure_groups.id").and(tenants)
	query := "SELECT id, COALESCE((SELECT earliest FROM failure_hours" + first.text() + " ORDER BY hour, earliest LIMIT 1), 0) FROM failure_groups" + named.text()
	return g.each(query, slices.Concat(first.args, named.args), func(row *sql.Rows) error {
		var found fleet.FailureGroup
		if err := row.Scan(text(&found.ID), asTime(&found.First)); err != nil {
			return err
		}
		groups[found.ID].First = found.First
		return nil
	})
}

func (g groupReader) addMutes(groups map[fleet.GroupID]*fleet.FailureGroup, named clause) error {
	rows := named.and(g.isMuted(), among("tenant", append([]fleet.Tenant{""}, g.scope.Tenants...)))
	all, err := mutes.all(g, rows.text()+" ORDER BY tenant DESC", rows.args...)
	for _, mute := range all {
		groups[mute.Group].Mute = mute
	}
	return err
}

// Companies says, of those of a session's steps that are in a group, who else has met it lately.
func (d *DB) Companies(ctx context.Context, scope fleet.Scope, key fleet.SessionKey, ids []fleet.StepID, now time.Time) (map[fleet.StepID]fleet.Company, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	g := groupReader{d.reader(ctx), scope, now}
	lately := where("h.grp = f.grp").and(g.since(time.Time{}))
	rows := among("c.id", ids).and(where(unindexed("c.tenant")+" = ? AND c.session = ?", key.Tenant, key.ID))
	start := now.Add(-fleet.FailureWindow).Truncate(time.Hour)
	query := "SELECT f.step, f.grp, CAST(COALESCE((SELECT SUM(users) FROM failure_hours h" + lately.text() + "), 0) AS BIGINT) - " +
		"CASE WHEN EXISTS (SELECT 1 FROM failures o WHERE o.grp = f.grp AND o.tenant = f.tenant AND o.who = f.who AND o.at >= ?) THEN 1 ELSE 0 END" +
		" FROM commands c JOIN failures f ON f.n = c.n AND f.step = c.id JOIN failure_groups g ON g.id = f.grp" + rows.text() + " AND g.kind <> ?"
	companies := map[fleet.StepID]fleet.Company{}
	err := g.each(query, slices.Concat(lately.args, []any{start}, rows.args, []any{fleet.FaultOther}), func(row *sql.Rows) error {
		var step fleet.StepID
		var company fleet.Company
		err := row.Scan(text(&step), text(&company.Group), &company.Others)
		companies[step] = company
		return err
	})
	return companies, err
}
