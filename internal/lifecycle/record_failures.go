package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
)

// FailureRecord is what the sorting of failures may record.
type FailureRecord interface {
	View
	Failures() fleet.FailureTx
	// NoteFailedStep marks the session, if the step is of the agent's latest turn.
	NoteFailedStep(id fleet.StepID)
	// EmitFor tells a tenant, or with none those who have them all, of a group. It names no session.
	EmitFor(tenant fleet.Tenant, what fleet.EventType, group fleet.GroupID)
}

// RecordFailures commits what fn records of failures. The key may be zero.
func (d *DB) RecordFailures(ctx context.Context, key fleet.SessionKey, cause fleet.Cause, fn func(FailureRecord) error) error {
	_, err := d.commit(ctx, key, cause, func(c *change) error { return fn(c) })
	return err
}

func (c *change) Failures() fleet.FailureTx { return c.tx }

func (c *change) NoteFailedStep(id fleet.StepID) {
	step, err := c.tx.Step(id)
	if !c.found(err) {
		return
	}
	if turn, err := c.tx.AgentTurn(c.session.Key); c.found(err) && turn.ID == step.Turn {
		c.session.FailedTurn = turn.ID
	}
}

func (c *change) EmitFor(tenant fleet.Tenant, what fleet.EventType, group fleet.GroupID) {
	c.check(c.tx.Append(fleet.Event{
		Time:    c.now,
		Type:    what,
		Session: fleet.SessionKey{Tenant: tenant},
		Actor:   c.cause.Actor,
		Reason:  c.cause.Reason,
		Detail:  string(group),
	}))
}
