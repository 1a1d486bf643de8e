package db

import (
	"cmp"
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

var replicaReports = &table[fleet.Replica]{
	name: "replica_reports", key: "id", columns: "id, host, seen, loaded, reloaded, in_force, on_disk, refused, changes, needs_restart",
	fields: func(r *fleet.Replica) []any {
		return []any{text(&r.ID), text(&r.Host), asTime(&r.Seen), asTime(&r.Loaded), &r.Reloaded, text(&r.InForce), text(&r.OnDisk), text(&r.Refused), asJSON(&r.Changes), asJSON(&r.NeedsRestart)}
	},
}

// Report stores what a replica says of itself, with events if that is news. It forgets those not seen since a time.
func (d *DB) Report(ctx context.Context, replica fleet.Replica, since time.Time, news ...fleet.Event) error {
	return d.write(ctx, func(t *tx) error {
		// No other server can have a SQLite file.
		err := t.exec("DELETE FROM replica_reports WHERE seen < ? OR ?", since, d.postgres == nil)
		for _, event := range news {
			err = cmp.Or(err, t.Append(event))
		}
		return cmp.Or(err, replicaReports.put(t, replica))
	})
}

// Withdraw forgets a replica that is stopping.
func (d *DB) Withdraw(ctx context.Context, id string) error {
	return d.write(ctx, func(t *tx) error { return t.exec("DELETE FROM replica_reports WHERE id = ?", id) })
}

// Replicas lists those that have reported since a time.
func (d *DB) Replicas(ctx context.Context, since time.Time) (fleet.Replicas, error) {
	return replicaReports.all(d.reader(ctx), "WHERE seen >= ? ORDER BY host, id", since)
}
