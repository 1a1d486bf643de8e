package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Order describes a spare to make.
type Order struct {
	Provider *settings.Provider
	// Profile has its outbound rules.
	Profile fleet.ProfileName
	Request sandbox.CreateRequest

	recipe fleet.Recipe
	admit  func(lifecycle.SpareRecord) error
}

func spareLease(id fleet.SpareID) string { return "spare/" + string(id) }

// Borrow makes a sandbox that no session can get, and has it deleted after its use, or after a crash.
func (p *Pools) Borrow(ctx context.Context, order Order, use func(context.Context, sandbox.Ref) error) error {
	order.admit = func(lifecycle.SpareRecord) error { return nil }
	return p.withSpare(ctx, order, func(ctx context.Context, _ lifecycle.Lease, spare fleet.Spare) error {
		return use(ctx, spare.Sandbox)
	})
}

// withSpare makes a spare under its lease. One that use leaves in the making is discarded.
func (p *Pools) withSpare(ctx context.Context, order Order, use func(context.Context, lifecycle.Lease, fleet.Spare) error) error {
	spare := fleet.Spare{
		ID:      ident.New[fleet.SpareID]("w-"),
		Profile: order.Profile,
		Recipe:  order.recipe,
		Sandbox: sandbox.Ref{Provider: order.Provider.Name},
		State:   fleet.SpareMaking,
		Since:   p.now(),
	}
	err := p.db.IfLeaseFree(ctx, spareLease(spare.ID), func(ctx context.Context, lease lifecycle.Lease) (err error) {
		err = p.db.RecordSpares(ctx, lease, func(rec lifecycle.SpareRecord) error {
			if err := order.admit(rec); err != nil {
				return err
			}
			rec.PutSpare(spare)
			return nil
		})
		if err != nil {
			return err
		}
		if spare.Sandbox.ID, err = p.create(ctx, order, spare.ID); err != nil {
			return err
		}
		err = p.db.RecordSpares(ctx, lease, func(rec lifecycle.SpareRecord) error {
			rec.PutSpare(spare)
			return nil
		})
		if err != nil {
			return err
		}
		return use(ctx, lease, spare)
	})
	if !errors.Is(err, errNotWanted) {
		_ = p.discardIfStill(p.jobs.Context(), spare) // The next pass tries again.
	}
	return err
}

func (p *Pools) create(ctx context.Context, order Order, id fleet.SpareID) (sandbox.ID, error) {
	ctx, cancel := context.WithTimeout(ctx, settings.CreateTimeout)
	defer cancel()
	order.Request.Labels = p.deployment.SpareLabels(id)
	remote, err := order.Provider.Provider.Create(ctx, order.Request)
	if err != nil {
		return "", errs.Unavailable(fmt.Sprintf("create a sandbox on %s", order.Provider.Name), err)
	}
	return remote.ID, nil
}

// discardIfStill deletes a spare, unless it has moved on from the state that it was seen in.
func (p *Pools) discardIfStill(ctx context.Context, seen fleet.Spare) error {
	return p.db.IfLeaseFree(ctx, spareLease(seen.ID), func(ctx context.Context, lease lifecycle.Lease) error {
		spare := seen
		if seen.State != fleet.SpareDiscarding {
			err := p.db.RecordSpares(ctx, lease, func(rec lifecycle.SpareRecord) error {
				if spare, _ = rec.Spare(seen.ID); spare.State == seen.State {
					spare.State = fleet.SpareDiscarding
					spare.Since = rec.Now()
					rec.PutSpare(spare)
				}
				return nil
			})
			if err != nil || spare.State != fleet.SpareDiscarding {
				return err
			}
		}
		if err := p.deleteUnowned(ctx, spare); err != nil {
			return err
		}
		return p.db.RecordSpares(ctx, lease, func(rec lifecycle.SpareRecord) error {
			rec.DeleteSpare(spare.ID)
			return nil
		})
	})
}

// deleteUnowned first wins the sandbox as a session would, since an old database may not know that one has it.
func (p *Pools) deleteUnowned(ctx context.Context, spare fleet.Spare) error {
	prov := p.settings.Configured(spare.Sandbox.Provider)
	if prov == nil || prov.Assigner == nil || spare.Sandbox.ID == "" {
		return nil // If there is a sandbox, a scan finds it by its label.
	}
	if err := p.guard.AllowDeleting(ctx); err != nil {
		return err
	}
	labels := p.deployment.SpareLabels(spare.ID)
	labels[sandbox.LabelAttempt] = "discarded"
	marking, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	switch _, err := prov.Assigner.Assign(marking, spare.Sandbox.ID, labels); {
	case errors.Is(err, sandbox.ErrAssigned), errors.Is(err, sandbox.ErrGone):
		return nil
	case err != nil:
		return err
	}
	return prov.Delete(ctx, spare.Sandbox.ID)
}
