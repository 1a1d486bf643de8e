package db_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
)

// schema10 was written by the server of commit bf702a3, and is never written again.
const schema10 = "testdata/schema-10.db"

func copyOf(t *testing.T, released string) string {
	file := filepath.Join(t.TempDir(), "sandboard.db")
	must(t, os.WriteFile(file, got(os.ReadFile(released))(t), 0o600))
	return file
}

// valuesOf returns some columns of a table's rows, in a fixed order.
func valuesOf(t *testing.T, raw *sqlx.DB, table string, columns []string) (values []string) {
	rows := got(raw.QueryxContext(t.Context(), `SELECT "`+strings.Join(columns, `", "`)+`" FROM `+table))(t)
	defer rows.Close()
	for rows.Next() {
		values = append(values, fmt.Sprintf("%#v", got(rows.SliceScan())(t)))
	}
	must(t, rows.Err())
	slices.Sort(values)
	return values
}

// A migration that means to rewrite a column must be given an exception, and a test of its own.
func TestAnUpgradeKeepsEveryValueOfSchema10(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	upgraded, postgres, back := copyOf(t, schema10), dbtest.PostgresURL(t), filepath.Join(t.TempDir(), "back.db")
	must(t, db.Move(ctx, copyOf(t, schema10), postgres))
	for _, database := range []string{upgraded, postgres} {
		must(t, dbtest.Open(t, db.Options{Database: database}).Close())
	}
	must(t, db.Backup(ctx, postgres, back))

	open := func(file string) *sqlx.DB {
		raw := got(sqlx.Open("sqlite", file))(t)
		t.Cleanup(func() { must(t, raw.Close()) })
		return raw
	}
	released := copyOf(t, schema10)
	before, onSQLite, onPostgres := open(released), open(upgraded), open(back)
	for table, rows := range dump(t, released) {
		if len(rows) == 0 {
			t.Errorf("the fixture has no row in %s", table)
		}
		var columns []string
		must(t, before.SelectContext(ctx, &columns, "SELECT name FROM pragma_table_info(?)", table))
		want := valuesOf(t, before, table, columns)
		same(t, table+" on SQLite", valuesOf(t, onSQLite, table, columns), want)
		same(t, table+" on PostgreSQL", valuesOf(t, onPostgres, table, columns), want)
	}
}
