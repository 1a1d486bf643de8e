package db

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/db/slack"
)

// A scrub takes many short turns at the writer, so that no other write waits for long.
const (
	// indexPagesPerTurn is how much of the search index one turn merges.
	indexPagesPerTurn = 100
	// pagesPerTurn is how many pages one turn reads, and pagesPerLook how many one snapshot does.
	pagesPerTurn = 256
	pagesPerLook = 8192
	// logPatience is how long writes are held for readers to leave the log, at each of logTries.
	logPatience = 100 * time.Millisecond
	logTries    = 20
)

// Scrub implements [fleet.Store]. SQLite keeps deleted bytes in its search index, in the
// unused parts of its pages, and in its log.
func (d *DB) Scrub(ctx context.Context) error {
	if d.postgres != nil {
		return nil // Autovacuum does it, without stopping anyone.
	}
	if err := d.mergeSearchIndex(ctx); err != nil {
		return fmt.Errorf("merge the search index: %w", err)
	}
	// Another write may renumber a page, and so carry it from ahead of a sweep to behind it.
	// The second sweep is for that page, and finds little else to do.
	for range 2 {
		if err := d.sweepPages(ctx); err != nil {
			return err
		}
	}
	return d.emptyLog(ctx)
}

// mergeSearchIndex drops the words of deleted texts, which FTS5 keeps until it merges their
// segments. Its own secure-delete would miss the texts that were replaced before it was set.
func (d *DB) mergeSearchIndex(ctx context.Context) error {
	// A negative count begins a merge of every segment, and a positive one carries it on.
	for pages := -indexPagesPerTurn; ; pages = indexPagesPerTurn {
		var before, after int64
		err := d.write(ctx, func(t *tx) error {
			return errors.Join(
				scanOne(t, "SELECT total_changes()", nil, &before),
				t.exec("INSERT INTO session_search (session_search, rank) VALUES ('merge', ?)", pages),
				scanOne(t, "SELECT total_changes()", nil, &after),
			)
		})
		// Each page is a row, so a turn that changed fewer rows ran out of work.
		if err != nil || after-before < indexPagesPerTurn {
			return err
		}
	}
}

// sweepPages zeroes every unused byte. A reader finds the pages, and the writer does only those.
func (d *DB) sweepPages(ctx context.Context) error {
	for next := uint32(2); next != 0; {
		var dirty []uint32
		err := d.atOneMoment(ctx, func(r runner) (err error) {
			dirty, next, err = findDirtyPages(r, next)
			return err
		})
		for err == nil && len(dirty) > 0 {
			err = d.write(ctx, func(t *tx) (err error) {
				dirty, err = t.cleanPages(dirty)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pageReader is the database's file within one transaction.
type pageReader struct {
	*slack.File
	pages uint32
	reads int
}

func readPages(q querier) (*pageReader, error) {
	r := &pageReader{}
	err := scanOne(q, "PRAGMA page_count", nil, &r.pages)
	if err != nil {
		return nil, err
	}
	r.File, err = slack.Open(r.pages, func(number uint32) (data []byte, err error) {
		r.reads++
		err = scanOne(q, "SELECT data FROM sqlite_dbpage WHERE pgno = ?", []any{number}, &data)
		return data, err
	})
	r.reads = 0 // A long free list must not use up the turn.
	return r, err
}

// findDirtyPages returns the page to go on from, which is 0 after the last.
func findDirtyPages(q querier, from uint32) (dirty []uint32, next uint32, _ error) {
	file, err := readPages(q)
	if err != nil {
		return nil, 0, err
	}
	for next = from; next <= file.pages; next++ {
		if file.reads >= pagesPerLook {
			return dirty, next, nil
		}
		cleaned, err := file.Clean(next)
		if err != nil {
			return nil, 0, err
		}
		if len(cleaned) > 0 {
			dirty = append(dirty, next)
		}
	}
	return dirty, 0, nil
}

// cleanPages reads each page again, since it may have changed. It returns those that it had no time for.
func (t *tx) cleanPages(numbers []uint32) (left []uint32, _ error) {
	file, err := readPages(t)
	if err != nil {
		return nil, err
	}
	for i, number := range numbers {
		if file.reads >= pagesPerTurn {
			return numbers[i:], nil
		}
		cleaned, err := file.Clean(number)
		if err != nil {
			return nil, err
		}
		for _, page := range cleaned {
			if err := t.exec("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page.Data, page.Number); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// emptyLog truncates the write-ahead log, which has earlier versions of pages.
func (d *DB) emptyLog(ctx context.Context) error {
	for range logTries {
		var busy bool
		err := d.writer.alone(ctx, func(r runner) error {
			if err := r.exec(fmt.Sprintf("PRAGMA busy_timeout = %d", logPatience.Milliseconds())); err != nil {
				return err
			}
			return scanOne(r, "PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, new(int), new(int))
		})
		if err != nil || !busy {
			return err
		}
		select {
		case <-time.After(logPatience):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return errors.New("a long read, such as a backup, keeps the database's log from being emptied")
}

// alone runs fn on the writer's connection, outside any transaction, while other writes wait.
// The connection is closed afterwards, so that no setting of fn's lasts.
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
