package db

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// Prune implements [fleet.Store].
func (d *DB) Prune(ctx context.Context, before fleet.PruneBefore) error {
	return errors.Join(
		d.pruneLog(ctx, events.name, before.Events),
		d.pruneLog(ctx, auditLog.name, before.Audit),
		d.pruneSteps(ctx, before.Events, before.Now),
		d.pruneRows(ctx, "commands", "id", `started < ? AND state <> 'running'
			AND NOT EXISTS (SELECT 1 FROM outputs WHERE command = commands.id)
			AND NOT EXISTS (SELECT 1 FROM unsorted WHERE command = commands.id)
			AND NOT EXISTS (SELECT 1 FROM failures WHERE failures.n = commands.n)
			AND NOT EXISTS (SELECT 1 FROM steps WHERE steps.id = commands.id)`, before.Events),
		d.pruneAllOutputs(ctx, before),
		d.pruneRows(ctx, "contacts", "tenant, session, refusal, host, port, step", "latest < ?", before.Events),
		d.pruneRows(ctx, "shares", "digest", "expires < ?", before.Now),
		d.pruneRows(ctx, "sandboxes", "n", "state = 'gone' AND state_since < ?", before.Gone),
		d.pruneRows(ctx, "samples", "tenant, at", "at < ?", before.Samples),
		d.prunePlans(ctx, "state = 'draft' AND NOT (automatic AND action = 'erase') AND created < ?", before.Drafts),
		d.prunePlans(ctx, "state IN ('done', 'cancelled') AND action = 'erase' AND finished < ?", before.Audit),
		d.prunePlans(ctx, "state IN ('done', 'cancelled') AND (action <> 'erase' OR applied = 0) AND finished < ?", before.Events),
	)
}

// inBatches repeats a small transaction until it deletes nothing, so that other
// writes get their turns.
func (d *DB) inBatches(ctx context.Context, before time.Time, deleteSome func(*tx) (int64, error)) error {
	for more := !before.IsZero(); more; {
		err := d.write(ctx, func(t *tx) error {
			deleted, err := deleteSome(t)
			more = deleted > 0
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// pruneRows deletes the rows that meet a condition, whose one argument is before.
func (d *DB) pruneRows(ctx context.Context, table, key, condition string, before time.Time) error {
	return d.inBatches(ctx, before, func(t *tx) (int64, error) {
		return t.affected("DELETE FROM "+table+" WHERE ("+key+") IN (SELECT "+key+" FROM "+table+" WHERE "+condition+limitClause+")",
			before, batchSize)
	})
}

// pruneLog deletes only from the start, so that what remains has no gap even
// where replicas' clocks disagree.
func (d *DB) pruneLog(ctx context.Context, log string, before time.Time) error {
	return d.inBatches(ctx, before, func(t *tx) (int64, error) {
		var through int64
		err := scanOne(t, `SELECT COALESCE(MIN(CASE WHEN at >= ? THEN seq END) - 1, MAX(seq), 0)
			FROM (SELECT seq, at FROM `+log+` ORDER BY seq`+limitClause+`) oldest`, []any{before, batchSize}, &through)
		if err != nil {
			return 0, err
		}
		deleted, err := t.affected("DELETE FROM "+log+" WHERE seq <= ?", through)
		if err != nil || deleted == 0 {
			return 0, err
		}
		return deleted, t.exec("INSERT INTO pruned (log, seq) VALUES (?, ?) ON CONFLICT (log) DO UPDATE SET seq = excluded.seq", log, through)
	})
}

// prunePlans deletes a plan at a time, whole, so that none is left to be applied
// with some of its items missing.
func (d *DB) prunePlans(ctx context.Context, condition string, before time.Time) error {
	return d.inBatches(ctx, before, func(t *tx) (int64, error) {
		var id fleet.PlanID
		found, err := present(scanOne(t, "SELECT id FROM plans WHERE "+condition+" LIMIT 1", []any{before}, text(&id)))
		if !found {
			return 0, err
		}
		return 1, t.deletePlan(id)
	})
}
