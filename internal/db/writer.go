package db

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	// maxBatch stays within the 64 subtransactions that PostgreSQL tracks cheaply.
	maxBatch = 64
	// batchTimeout ends a wait on a PostgreSQL server that has gone silent.
	batchTimeout = 30 * time.Second
)

// Update implements [fleet.Updater].
func (d *DB) Update(ctx context.Context, fn func(fleet.Tx) error) error {
	return d.write(ctx, func(t *tx) error { return fn(t) })
}

// write runs fn in a transaction. Once the writer has taken it, write waits for
// the outcome even if ctx ends, so that a caller never mistakes a commit for a failure.
func (d *DB) write(ctx context.Context, fn func(*tx) error) error {
	j := &job{ctx: ctx, fn: fn, done: make(chan struct{})}
	select {
	case d.writer.jobs <- j:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-d.writer.stopping:
		return ErrClosed
	}
	<-j.done
	if j.panicked != "" {
		panic(j.panicked)
	}
	if sqliteIsFull(j.err) {
		return errs.Errorf(errs.CodeDiskFull, "the database's disk is full: %w", j.err).
			WithRemedy("Free some space on the server, and try again.")
	}
	return j.err
}

// job is one caller's transaction.
type job struct {
	ctx      context.Context
	fn       func(*tx) error
	done     chan struct{}
	err      error
	panicked string
}

// run sets the job's outcome. A panic is carried to the caller's goroutine.
func (j *job) run(t *tx) {
	defer func() {
		if cause := recover(); cause != nil {
			j.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			j.err = errors.New(j.panicked)
		}
	}()
	if j.err = context.Cause(j.ctx); j.err != nil {
		return
	}
	if j.err = j.fn(t); j.err == nil {
		j.err = t.failed
	}
}

// writer runs all the transactions that are waiting as one, each in a savepoint,
// so that they share a sync to disk.
type writer struct {
	engine    *engine
	jobs      chan *job
	exclusive chan func()
	stopping  <-chan struct{}
	announced func()

	conn     *sqlx.Conn
	prepared statements
}

func newWriter(e *engine, stopping <-chan struct{}, announced func()) *writer {
	return &writer{engine: e, jobs: make(chan *job), exclusive: make(chan func()), stopping: stopping, announced: announced}
}

func (w *writer) run() {
	defer w.disconnect()
	for {
		select {
		case <-w.stopping:
			return
		case first := <-w.jobs:
			w.serve(first)
		case work := <-w.exclusive:
			work()
		}
	}
}

func (w *writer) serve(first *job) {
	ctx := context.Background()
	if w.engine.postgres != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, batchTimeout)
		defer cancel()
	}
	w.engine.reserve.MakeRoom()
	reused := w.conn != nil
	r, err := w.begin(ctx)
	if err != nil && reused && w.engine.postgres != nil {
		// The server may have hung up, or become read-only, since the last write. Nothing has run yet.
		w.disconnect()
		r, err = w.begin(ctx)
	}
	batch := w.gather(first)
	if err == nil {
		err = w.commit(r, batch)
	}
	if err != nil {
		w.disconnect()
	}
	for _, j := range batch {
		// Even a job's own refusal may rest on writes that were not committed.
		if err != nil {
			j.err = fmt.Errorf("write to the database: %w", explainOutage(ctx, err))
		}
		close(j.done)
	}
}

func (w *writer) gather(first *job) []*job {
	batch := []*job{first}
	for len(batch) < maxBatch {
		select {
		case j := <-w.jobs:
			batch = append(batch, j)
		default:
			return batch
		}
	}
	return batch
}

func (w *writer) connect(ctx context.Context) (r runner, err error) {
	if w.conn == nil {
		w.conn, err = w.engine.writers.Connx(ctx)
	}
	return runner{ctx, w.conn, w.engine.postgres != nil, &w.prepared}, err
}

func (w *writer) begin(ctx context.Context) (runner, error) {
	r, err := w.connect(ctx)
	switch {
	case err != nil:
		return r, err
	case r.postgres:
		if err := r.exec(beginPostgres); err != nil {
			return r, err
		}
		return r, w.conn.Raw(func(conn any) error { return checkWritable(conn.(*stdlib.Conn).Conn()) })
	}
	return r, r.exec("BEGIN IMMEDIATE")
}

func (w *writer) commit(r runner, batch []*job) error {
	announce, kept := false, false
	for _, j := range batch {
		t := &tx{runner: r, reserve: w.engine.reserve}
		if len(batch) == 1 {
			j.run(t)
		} else if err := inSavepoint(t, j); err != nil {
			return errors.Join(t.failed, err)
		}
		if j.err == nil {
			kept, announce = true, announce || t.announce
		}
	}
	if !kept {
		if r.exec("ROLLBACK") != nil {
			w.disconnect()
		}
		return nil
	}
	end := "COMMIT"
	if announce && r.postgres {
		end = "NOTIFY " + eventChannel + "; COMMIT"
	}
	err := r.exec(end)
	if announce {
		w.announced()
	}
	return err
}

func inSavepoint(t *tx, j *job) error {
	if err := t.runner.exec("SAVEPOINT job"); err != nil {
		return err
	}
	if j.run(t); j.err != nil {
		if err := t.runner.exec("ROLLBACK TO job"); err != nil {
			return err
		}
	}
	return t.runner.exec("RELEASE job")
}

// disconnect closes the connection, which undoes whatever it had begun.
func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	w.prepared.close()
	_ = w.conn.Raw(func(any) error { return driver.ErrBadConn })
	w.conn = nil
}

// tx is one job's view of the transaction, and the core's [fleet.Tx].
type tx struct {
	runner runner
	// failed is the first statement's error. It may have ended the transaction,
	// so no more statements run, and the job fails even if it ignores the error.
	failed error
	// announce wakes every replica's subscribers after the commit.
	announce bool
	reserve  *disk.Reserve
}

func (t *tx) each(query string, args []any, visit func(*sql.Rows) error) error {
	if t.failed == nil {
		t.failed = t.runner.each(query, args, visit)
	}
	return t.failed
}

// affected runs a statement, and counts the rows that it changed.
func (t *tx) affected(query string, args ...any) (n int64, err error) {
	if t.failed == nil {
		n, t.failed = t.runner.affected(query, args...)
	}
	return n, t.failed
}

func (t *tx) exec(query string, args ...any) error {
	_, err := t.affected(query, args...)
	return err
}
