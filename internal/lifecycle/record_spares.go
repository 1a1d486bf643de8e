package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// SpareRecord is what pools may record. It has no session.
type SpareRecord interface {
	View
	PutInstallation(in fleet.Installation)
	// Spare returns a record, and whether there is one.
	Spare(id fleet.SpareID) (fleet.Spare, bool)
	// CountSpares counts those of a recipe that wait, or are being made.
	CountSpares(profile fleet.ProfileName, recipe fleet.Recipe) int
	PutSpare(spare fleet.Spare)
	PutSpareOutput(id fleet.SpareID, chunks []process.Chunk)
	DeleteSpare(id fleet.SpareID)
}

// RecordSpares commits what fn records of spares.
func (d *DB) RecordSpares(ctx context.Context, lease Lease, fn func(SpareRecord) error) error {
	_, err := d.commitUnder(ctx, lease.held, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error { return fn(c) })
	return err
}

func (c *change) Spare(id fleet.SpareID) (fleet.Spare, bool) {
	spare, err := c.tx.Spare(id)
	return spare, c.found(err)
}

func (c *change) CountSpares(profile fleet.ProfileName, recipe fleet.Recipe) int {
	n, err := c.tx.CountSpares(profile, recipe)
	c.check(err)
	return n
}

func (c *change) PutSpare(spare fleet.Spare) { c.check(c.tx.PutSpare(spare)) }

func (c *change) PutSpareOutput(id fleet.SpareID, chunks []process.Chunk) {
	c.check(c.tx.PutSpareOutput(id, chunks))
}

func (c *change) DeleteSpare(id fleet.SpareID) { c.check(c.tx.DeleteSpare(id)) }
