package db

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

func (t *tx) PutOutput(run fleet.CommandRun, at time.Time, chunks []process.Chunk) error {
	if t.reserve.AllowGrowth() != nil {
		return nil //nolint:nilerr // The command's result matters more than its output.
	}
	return t.exec(`INSERT INTO outputs (command, tenant, session, recording, stored, chunks) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (command) DO UPDATE SET stored = excluded.stored, chunks = excluded.chunks`,
		run.ID, run.Session.Tenant, run.Session.ID, run.Terminal, at, asJSON(&chunks))
}

func (t *tx) DeleteOutputs(key fleet.SessionKey) error {
	return errors.Join(t.exec("DELETE FROM outputs"+ofSession+" AND NOT recording", key.Tenant, key.ID), t.deleteAllFailures(key))
}

// Output implements [fleet.Store].
func (d *DB) Output(ctx context.Context, id fleet.CommandID) (chunks []process.Chunk, err error) {
	_, err = present(scanOne(d.reader(ctx), "SELECT chunks FROM outputs WHERE command = ?", []any{id}, asJSON(&chunks)))
	return chunks, err
}

// pruneOutputs takes the failures of the same age too. It spares held sessions. A hold is stored as JSON, so each candidate is looked at.
func (d *DB) pruneOutputs(ctx context.Context, tenants clause, before, now time.Time) error {
	if before.IsZero() {
		return nil
	}
	old := where("recording = FALSE AND stored < ?", before).and(tenants)
	oldFailures := where("at < ?", before).and(tenants)
	query := "SELECT tenant, session FROM outputs" + old.text() + " UNION SELECT tenant, session FROM failures" + oldFailures.text()
	keys, err := scanAll(d.reader(ctx), query, slices.Concat(old.args, oldFailures.args),
		func(key *fleet.SessionKey) []any { return []any{text(&key.Tenant), text(&key.ID)} })
	for _, key := range keys {
		err = errors.Join(err, d.inBatches(ctx, before, func(t *tx) (int64, error) {
			session, err := t.Session(key)
			if _, err := present(err); err != nil || session.Kept(now) {
				return 0, err
			}
			if deleted, err := t.deleteFailures(inSession(key).and(where("at + 0 < ?", before))); err != nil || deleted > 0 {
				return deleted, err
			}
			return t.affected("DELETE FROM outputs WHERE command IN (SELECT command FROM outputs WHERE tenant = ? AND session = ? AND NOT recording AND stored < ?"+limitClause+")",
				key.Tenant, key.ID, before, batchSize)
		}))
	}
	return err
}

func (d *DB) pruneAllOutputs(ctx context.Context, before fleet.PruneBefore) error {
	var others clause
	var err error
	for tenant, theirs := range before.TenantOutput {
		others = others.and(where("tenant <> ?", tenant))
		err = errors.Join(err, d.pruneOutputs(ctx, where("tenant = ?", tenant), theirs, before.Now))
	}
	return errors.Join(err, d.pruneOutputs(ctx, others, before.Output, before.Now),
		d.pruneRows(ctx, "outputs", "command", "recording = TRUE AND stored < ?", before.Audit))
}
