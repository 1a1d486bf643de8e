package pool

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// ConnectEvery is well within the time after which an idle guest leaves.
const ConnectEvery = 20 * time.Second

// KeepConnected keeps this replica's way into each waiting sandbox open, and discards those that no longer run.
func (p *Pools) KeepConnected(ctx context.Context) error {
	spares, err := p.db.Spares(ctx)
	var checks errgroup.Group
	checks.SetLimit(4)
	for _, spare := range spares {
		if prov := p.settings.Configured(spare.Sandbox.Provider); prov != nil && spare.State == fleet.SpareWaiting {
			checks.Go(func() error { return p.check(ctx, prov, spare) })
		}
	}
	return errors.Join(err, checks.Wait())
}

func (p *Pools) check(ctx context.Context, prov *settings.Provider, spare fleet.Spare) error {
	remote, err := prov.GetInBulk(ctx, spare.Sandbox.ID)
	if err != nil {
		return err
	}
	if _, unowned := p.deployment.Spare(remote.Labels); unowned && remote.State == sandbox.StateRunning {
		return p.connect(ctx, prov, spare.Sandbox.ID)
	}
	if err := p.discardIfStill(ctx, spare); !errors.Is(err, fleet.ErrUnderReview) {
		return err
	}
	return nil
}

// connect starts the sandbox's guest, if it has none.
func (p *Pools) connect(ctx context.Context, prov *settings.Provider, id sandbox.ID) error {
	if prov.CanHost() != nil {
		return nil // Its sandboxes only hold files.
	}
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	_, err := prov.Hosts.Host(id).Resources(ctx, true)
	return err
}
