package db

import (
	"cmp"
	"context"
	"errors"
)

// Compact implements [fleet.Store]. SQLite leaves deleted bytes in its search index, in free
// pages, in the gaps of live ones and in its log, and only a rewrite removes them all.
func (d *DB) Compact(ctx context.Context) error {
	if d.postgres != nil {
		return nil // Autovacuum does it, without stopping anyone.
	}
	return d.writer.alone(ctx, func(r runner) error {
		err := cmp.Or(
			r.exec("INSERT INTO session_search (session_search) VALUES ('optimize')"),
			// The copy is as large as the database, so it must not be made in memory.
			r.exec("PRAGMA temp_store = FILE"), r.exec("VACUUM"), r.exec("PRAGMA temp_store = MEMORY"))
		var busy bool
		if err := cmp.Or(err, scanOne(r, "PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, new(int), new(int))); err != nil || !busy {
			return err
		}
		return errors.New("a long read, such as a backup, keeps the database's log from being emptied")
	})
}

// alone runs fn on the writer's connection, outside any transaction, while other writes wait.
func (w *writer) alone(ctx context.Context, fn func(runner) error) error {
	done := make(chan error, 1)
	work := func() {
		defer w.disconnect()
		r, err := w.connect(ctx)
		if err == nil {
			err = fn(r)
		}
		done <- err
	}
	select {
	case w.exclusive <- work:
		return <-done
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-w.stopping:
		return ErrClosed
	}
}
