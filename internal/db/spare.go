package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var spares = &table[fleet.Spare]{
	name:    "spares",
	key:     "id",
	columns: "id, profile, recipe, provider, sandbox, state, since, prepared",
	fields: func(s *fleet.Spare) []any {
		return []any{
			text(&s.ID), text(&s.Profile), text(&s.Recipe), text(&s.Sandbox.Provider), text(&s.Sandbox.ID),
			text(&s.State), asTime(&s.Since), asJSON(&s.Prepared),
		}
	},
}

func spareAt(q querier, ref sandbox.Ref) (fleet.Spare, error) {
	return spares.one(q, "WHERE sandbox = ? AND provider = ?", ref.ID, ref.Provider)
}

// Spares implements [fleet.Store].
func (d *DB) Spares(ctx context.Context) ([]fleet.Spare, error) {
	return spares.all(d.reader(ctx), "ORDER BY since, id")
}

// SpareAt implements [fleet.Store].
func (d *DB) SpareAt(ctx context.Context, ref sandbox.Ref) (fleet.Spare, error) {
	return spareAt(d.reader(ctx), ref)
}

func (t *tx) SpareAt(ref sandbox.Ref) (fleet.Spare, error) { return spareAt(t, ref) }

func (t *tx) Spare(id fleet.SpareID) (fleet.Spare, error) { return spares.one(t, "WHERE id = ?", id) }

func (t *tx) OldestWaiting(profile fleet.ProfileName, recipe fleet.Recipe) (fleet.Spare, error) {
	return spares.one(t, "WHERE profile = ? AND state = 'waiting' AND recipe = ? ORDER BY since LIMIT 1", profile, recipe)
}

func (t *tx) CountSpares(profile fleet.ProfileName, recipe fleet.Recipe) (n int, err error) {
	const query = "SELECT COUNT(*) FROM spares WHERE profile = ? AND state IN ('making', 'waiting') AND recipe = ?"
	err = scanOne(t, query, []any{profile, recipe}, &n)
	return n, err
}

func (t *tx) PutSpare(spare fleet.Spare) error { return spares.put(t, spare) }

func (t *tx) DeleteSpare(id fleet.SpareID) error {
	return t.exec("DELETE FROM spares WHERE id = ?", id)
}

func (t *tx) SpareOutput(id fleet.SpareID) (chunks []process.Chunk, err error) {
	err = scanOne(t, "SELECT output FROM spares WHERE id = ?", []any{id}, asJSON(&chunks))
	return chunks, err
}

func (t *tx) PutSpareOutput(id fleet.SpareID, chunks []process.Chunk) error {
	return t.exec("UPDATE spares SET output = ? WHERE id = ?", asJSON(&chunks), id)
}
