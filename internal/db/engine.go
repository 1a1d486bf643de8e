package db

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	"github.com/sandboard/sandboard/internal/disk"
)

// engine is the connections to one database.
type engine struct {
	// name is fit for messages: it holds no password.
	name    string
	readers *sqlx.DB
	writers *sqlx.DB
	// postgres is nil on SQLite, and lock is nil unless we serve a SQLite file.
	postgres *pgx.ConnConfig
	lock     *flock.Flock
	reserve  *disk.Reserve
	prepared statements
}

func connect(ctx context.Context, opts Options) (*engine, error) {
	if IsPostgres(opts.Database) {
		return connectPostgres(ctx, opts)
	}
	return connectSQLite(ctx, opts)
}

func (e *engine) close() error {
	err := errors.Join(e.readers.Close(), e.writers.Close())
	if e.lock != nil {
		err = errors.Join(err, e.lock.Unlock())
	}
	return err
}

// querier is the pool of readers, or a write transaction.
type querier interface {
	// each runs a query whose placeholders are ?, and calls visit for each row.
	each(query string, args []any, visit func(*sql.Rows) error) error
}

// sqlHandle is what a pool and a single connection have in common.
type sqlHandle interface {
	sqlx.PreparerContext
	sqlx.ExecerContext
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// runner runs portable SQL on a handle.
type runner struct {
	ctx      context.Context
	handle   sqlHandle
	postgres bool
	prepared *statements
}

func (e *engine) reader(ctx context.Context) runner {
	return runner{ctx, e.readers, e.postgres != nil, &e.prepared}
}

// translate returns the query in the database's own form, and its prepared
// statement if there is one. pgx keeps its own.
func (r runner) translate(query string) (string, *sql.Stmt) {
	if r.postgres {
		return sqlx.Rebind(sqlx.DOLLAR, query), nil
	}
	return query, r.prepared.get(r.ctx, r.handle, query)
}

func (r runner) explain(err *error) {
	if r.postgres {
		*err = explainOutage(r.ctx, *err)
	}
}

func (r runner) each(query string, args []any, visit func(*sql.Rows) error) (err error) {
	defer r.explain(&err)
	args, err = storedValues(args)
	if err != nil {
		return err
	}
	var rows *sql.Rows
	if query, stmt := r.translate(query); stmt != nil {
		rows, err = stmt.QueryContext(r.ctx, args...)
	} else {
		rows, err = r.handle.QueryContext(r.ctx, query, args...)
	}
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// affected runs a statement, and counts the rows that it changed.
func (r runner) affected(query string, args ...any) (_ int64, err error) {
	defer r.explain(&err)
	args, err = storedValues(args)
	if err != nil {
		return 0, err
	}
	var result sql.Result
	if query, stmt := r.translate(query); stmt != nil {
		result, err = stmt.ExecContext(r.ctx, args...)
	} else {
		result, err = r.handle.ExecContext(r.ctx, query, args...)
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (r runner) exec(query string, args ...any) error {
	_, err := r.affected(query, args...)
	return err
}

// maxPrepared bounds the cache, because lists build their SQL from filters.
const maxPrepared = 400

// statements caches prepared statements: SQLite takes longer to parse most of
// ours than to run them.
type statements struct {
	mu      sync.RWMutex
	byQuery map[string]*sql.Stmt
}

// get returns nil if the query must be run unprepared, which also reports any error.
func (s *statements) get(ctx context.Context, handle sqlHandle, query string) *sql.Stmt {
	s.mu.RLock()
	stmt, full := s.byQuery[query], len(s.byQuery) >= maxPrepared
	s.mu.RUnlock()
	if stmt != nil || full {
		return stmt
	}
	stmt, err := handle.PrepareContext(ctx, query)
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.byQuery[query]; first != nil {
		_ = stmt.Close()
		return first
	}
	if s.byQuery == nil {
		s.byQuery = map[string]*sql.Stmt{}
	}
	s.byQuery[query] = stmt
	return stmt
}

// close is needed only for a single connection: a pool closes its own statements.
func (s *statements) close() {
	for _, stmt := range s.byQuery {
		_ = stmt.Close()
	}
	s.byQuery = nil
}
