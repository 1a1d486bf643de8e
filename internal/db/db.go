// Package db holds all of Sandboard's SQL, for SQLite and for PostgreSQL.
//
// A [DB] is the core's [fleet.Store], and also serves the lists, searches
// and counts that pages show. Each of those takes the caller's scope.
package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// Options say which database to open.
type Options struct {
	// Database is a file's path or a postgres:// URL.
	Database string
	// Deployment names a new database's deployment, and must agree with an
	// existing one's. Empty generates a name, or accepts the stored one.
	Deployment fleet.Deployment
	Logger     *slog.Logger
	// Beside opens a database that a server may be using, for a short command.
	// It neither creates nor upgrades it.
	Beside bool
	// NoSync gives up durability on SQLite, for data that will be thrown away.
	NoSync bool
	// Reserve, if set, makes room for each write to SQLite.
	Reserve *disk.Reserve

	// onlyReads accepts a PostgreSQL standby.
	onlyReads bool
}

// DB is an open database.
type DB struct {
	*engine
	deployment fleet.Deployment
	log        *slog.Logger
	writer     *writer
	localLocks localLocks
	// replica is nil on SQLite, where one process holds every lease.
	replica *replica
	changes signal

	stop       context.CancelFunc
	background sync.WaitGroup
	closeOnce  sync.Once
}

var _ fleet.Store = (*DB)(nil)

// ErrClosed is returned by writes after [DB.Close].
var ErrClosed = errors.New("the database is closed")

// IsPostgres reports whether database is a PostgreSQL URL, not a file's path.
func IsPostgres(database string) bool {
	return strings.HasPrefix(database, "postgres://") || strings.HasPrefix(database, "postgresql://")
}

// Open opens a database, creating and upgrading its tables as needed.
func Open(ctx context.Context, opts Options) (*DB, error) {
	if opts.Deployment != "" {
		if err := ident.Check("deployment", string(opts.Deployment)); err != nil {
			return nil, err
		}
	}
	opts.Reserve.MakeRoom()
	e, err := connect(ctx, opts)
	if err != nil {
		return nil, err
	}
	d := &DB{engine: e, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	if err := d.start(ctx, opts); err != nil {
		_ = d.Close()
		return nil, fmt.Errorf("database %s: %w", e.name, err)
	}
	return d, nil
}

func (d *DB) start(ctx context.Context, opts Options) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	d.stop = stop
	prepare := d.migrate
	if opts.Beside {
		prepare = d.requireCurrent
	}
	if err := prepare(ctx); err != nil {
		return err
	}
	d.writer = newWriter(d.engine, running.Done(), d.changes.raise)
	d.background.Go(d.writer.run)
	if err := d.nameDeployment(ctx, opts.Deployment); err != nil {
		return err
	}
	if d.postgres != nil {
		d.replica = newReplica(d.postgres, d.log)
		d.background.Go(func() { d.replica.run(running) })
		d.background.Go(func() { d.listen(running) })
	}
	return nil
}

func (d *DB) nameDeployment(ctx context.Context, asked fleet.Deployment) error {
	return d.write(ctx, func(t *tx) error {
		fresh := cmp.Or(asked, ident.New[fleet.Deployment]("sb-"))
		created, err := t.affected(`INSERT INTO settings (name, value) VALUES ('deployment', ?) ON CONFLICT DO NOTHING`, fresh)
		if created > 0 {
			err = t.PutInstallation(fleet.Installation{Created: time.Now()})
		}
		if err != nil {
			return err
		}
		if err := scanOne(t, `SELECT value FROM settings WHERE name = 'deployment'`, nil, text(&d.deployment)); err != nil {
			return err
		}
		if asked != "" && asked != d.deployment {
			return fmt.Errorf("it belongs to deployment %q, not %q: leave --deployment out, or use another database", d.deployment, asked)
		}
		return nil
	})
}

// Deployment returns the name that marks this installation's sandboxes.
func (d *DB) Deployment() fleet.Deployment { return d.deployment }

// Ping reports whether the database answers, and is not read-only.
func (d *DB) Ping(ctx context.Context) error {
	if d.postgres != nil {
		return d.pingPostgres(ctx)
	}
	_, err := d.LastSeq(ctx)
	return err
}

// Close finishes the writes under way, and gives up this process's leases.
func (d *DB) Close() (err error) {
	d.closeOnce.Do(func() {
		d.stop()
		d.background.Wait()
		err = d.close()
		d.changes.raise()
	})
	return err
}
