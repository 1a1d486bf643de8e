package db

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// digestIn names a path of a session without holding its text.
func digestIn(key fleet.SessionKey, path workspace.Path) int64 {
	sum := sha256.Sum256([]byte(key.String() + string(path)))
	return int64(binary.BigEndian.Uint64(sum[:])) //nolint:gosec // Any bits will do.
}

func (t *tx) IndexChanges(checkpoint fleet.Checkpoint, changes fleet.Changes) error {
	for _, change := range changes {
		err := t.exec("INSERT INTO changed_paths (checkpoint, digest, at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
			checkpoint.ID, digestIn(checkpoint.Session, change.Path), checkpoint.Created)
		if err != nil {
			return err
		}
	}
	return nil
}

// CheckpointsTouching implements [fleet.Store].
func (d *DB) CheckpointsTouching(
	ctx context.Context,
	key fleet.SessionKey,
	path workspace.Path,
	from fleet.CheckpointCursor,
	limit int,
) ([]fleet.Checkpoint, error) {
	until := from.Created
	if until.IsZero() {
		until = time.Unix(0, math.MaxInt64)
	}
	// Each half reads an index in order, and stops at the limit.
	const notPast = "(created < ? OR n <= COALESCE((SELECT n FROM archives WHERE id = ?), n))"
	return checkpoints.all(d.reader(ctx), `WHERE id IN (
		SELECT id FROM (
			SELECT id FROM archives WHERE tenant = ? AND session = ? AND ready AND NOT paths_indexed
			AND created <= ? AND `+notPast+` ORDER BY created DESC, n DESC`+limitClause+`) unindexed
		UNION ALL SELECT id FROM (
			SELECT id FROM changed_paths CROSS JOIN archives
			WHERE digest = ? AND id = checkpoint AND ready AND paths_indexed AND `+unindexed("tenant")+` = ? AND session = ?
			AND at <= ? AND `+notPast+` ORDER BY at DESC`+limitClause+`) touching
		) ORDER BY created DESC, n DESC`+limitClause,
		key.Tenant, key.ID, until, until, from.ID, limit,
		digestIn(key, path), key.Tenant, key.ID, until, until, from.ID, limit,
		limit)
}
