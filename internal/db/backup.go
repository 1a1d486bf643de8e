package db

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/ident"
)

// Backup writes a database as it is at one moment, while servers use it, to a
// new SQLite file. That file opens as it is, and [Move] loads it into PostgreSQL.
func Backup(ctx context.Context, database, file string) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s already exists: choose another name for the backup", file)
	}
	source, version, err := connectSource(ctx, Options{Database: database, Beside: true, onlyReads: true})
	if err != nil {
		return err
	}
	defer func() { _ = source.close() }()

	// The file gets its name only when it is whole.
	partial := file + ident.New[string](".partial-")
	if err := createPrivate(partial, os.O_EXCL); err != nil {
		return fmt.Errorf("write the backup: %w", err)
	}
	defer func() { _, _ = os.Remove(partial), os.Remove(partial+".lock") }()
	if source.postgres != nil {
		err = copyDatabase(ctx, source, version, partial)
	} else {
		err = source.vacuumInto(ctx, partial)
	}
	if err == nil {
		err = publish(partial, file)
	}
	if err != nil {
		return fmt.Errorf("back up %s to %s: %w", source.name, file, err)
	}
	return nil
}

func (e *engine) vacuumInto(ctx context.Context, file string) error {
	// An absolute path is never taken for a file: URI.
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	// The copy's indexes could outgrow memory, where the writer keeps temporary data.
	_, err = e.writers.ExecContext(ctx, "PRAGMA temp_store = DEFAULT; VACUUM INTO ?", file)
	return err
}

func publish(partial, file string) error {
	if err := syncPath(partial); err != nil {
		return err
	}
	if err := os.Rename(partial, file); err != nil {
		return err
	}
	return syncPath(filepath.Dir(file))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Move copies a SQLite database into an empty PostgreSQL one, all or nothing. It
// refuses a file that a server is using, and leaves the file's contents as they are.
func Move(ctx context.Context, file, postgresURL string) error {
	if IsPostgres(file) || !IsPostgres(postgresURL) {
		return errors.New("a move goes from a SQLite file to a postgres:// URL")
	}
	if _, err := sqliteFile(Options{Database: file, Beside: true}); err != nil {
		return err
	}
	source, version, err := connectSource(ctx, Options{Database: file})
	if errors.Is(err, ErrInUse) {
		return fmt.Errorf("database %s is %w: stop it first, so that no write is left behind", file, ErrInUse)
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.close() }()
	return copyDatabase(ctx, source, version, postgresURL)
}

// connectSource does not upgrade, so a new binary can back up before it serves.
func connectSource(ctx context.Context, opts Options) (*engine, int64, error) {
	source, err := connect(ctx, opts)
	if err != nil {
		return nil, 0, err
	}
	version, _, err := source.versions(ctx)
	if err == nil && version == 0 {
		err = errNotOurs
	}
	if err != nil {
		_ = source.close()
		return nil, 0, fmt.Errorf("database %s: %w", source.name, err)
	}
	return source, version, nil
}
