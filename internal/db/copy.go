package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
)

// ErrNotEmpty means that a move's target is already some installation's database.
var ErrNotEmpty = errors.New("it is not empty")

// copyDatabase copies a snapshot of source into a database of the other kind.
// It asks SQLite what the tables are, so that a new one cannot be forgotten.
func copyDatabase(ctx context.Context, source *engine, version int64, database string) error {
	target, err := connect(ctx, Options{Database: database, NoSync: true})
	if err != nil {
		return err
	}
	if err = target.prepareForCopy(ctx, version); err == nil {
		err = copyTables(ctx, source, target)
	}
	if err != nil {
		err = fmt.Errorf("database %s: %w", target.name, err)
	}
	return errors.Join(err, target.close())
}

func (e *engine) prepareForCopy(ctx context.Context, version int64) error {
	stored, _, err := e.versions(ctx)
	if err != nil {
		return err
	}
	// Tables of this version may be those of a move that was interrupted.
	if stored != 0 && stored != version {
		return notEmpty()
	}
	return e.migrateTo(ctx, version)
}

func notEmpty() error {
	return fmt.Errorf("%w: create a new database for the move, and start no server on it until that is done", ErrNotEmpty)
}

// copiedTable is a table's name and the columns that both databases have.
type copiedTable struct {
	name    string
	columns []string
	boolean []bool
}

func (e *engine) sqliteTables(ctx context.Context) ([]copiedTable, error) {
	var names []string
	err := e.writers.SelectContext(ctx, &names,
		`SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite_%' AND name <> ? ORDER BY name`, versionTable)
	if err != nil {
		return nil, err
	}
	tables := make([]copiedTable, len(names))
	for i, name := range names {
		var columns []struct{ Name, Type string }
		if err := e.writers.SelectContext(ctx, &columns, `SELECT name, type FROM pragma_table_info(?)`, name); err != nil {
			return nil, err
		}
		tables[i].name = name
		for _, column := range columns {
			tables[i].columns, tables[i].boolean = append(tables[i].columns, column.Name), append(tables[i].boolean, column.Type == "BOOLEAN")
		}
	}
	return tables, nil
}

func copyTables(ctx context.Context, source, target *engine) error {
	sqlite, begin, load := target, "BEGIN IMMEDIATE", insertRows
	if target.postgres != nil {
		sqlite, begin, load = source, "BEGIN; SELECT pg_advisory_xact_lock("+writeLock+")", copyRows
	}
	tables, err := sqlite.sqliteTables(ctx)
	if err != nil {
		return err
	}
	snapshot, err := source.readers.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = snapshot.Rollback() }()
	// After an error the caller closes the pool, which undoes the transaction.
	conn, err := target.writers.Connx(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.ExecContext(ctx, begin); err != nil {
		return err
	}
	// A database gets its deployment's name before any other row.
	var used bool
	if err := conn.GetContext(ctx, &used, "SELECT COUNT(*) > 0 FROM settings"); err != nil {
		return err
	} else if used {
		return notEmpty()
	}
	for _, t := range tables {
		if err := t.copy(ctx, snapshot, conn, load); err != nil {
			return fmt.Errorf("copy table %s: %w", t.name, err)
		}
	}
	if target.postgres != nil {
		// Without statistics the first lists would be slow.
		for _, t := range tables {
			if _, err := conn.ExecContext(ctx, "ANALYZE "+quote(t.name)); err != nil {
				return err
			}
		}
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	return err
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func (t copiedTable) columnList() string {
	quoted := make([]string, len(t.columns))
	for i, column := range t.columns {
		quoted[i] = quote(column)
	}
	return strings.Join(quoted, ", ")
}

// loader writes rows into a table.
type loader func(ctx context.Context, conn *sqlx.Conn, t copiedTable, rows pgx.CopyFromSource) error

func (t copiedTable) copy(ctx context.Context, snapshot *sql.Tx, conn *sqlx.Conn, load loader) error {
	rows, err := snapshot.QueryContext(ctx, "SELECT "+t.columnList()+" FROM "+quote(t.name)) //nolint:gosec // The names are quoted.
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	return load(ctx, conn, t, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		values, err := sqlx.SliceScan(rows)
		for i, value := range values {
			if n, isNumber := value.(int64); isNumber && t.boolean[i] {
				values[i] = n != 0
			}
		}
		return values, err
	}))
}

func copyRows(ctx context.Context, conn *sqlx.Conn, t copiedTable, rows pgx.CopyFromSource) error {
	return conn.Raw(func(driver any) error {
		postgres, ok := driver.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("%T is not a PostgreSQL connection", driver)
		}
		_, err := postgres.Conn().CopyFrom(ctx, pgx.Identifier{t.name}, t.columns, rows)
		return err
	})
}

func insertRows(ctx context.Context, conn *sqlx.Conn, t copiedTable, rows pgx.CopyFromSource) error {
	insert, err := conn.PrepareContext(ctx, "INSERT INTO "+quote(t.name)+" ("+t.columnList()+") VALUES ("+placeholders(len(t.columns))+")")
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	for rows.Next() {
		values, err := rows.Values()
		if err != nil {
			return err
		}
		if _, err := insert.ExecContext(ctx, values...); err != nil {
			return err
		}
	}
	return rows.Err()
}
