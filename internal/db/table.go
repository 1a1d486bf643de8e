package db

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/fleet"
)

// table describes once how a record is written to a table and read from it.
type table[T any] struct {
	name string
	// key names the unique columns by which put replaces a row. A log has none.
	key string
	// columns are in the order of fields.
	columns string
	fields  func(*T) []any
	// derived are columns that are written for queries to use, and never read.
	derived string
	derive  func(T) []any
	// computed is an expression that is read into computedField, and never written.
	computed      string
	computedField func(*T) any
	// fixed are columns that keep their first value, so that a later put does not rewrite their indexes.
	fixed string
	// number, if set, is a column that counts rows in the order of their first put.
	number string

	once   sync.Once
	upsert string
}

// selected is what a read selects, and targets where that goes.
func (t *table[T]) selected() string {
	if t.computed == "" {
		return t.columns
	}
	return t.columns + ", " + t.computed
}

func (t *table[T]) targets(record *T) []any {
	if t.computed == "" {
		return t.fields(record)
	}
	return append(t.fields(record), t.computedField(record))
}

func (t *table[T]) all(q querier, clauses string, args ...any) ([]T, error) {
	return scanAll(q, "SELECT "+t.selected()+" FROM "+t.name+" "+clauses, args, t.targets)
}

// one returns [fleet.ErrNoRecord] if no row matches.
func (t *table[T]) one(q querier, clauses string, args ...any) (T, error) {
	var record T
	err := scanOne(q, "SELECT "+t.selected()+" FROM "+t.name+" "+clauses, args, t.targets(&record)...)
	return record, err
}

// put inserts or replaces.
func (t *table[T]) put(tx *tx, record T) error {
	t.once.Do(t.buildUpsert)
	args := t.fields(&record)
	if t.derive != nil {
		args = append(args, t.derive(record)...)
	}
	return tx.exec(t.upsert, args...)
}

func (t *table[T]) buildUpsert() {
	columns := columnNames(t.columns + "," + t.derived)
	values := placeholders(len(columns))
	var updates []string
	for _, column := range columns {
		if !slices.Contains(columnNames(t.key+","+t.fixed), column) {
			updates = append(updates, column+" = excluded."+column)
		}
	}
	if t.number != "" {
		columns = append(columns, t.number)
		values += ", (SELECT COALESCE(MAX(" + t.number + "), 0) + 1 FROM " + t.name + ")"
	}
	t.upsert = "INSERT INTO " + t.name + " (" + strings.Join(columns, ", ") + ") VALUES (" + values + ")"
	if t.key != "" {
		t.upsert += " ON CONFLICT (" + t.key + ") DO UPDATE SET " + strings.Join(updates, ", ")
	}
}

func columnNames(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func placeholders(n int) string { return strings.TrimSuffix(strings.Repeat("?, ", n), ", ") }

func scanAll[T any](q querier, query string, args []any, fields func(*T) []any) ([]T, error) {
	var (
		records      []T
		record, zero T
		into         = fields(&record)
	)
	err := q.each(query, args, func(rows *sql.Rows) error {
		record = zero
		err := rows.Scan(into...)
		records = append(records, record)
		return err
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// scanOne returns [fleet.ErrNoRecord] if the query gives no row.
func scanOne(q querier, query string, args []any, into ...any) error {
	missing := fleet.ErrNoRecord
	err := q.each(query, args, func(rows *sql.Rows) error {
		missing = nil
		return rows.Scan(into...)
	})
	if err != nil {
		return err
	}
	return missing
}

// present turns [fleet.ErrNoRecord] into false.
func present(err error) (bool, error) {
	if errors.Is(err, fleet.ErrNoRecord) {
		return false, nil
	}
	return err == nil, err
}
