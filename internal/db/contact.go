package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
)

// AddContacts implements [fleet.Store].
func (d *DB) AddContacts(ctx context.Context, key fleet.SessionKey, contacts []fleet.Contact) error {
	return d.write(ctx, func(t *tx) error {
		_, err := t.Session(key)
		if exists, err := present(err); !exists {
			return err // An erasure has taken the session.
		}
		for _, c := range contacts {
			err := t.exec(`INSERT INTO contacts (tenant, session, refusal, host, port, step, total, bytes, latest)
				VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, session, refusal, host, port, step) DO UPDATE
				SET total = contacts.total + excluded.total, bytes = contacts.bytes + excluded.bytes, latest = excluded.latest`,
				key.Tenant, key.ID, c.Refusal, c.Host, int(c.Port), c.Step, c.Count, c.Bytes, c.Last)
			if err == nil && c.Refusal != "" {
				err = t.addUnsorted(key, c.Step)
			}
			if err != nil {
				return err
			}
		}
		for _, kind := range []string{" AND refusal = ''", " AND refusal <> ''"} {
			const row = "refusal, host, port, step"
			err := t.exec("DELETE FROM contacts"+ofSession+kind+" AND ("+row+") NOT IN (SELECT "+row+" FROM contacts"+
				ofSession+kind+" ORDER BY latest DESC"+limitClause+")", key.Tenant, key.ID, key.Tenant, key.ID, fleet.MaxContacts)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Contacts returns all that is kept of a session's.
func (d *DB) Contacts(ctx context.Context, key fleet.SessionKey) (fleet.Contacts, error) {
	const query = "SELECT refusal, host, port, step, total, bytes, latest FROM contacts" + ofSession + " ORDER BY latest DESC, host, port"
	return scanAll(d.reader(ctx), query, []any{key.Tenant, key.ID}, func(c *fleet.Contact) []any {
		return []any{text(&c.Refusal), text(&c.Host), &c.Port, text(&c.Step), &c.Count, &c.Bytes, asTime(&c.Last)}
	})
}
