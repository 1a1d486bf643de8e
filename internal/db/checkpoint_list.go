package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
)

var byCreation = []string{"created", "n"}

// notOfAStep is spelled as in the index archives_of_note.
const notOfAStep = "(step = '' OR cause <> 'automatic')"

const lastOfItsTurn = `NOT EXISTS (SELECT 1 FROM archives later
	WHERE later.tenant = archives.tenant AND later.session = archives.session AND later.turn = archives.turn
	AND later.turn <> '' AND later.ready AND (later.created, later.n) > (archives.created, archives.n))`

// CheckpointList lists a session's ready checkpoints, newest first.
func (d *DB) CheckpointList(
	ctx context.Context,
	key fleet.SessionKey,
	filter fleet.CheckpointFilter,
	paging Paging,
) (Page[fleet.Checkpoint], error) {
	rows := inSession(key).and(where("ready"))
	switch filter {
	case fleet.CheckpointsByTurn:
		rows = rows.and(where("(" + notOfAStep + " OR " + lastOfItsTurn + ")"))
	case fleet.CheckpointsKept:
		rows = rows.and(where(notOfAStep + " AND cause <> 'automatic'"))
	case fleet.CheckpointsArchives:
		rows = rows.and(where(notOfAStep + " AND cause = 'archive'"))
	}
	return checkpoints.page(d.reader(ctx), listing{ranges: only(rows), order: byCreation, descending: true}, paging)
}

// CheckpointTotals sums up a session's ready checkpoints.
func (d *DB) CheckpointTotals(ctx context.Context, key fleet.SessionKey) (totals fleet.CheckpointTotals, err error) {
	rows := inSession(key).and(where("ready"))
	query := "SELECT COUNT(*), CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM archives" + rows.text()
	err = scanOne(d.reader(ctx), query, rows.args, &totals.Count, &totals.Stored)
	return totals, err
}

func readyAmong(key fleet.SessionKey, ids []fleet.CheckpointID) clause {
	return among("id", ids).and(where(unindexed("tenant")+" = ? AND session = ? AND ready", key.Tenant, key.ID))
}

// KeptAmong returns those of the ids that name a ready checkpoint of the session.
func (d *DB) KeptAmong(
	ctx context.Context,
	key fleet.SessionKey,
	ids []fleet.CheckpointID,
) ([]fleet.CheckpointID, error) {
	rows := readyAmong(key, ids)
	return scanAll(d.reader(ctx), "SELECT id FROM archives"+rows.text(), rows.args, func(id *fleet.CheckpointID) []any {
		return []any{text(id)}
	})
}

// LatestCandidates returns the few checkpoints among which [fleet.Session.Latest] finds the same one as among all.
func (d *DB) LatestCandidates(
	ctx context.Context,
	key fleet.SessionKey,
	restoreFrom fleet.CheckpointID,
) ([]fleet.Checkpoint, error) {
	named := readyAmong(key, []fleet.CheckpointID{restoreFrom})
	found, err := checkpoints.all(d.reader(ctx), named.text(), named.args...)
	if err != nil || len(found) > 0 {
		return found, err
	}
	return checkpoints.all(d.reader(ctx), ofSession+" AND ready AND class <> ? ORDER BY created DESC, n DESC LIMIT 1",
		key.Tenant, key.ID, fleet.ClassDuplicate)
}
