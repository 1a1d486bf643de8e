package db

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// turnsPerBatch is small, because a turn's digests can fill hundreds of kilobytes.
const turnsPerBatch = 20

// pruneSteps deletes old steps, and then the turns that have none left. It spares held sessions.
func (d *DB) pruneSteps(ctx context.Context, before, now time.Time) error {
	if before.IsZero() {
		return nil
	}
	keys, err := scanAll(d.reader(ctx), "SELECT DISTINCT tenant, session FROM turns WHERE started < ?", []any{before},
		func(key *fleet.SessionKey) []any { return []any{text(&key.Tenant), text(&key.ID)} })
	for _, key := range keys {
		err = errors.Join(err, d.inBatches(ctx, before, func(t *tx) (int64, error) {
			session, err := t.Session(key)
			if _, err := present(err); err != nil || session.Kept(now) {
				return 0, err
			}
			if deleted, err := t.deleteOldSteps(key, before); err != nil || deleted > 0 {
				return deleted, err
			}
			return t.deleteEmptyTurns(key, before)
		}))
	}
	return err
}

// deleteOldSteps spares a command that is running, or whose output is still kept.
func (t *tx) deleteOldSteps(key fleet.SessionKey, before time.Time) (int64, error) {
	return t.affected("DELETE FROM steps WHERE n IN (SELECT n FROM steps"+ofSession+` AND started < ?
		AND NOT EXISTS (SELECT 1 FROM commands WHERE commands.id = steps.id AND state = 'running')
		AND NOT EXISTS (SELECT 1 FROM outputs WHERE command = steps.id)`+limitClause+")",
		key.Tenant, key.ID, before, batchSize)
}

func (t *tx) deleteEmptyTurns(key fleet.SessionKey, before time.Time) (int64, error) {
	empty, err := turns.all(t, ofSession+` AND started < ? AND NOT EXISTS (SELECT 1 FROM steps
		WHERE steps.tenant = turns.tenant AND steps.session = turns.session AND steps.turn = turns.id)`+limitClause,
		key.Tenant, key.ID, before, turnsPerBatch)
	for _, turn := range empty {
		err = errors.Join(err,
			t.exec("DELETE FROM change_sets"+ofSession+" AND turn = ?", key.Tenant, key.ID, turn.ID),
			t.exec("DELETE FROM counted_paths"+ofSession+" AND turn = ?", key.Tenant, key.ID, turn.ID),
			t.exec("DELETE FROM turns"+ofSession+" AND id = ?", key.Tenant, key.ID, turn.ID))
	}
	return int64(len(empty)), err
}
