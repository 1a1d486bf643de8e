package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
)

var turns = &table[fleet.Turn]{
	name: "turns", key: "tenant, session, id", number: "n",
	columns: "tenant, session, id, kind, title, actor, started, last_active, steps, failed, change_count",
	fields: func(t *fleet.Turn) []any {
		return []any{
			text(&t.Session.Tenant), text(&t.Session.ID), text(&t.ID), text(&t.Kind), text(&t.Title), text(&t.Actor),
			asTime(&t.Started), asTime(&t.LastActive), &t.Steps, &t.Failed, &t.ChangeCount,
		}
	},
	fixed: "kind, started",
}

func turnOf(q querier, key fleet.SessionKey, id fleet.TurnID) (fleet.Turn, error) {
	return turns.one(q, ofSession+" AND id = ?", key.Tenant, key.ID, id)
}

func (t *tx) Turn(key fleet.SessionKey, id fleet.TurnID) (fleet.Turn, error) {
	return turnOf(t, key, id)
}

func (t *tx) AgentTurn(key fleet.SessionKey) (fleet.Turn, error) {
	return turns.one(t, ofSession+" AND kind IN ('named', 'inferred') ORDER BY n DESC LIMIT 1", key.Tenant, key.ID)
}

func (t *tx) PutTurn(turn fleet.Turn) error { return turns.put(t, turn) }

// Turn implements [fleet.Store].
func (d *DB) Turn(ctx context.Context, key fleet.SessionKey, id fleet.TurnID) (fleet.Turn, error) {
	return turnOf(d.reader(ctx), key, id)
}

// Turns lists a session's turns, newest first.
func (d *DB) Turns(ctx context.Context, key fleet.SessionKey, paging Paging) (Page[fleet.Turn], error) {
	return turns.page(d.reader(ctx), listing{ranges: only(inSession(key)), order: byStart, descending: true}, paging)
}
