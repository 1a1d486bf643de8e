package lifecycle

import (
	"context"
	"fmt"

	"github.com/sandboard/sandboard/internal/fleet"
)

// takeInSuspensions gives the database those that only the store has. Of two copies, the lifted one wins.
func (g *RollbackGuard) takeInSuspensions(ctx context.Context, lease fleet.Lease) error {
	stored, err := g.checkpointStore.ReadSuspensions(ctx, g.deployment)
	if err != nil {
		return fmt.Errorf("read the suspensions: %w", err)
	}
	if len(stored) == 0 {
		return nil
	}
	_, err = g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		for _, suspension := range stored {
			own, err := c.tx.Suspension(suspension.ID)
			if !c.found(err) || suspension.Lifted && !own.Lifted {
				c.check(c.tx.PutSuspension(suspension))
			}
		}
		return nil
	})
	return err
}

// shareSuspensions writes them all, so it must follow takeInSuspensions. More changes may come meanwhile.
func (g *RollbackGuard) shareSuspensions(ctx context.Context, lease fleet.Lease, changes int) error {
	all, err := g.db.AllSuspensions(ctx)
	if err != nil {
		return err
	}
	if err := g.checkpointStore.WriteSuspensions(ctx, g.deployment, all); err != nil {
		return err
	}
	_, err = g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		in := c.Installation()
		in.UnsharedSuspensions = max(in.UnsharedSuspensions-changes, 0)
		return c.tx.PutInstallation(in)
	})
	return err
}
