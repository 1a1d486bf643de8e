package db

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
	"github.com/jmoiron/sqlx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrInUse means that another server has the SQLite file open.
var ErrInUse = errors.New("in use by another Sandboard server")

// libpqSettings would otherwise name a new file, password and all.
var libpqSettings = regexp.MustCompile(`(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*=`)

func connectSQLite(ctx context.Context, opts Options) (*engine, error) {
	path, err := sqliteFile(opts)
	if err != nil {
		return nil, err
	}
	e := &engine{name: path, reserve: opts.Reserve}
	if !opts.Beside {
		// Not the database itself: closing any descriptor of it drops SQLite's own locks.
		e.lock = flock.New(path + ".lock")
		switch locked, err := e.lock.TryLock(); {
		case err != nil:
			return nil, fmt.Errorf("lock database %s: %w", path, err)
		case !locked:
			return nil, fmt.Errorf("database %s is %w: stop that one, or use PostgreSQL to run several", path, ErrInUse)
		}
	}
	synchronous := "synchronous(FULL)"
	if opts.NoSync {
		synchronous = "synchronous(OFF)"
	}
	// Savepoints keep their undo pages in a temporary file unless told otherwise.
	e.writers = sqlitePool(path, 1, "journal_mode(WAL)", synchronous, "fullfsync(ON)", "temp_store(MEMORY)",
		"cache_size(-16384)", "journal_size_limit(67108864)", "secure_delete(ON)")
	e.readers = sqlitePool(path, min(max(4, runtime.GOMAXPROCS(0)), 16), "query_only(ON)", "cache_size(-8192)")
	// A writer's first connection already changes the file, so a reader looks first.
	if err = refuseForeign(ctx, e.readers); err == nil {
		err = e.writers.PingContext(ctx)
	}
	if err != nil {
		_ = e.close()
		return nil, fmt.Errorf("open database %s: %w", path, err)
	}
	return e, nil
}

func refuseForeign(ctx context.Context, readers *sqlx.DB) error {
	var foreign bool
	err := readers.GetContext(ctx, &foreign, `SELECT COUNT(*) > 0 AND SUM(name = ?) = 0 FROM sqlite_schema`, versionTable)
	if err == nil && foreign {
		return errors.New("it holds another program's tables: give Sandboard a file of its own")
	}
	return err
}

// sqliteFile returns the file's real path, so that two names for it share a
// lock. A new file is made here, because SQLite would let every user read it.
func sqliteFile(opts Options) (string, error) {
	if scheme, _, isURL := strings.Cut(opts.Database, "://"); isURL {
		return "", fmt.Errorf("the database must be a file's path or a postgres:// URL, not a %s:// URL", scheme)
	}
	if libpqSettings.MatchString(opts.Database) {
		return "", errors.New("the database looks like PostgreSQL's key=value settings: write them as a postgres:// URL")
	}
	if opts.Database == "" {
		return "", errors.New("the database must be a file's path or a postgres:// URL")
	}
	path, err := filepath.Abs(opts.Database)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist) && opts.Beside:
		return "", notCurrent{fmt.Errorf("there is no database at %s: give the --data or --database that the server uses", path)}
	case errors.Is(err, os.ErrNotExist):
		err = createPrivate(path, 0)
	case err == nil && info.IsDir():
		err = fmt.Errorf("%s is a folder, not a file", path)
	}
	if err != nil {
		return "", fmt.Errorf("open database: %w", err)
	}
	return filepath.EvalSymlinks(path)
}

func createPrivate(path string, flags int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// sqlitePool puts the pragmas in the DSN, which is how they reach every connection.
func sqlitePool(path string, size int, pragmas ...string) *sqlx.DB {
	query := url.Values{"_pragma": append([]string{"busy_timeout(10000)"}, pragmas...)}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}
	pool := sqlx.MustOpen("sqlite", dsn.String()) // Fails only for a driver that is not linked in.
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool
}

func sqliteIsFull(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code() == sqlite3.SQLITE_FULL
}
