package db

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
)

var shares = &table[auth.Share]{
	name: "shares", key: "digest", columns: "digest, tenant, session, port, path, credential, expires, wake",
	fields: func(s *auth.Share) []any {
		return []any{text(&s.Digest), text(&s.Session.Tenant), text(&s.Session.ID), &s.Port, text(&s.Path), text(&s.Credential), asTime(&s.Expires), &s.Wake}
	},
}

// PutShare implements [auth.Store].
func (d *DB) PutShare(ctx context.Context, share auth.Share) error {
	return d.write(ctx, func(t *tx) error { return shares.put(t, share) })
}

// Share implements [auth.Store].
func (d *DB) Share(ctx context.Context, digest auth.Digest, now time.Time) (auth.Share, error) {
	return shares.one(d.reader(ctx), `WHERE digest = ? AND expires > ? AND (credential = '' OR EXISTS (SELECT 1 FROM credentials WHERE id = credential))`, digest, now)
}
