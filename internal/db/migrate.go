package db

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
)

// A migration is PostgreSQL's SQL that SQLite also takes, unless its name ends
// in .sqlite.sql or .postgres.sql. There is no way down: restore a backup.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// findTrigrams lets a migration use pg_trgm where a host has put it in a schema of its own.
const findTrigrams = `SELECT set_config('search_path', current_setting('search_path') || ', ' || extnamespace::regnamespace::text, true)
	FROM pg_extension WHERE extname = 'pg_trgm';
`

const versionTable = "schema_versions"

// ErrTooNew means that a later version of Sandboard has upgraded the database.
var ErrTooNew = errors.New("it was written by a newer Sandboard")

func (e *engine) migrator() (*goose.Provider, error) {
	dialect, other := goose.DialectSQLite3, ".postgres.sql"
	if e.postgres != nil {
		dialect, other = goose.DialectPostgres, ".sqlite.sql"
	}
	names, err := fs.Glob(migrationFiles, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	var migrations []*goose.Migration
	for _, name := range names {
		if strings.HasSuffix(name, other) {
			continue
		}
		version, err := goose.NumericComponent(name)
		if err != nil {
			return nil, err
		}
		up := func(ctx context.Context, tx *sql.Tx) error {
			err := e.runMigration(ctx, tx, name)
			for _, rewrite := range rewrites[version] {
				if err == nil {
					err = rewrite(ctx, tx)
				}
			}
			return err
		}
		migrations = append(migrations, goose.NewGoMigration(version, &goose.GoFunc{RunTx: up}, nil))
	}
	return goose.NewProvider(dialect, e.writers.DB, nil,
		goose.WithGoMigrations(migrations...), goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
}

func (e *engine) runMigration(ctx context.Context, tx *sql.Tx, name string) error {
	content, err := migrationFiles.ReadFile(name)
	if err != nil {
		return err
	}
	script := string(content)
	if e.postgres == nil {
		// Only this spelling makes the column SQLite's own row id.
		script = strings.ReplaceAll(script, "BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY")
	} else {
		script = findTrigrams + script
	}
	_, err = tx.ExecContext(ctx, script)
	return err
}

// versions returns the database's schema version, 0 if it has none, and ours.
// It changes nothing.
func (e *engine) versions(ctx context.Context) (stored, ours int64, err error) {
	migrator, err := e.migrator()
	if err != nil {
		return 0, 0, err
	}
	sources := migrator.ListSources()
	ours = sources[len(sources)-1].Version
	exists := `SELECT COUNT(*) > 0 FROM sqlite_schema WHERE name = ?`
	if e.postgres != nil {
		exists = `SELECT to_regclass($1) IS NOT NULL`
	}
	var found bool
	if err := e.writers.GetContext(ctx, &found, exists, versionTable); err != nil || !found {
		return 0, ours, err
	}
	if err := e.writers.GetContext(ctx, &stored, `SELECT COALESCE(MAX(version_id), 0) FROM `+versionTable); err != nil {
		return 0, 0, err
	}
	if stored > ours {
		return 0, 0, fmt.Errorf("%w (schema %d; this one knows up to %d): run that version, or restore a backup", ErrTooNew, stored, ours)
	}
	return stored, ours, nil
}

func (e *engine) migrate(ctx context.Context) error { return e.migrateTo(ctx, 0) }

// migrateTo upgrades to a version, or to the latest if that is 0.
func (e *engine) migrateTo(ctx context.Context, version int64) error {
	if e.postgres != nil {
		// Replicas that start together take turns. Hanging up frees the lock.
		conn, err := pgx.ConnectConfig(ctx, e.postgres)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(ctx) }()
		if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(`+migrateLock+`)`); err != nil {
			return err
		}
	}
	stored, ours, err := e.versions(ctx)
	if version == 0 {
		version = ours
	}
	if err != nil || stored >= version {
		return err
	}
	migrator, err := e.migrator()
	if err != nil {
		return err
	}
	if _, err := migrator.UpTo(ctx, version); err != nil {
		return fmt.Errorf("upgrade its tables: %w", err)
	}
	return nil
}

var errNotOurs = errors.New("it holds no Sandboard tables: give the --data or --database that the server uses")

func (e *engine) requireCurrent(ctx context.Context) error {
	stored, ours, err := e.versions(ctx)
	switch {
	case err != nil:
		return err
	case stored == 0:
		return notCurrent{errNotOurs}
	case stored < ours:
		return notCurrent{errors.New("it was written by an older Sandboard: start this version's server once to upgrade it")}
	}
	return nil
}

// ErrNotCurrent matches the error of [Options.Beside] for a database that a server has yet to make or upgrade.
var ErrNotCurrent = errors.New("the database is not current")

type notCurrent struct{ error }

func (notCurrent) Is(target error) bool { return target == ErrNotCurrent }
