package db

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
)

var webhooks = &table[fleet.Delivery]{
	name: "webhooks", key: "name", columns: "name, seq, delivered, failing_since, attempts, retry_at, last_error",
	fields: func(w *fleet.Delivery) []any {
		return []any{text(&w.Webhook), &w.Seq, asTime(&w.Delivered), asTime(&w.FailingSince), &w.Attempts, asTime(&w.RetryAt), text(&w.LastError)}
	},
}

// Delivery returns how far a webhook has come.
func (d *DB) Delivery(ctx context.Context, name fleet.WebhookName) (fleet.Delivery, error) {
	return webhooks.one(d.reader(ctx), "WHERE name = ?", name)
}

// EditDelivery commits a change to that, with the event that edit returns unless it is zero.
// A new webhook starts after the latest event.
func (d *DB) EditDelivery(ctx context.Context, name fleet.WebhookName, edit func(*fleet.Delivery) fleet.Event) error {
	return d.write(ctx, func(t *tx) error {
		delivery, err := webhooks.one(t, "WHERE name = ?", name)
		if errors.Is(err, fleet.ErrNoRecord) {
			delivery.Webhook = name
			delivery.Seq, err = lastSeq(t, events.name)
		}
		if event := edit(&delivery); err == nil && event.Type != "" {
			err = t.Append(event)
		}
		return cmp.Or(err, webhooks.put(t, delivery))
	})
}

// ForgetDelivery lets a webhook that is added again start afresh.
func (d *DB) ForgetDelivery(ctx context.Context, name fleet.WebhookName) error {
	return d.write(ctx, func(t *tx) error { return t.exec("DELETE FROM webhooks WHERE name = ?", name) })
}
