package app

import (
	"cmp"
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Events are the history of the caller's tenants.
type Events struct{ caller Caller }

// Events returns the caller's events.
func (c Caller) Events() Events { return Events{c} }

// List returns a page of events.
func (e Events) List(ctx context.Context, query db.EventQuery) (db.Page[fleet.Event], error) {
	c := e.caller
	return with(c, auth.FollowEvents, func() (db.Page[fleet.Event], error) {
		return c.app.db.Events(ctx, c.Scope, query)
	})
}

// LastCommitted asks the database for the number of the latest event.
func (e Events) LastCommitted(ctx context.Context) (int64, error) {
	return with(e.caller, auth.FollowEvents, func() (int64, error) { return e.caller.app.db.LastSeq(ctx) })
}

// LastSeen is the number of the latest event that this replica has read. It does no I/O.
func (e Events) LastSeen() int64 { return e.caller.app.hub.latest() }

// Next waits for events after a position. It returns the caller's events, which may be
// none, and the position to go on from. The events must not be changed.
func (e Events) Next(ctx context.Context, after int64) ([]fleet.Event, int64, error) {
	if err := e.caller.Require(auth.FollowEvents); err != nil {
		return nil, after, err
	}
	return e.caller.app.hub.next(ctx, e.caller.Scope, after)
}

// Follow visits events after a number, in order and with no gap or repeat, until
// ctx ends or visit fails. Nothing queues while visit is slow.
func (e Events) Follow(ctx context.Context, after int64, visit func([]fleet.Event) error) (err error) {
	for err == nil {
		var batch []fleet.Event
		batch, after, err = e.Next(ctx, after)
		err = cmp.Or(context.Cause(ctx), err)
		if err == nil && len(batch) > 0 {
			err = visit(batch)
		}
	}
	return err
}
