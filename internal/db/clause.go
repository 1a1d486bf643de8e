package db

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
)

// clause is a piece of SQL with its arguments. The zero clause matches everything.
type clause struct {
	sql  string
	args []any
}

func where(sql string, args ...any) clause { return clause{sql, args} }

func (c clause) and(others ...clause) clause {
	for _, other := range others {
		switch {
		case c.sql == "":
			c = other
		case other.sql != "":
			c = clause{c.sql + " AND " + other.sql, slices.Concat(c.args, other.args)}
		}
	}
	return c
}

// text returns the clause with its WHERE.
func (c clause) text() string {
	if c.sql == "" {
		return ""
	}
	return " WHERE " + c.sql
}

// when returns c only if wanted.
func when(wanted bool, c clause) clause {
	if !wanted {
		return clause{}
	}
	return c
}

// equals matches everything if value is empty, as the fields of a filter do.
func equals[T ~string](column string, value T) clause {
	return when(value != "", where(column+" = ?", value))
}

// among matches nothing if there are no values.
func among[T any](column string, values []T) clause {
	if len(values) == 0 {
		return where("1 = 0")
	}
	// The last value is repeated up to a power of two, so that few statements serve lists of any length.
	args := argsOf(values)
	for len(args) < 1<<bits.Len(uint(len(values)-1)) {
		args = append(args, args[len(args)-1])
	}
	return clause{column + " IN (" + placeholders(len(args)) + ")", args}
}

func argsOf[T any](values []T) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}

// unindexed hides a text column from the planner, where another index is known
// to serve better. SQLite, which has no statistics here, cannot tell.
func unindexed(column string) string { return "(" + column + " || '')" }

// within matches the rows whose tenant column is in scope.
func within(scope fleet.Scope, column string) clause {
	return when(!scope.All, among(column, scope.Tenants))
}

// Narrow returns the part of scope that is one tenant, or all of it if tenant is empty.
func Narrow(scope fleet.Scope, tenant fleet.Tenant) fleet.Scope {
	switch {
	case tenant == "":
		return scope
	case scope.Has(tenant):
		return fleet.Scope{Tenants: []fleet.Tenant{tenant}}
	}
	return fleet.Scope{}
}

// maxRanges bounds the size of a list's query.
const maxRanges = 96

// split divides each range by the values of a column. If that would make too
// many, it only narrows them.
func split[T ~string](ranges []clause, column string, values []T) []clause {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	var divided []clause
	for _, r := range ranges {
		if len(ranges)*len(values) > maxRanges {
			divided = append(divided, r.and(among(unindexed(column), values)))
			continue
		}
		for _, value := range values {
			divided = append(divided, r.and(where(column+" = ?", value)))
		}
	}
	return divided
}

// splitByTenant leaves no range for a scope that sees nothing.
func splitByTenant(ranges []clause, scope fleet.Scope) []clause {
	if scope.All {
		return ranges
	}
	return split(ranges, "tenant", scope.Tenants)
}

// only is the ranges of a list that one index serves in order.
func only(c clause) []clause { return []clause{c} }

func union(queries []clause) clause {
	var all clause
	parts := make([]string, len(queries))
	for i, query := range queries {
		parts[i], all.args = query.sql, append(all.args, query.args...)
	}
	all.sql = strings.Join(parts, " UNION ALL ")
	return all
}
