package db

import (
	"cmp"
	"context"
	"database/sql/driver"
	"iter"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

var checkpoints = &table[fleet.Checkpoint]{
	name: "archives", key: "id", number: "n",
	columns: `id, tenant, session, provider, sandbox, class, created, actor, why, ready, contents,
		cause, name, parent, commands, dropped, ownerless, step, turn, doubt, paths_indexed`,
	fields: func(a *fleet.Checkpoint) []any {
		return []any{
			text(&a.ID), text(&a.Session.Tenant), text(&a.Session.ID), text(&a.Sandbox.Provider), text(&a.Sandbox.ID),
			text(&a.Class), asTime(&a.Created), text(&a.Actor), text(&a.Why), &a.Ready, contentsField{&a.Contents},
			text(&a.Cause), text(&a.Name), text(&a.Parent), asJSON(&a.Commands), &a.Dropped, &a.Ownerless,
			text(&a.Step), text(&a.Turn), text(&a.Doubt), &a.Indexed,
		}
	},
	derived: "size",
	derive:  func(a fleet.Checkpoint) []any { return []any{storedSize(a)} },
}

func storedSize(checkpoint fleet.Checkpoint) int64 {
	if !checkpoint.Ready {
		return 0
	}
	return checkpoint.Size
}

// contentsField is JSON that keeps the bytes of paths that are not UTF-8.
type contentsField struct{ p *fleet.Contents }

func (f contentsField) Value() (driver.Value, error) {
	contents := *f.p
	contents.LeftOut = slices.Clone(contents.LeftOut)
	mapPaths(contents.LeftOut, escape)
	return asJSON(&contents).Value()
}

func (f contentsField) Scan(src any) error {
	err := asJSON(f.p).Scan(src)
	mapPaths(f.p.LeftOut, unescape)
	return err
}

func mapPaths(omissions []fleet.Omission, convert func(string) string) {
	for i, omission := range omissions {
		omissions[i].Path = workspace.Path(convert(string(omission.Path)))
	}
}

func allCheckpointsOf(q querier, key fleet.SessionKey) ([]fleet.Checkpoint, error) {
	return checkpoints.all(q, "WHERE tenant = ? AND session = ? ORDER BY created DESC, n DESC", key.Tenant, key.ID)
}

// Checkpoint implements [fleet.Store].
func (d *DB) Checkpoint(ctx context.Context, id fleet.CheckpointID) (fleet.Checkpoint, error) {
	return checkpoints.one(d.reader(ctx), "WHERE id = ?", id)
}

// CheckpointsOf implements [fleet.Store].
func (d *DB) CheckpointsOf(ctx context.Context, key fleet.SessionKey) ([]fleet.Checkpoint, error) {
	return checkpoints.all(d.reader(ctx), "WHERE tenant = ? AND session = ? AND ready ORDER BY created DESC, n DESC", key.Tenant, key.ID)
}

// LatestCheckpoints implements [fleet.Store].
func (d *DB) LatestCheckpoints(ctx context.Context, key fleet.SessionKey, limit int) ([]fleet.Checkpoint, error) {
	return checkpoints.all(d.reader(ctx), ofSession+" AND ready ORDER BY created DESC, n DESC"+limitClause,
		key.Tenant, key.ID, limit)
}

// CountKeptCheckpoints implements [fleet.Store].
func (d *DB) CountKeptCheckpoints(ctx context.Context, key fleet.SessionKey) (count int, err error) {
	const query = "SELECT COUNT(*) FROM archives" + ofSession + " AND ready AND NOT paths_indexed AND cause <> ?"
	err = scanOne(d.reader(ctx), query, []any{key.Tenant, key.ID, fleet.CauseAutomatic}, &count)
	return count, err
}

// AllCheckpointsOf implements [fleet.Store].
func (d *DB) AllCheckpointsOf(ctx context.Context, key fleet.SessionKey) ([]fleet.Checkpoint, error) {
	return allCheckpointsOf(d.reader(ctx), key)
}

// CheckpointsBefore implements [fleet.Store].
func (d *DB) CheckpointsBefore(ctx context.Context, before time.Time) iter.Seq2[fleet.Checkpoint, error] {
	return checkpoints.walk(d.reader(ctx), listing{ranges: only(where("ready AND created < ?", before)), order: []string{"created", "n"}})
}

// UnfinishedCheckpoints implements [fleet.Store].
func (d *DB) UnfinishedCheckpoints(ctx context.Context) iter.Seq2[fleet.Checkpoint, error] {
	return checkpoints.walk(d.reader(ctx), listing{ranges: only(where("(NOT ready OR ownerless)")), order: byNumber})
}

func (t *tx) Checkpoint(id fleet.CheckpointID) (fleet.Checkpoint, error) {
	return checkpoints.one(t, "WHERE id = ?", id)
}

func (t *tx) AllCheckpointsOf(key fleet.SessionKey) ([]fleet.Checkpoint, error) {
	return allCheckpointsOf(t, key)
}

func (t *tx) CheckpointBefore(key fleet.SessionKey, at time.Time) (fleet.Checkpoint, error) {
	return checkpoints.one(t, ofSession+" AND ready AND created <= ? ORDER BY created DESC, n DESC LIMIT 1",
		key.Tenant, key.ID, at)
}

func (t *tx) PutCheckpoint(checkpoint fleet.Checkpoint) error {
	return cmp.Or(t.countStored(checkpoint.ID, checkpoint.Session.Tenant, checkpoint.Sandbox.Provider, storedSize(checkpoint)), checkpoints.put(t, checkpoint))
}

func (t *tx) DeleteCheckpoint(id fleet.CheckpointID) error {
	if err := t.exec("DELETE FROM changed_paths WHERE checkpoint = ?", id); err != nil {
		return err
	}
	return cmp.Or(t.countStored(id, "", "", 0), t.exec("DELETE FROM archives WHERE id = ?", id))
}
